//go:build unix && all

package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestAgents runs Python agents, with the $PYTHON that make setup-web installs.
// $REPO is the repository. A script has these commands too:
//
//	wire VAR ID HOST:PORT   set $VAR to an address of that node whose packets can be dropped
//	cut                     drop them
//	heal                    pass them again, once the caller has given up on its link and is dialling
func TestAgents(t *testing.T) {
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	p := httpParams("agents")
	setup := p.Setup
	p.Setup = func(env *testscript.Env) error {
		env.Setenv("REPO", repo)
		env.Setenv("PYTHON", filepath.Join(repo, ".tools/a2a/bin/python"))
		env.Setenv("PYTHONUNBUFFERED", "1")
		env.Values[wireKey{}] = &wire{redialled: make(chan struct{})}
		return setup(env)
	}
	for name, run := range map[string]func(*wire, *testscript.TestScript, []string){
		"wire": (*wire).lay,
		"cut":  func(w *wire, _ *testscript.TestScript, _ []string) { w.cut.Store(true) },
		"heal": (*wire).heal,
	} {
		p.Cmds[name] = scriptCommand(0, func(ts *testscript.TestScript, args []string) { run(ts.Value(wireKey{}).(*wire), ts, args) })
	}
	testscript.Run(t, p)
}

type wireKey struct{}

// wire carries UDP between one caller and a node.
type wire struct {
	cut       atomic.Bool
	redialled chan struct{}
}

func (w *wire) lay(ts *testscript.TestScript, args []string) {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	ts.Check(err)
	ts.Defer(func() { conn.Close() })
	go w.carry(conn, netip.MustParseAddrPort(args[2]))
	ts.Setenv(args[0], fmt.Sprintf("/ip4/127.0.0.1/udp/%d/quic-v1/p2p/%s", conn.LocalAddr().(*net.UDPAddr).Port, args[1]))
}

func (w *wire) carry(conn *net.UDPConn, node netip.AddrPort) {
	const typeBits, initial = 0xb0, 0x80 // of the first byte of a QUIC version 1 packet
	var caller netip.AddrPort
	for packet := make([]byte, 64<<10); ; {
		switch n, from, err := conn.ReadFromUDPAddrPort(packet); {
		case errors.Is(err, net.ErrClosed):
			return
		case w.cut.Load() && packet[0]&typeBits == initial:
			select {
			case w.redialled <- struct{}{}:
			default:
			}
		case w.cut.Load() || err != nil:
		case from == node:
			_, _ = conn.WriteToUDPAddrPort(packet[:n], caller)
		default:
			caller = from
			_, _ = conn.WriteToUDPAddrPort(packet[:n], node)
		}
	}
}

func (w *wire) heal(ts *testscript.TestScript, _ []string) {
	select {
	case <-w.redialled:
		w.cut.Store(false)
	case <-time.After(patience):
		ts.Fatalf("the caller never gave up on its link")
	}
}
