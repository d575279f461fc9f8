// Package nodetest runs real nodes, over real QUIC, on a network in memory and
// in virtual time. Ten minutes of timeouts and retries take milliseconds.
//
//	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
//		a := net.Start("a", node.Config{}, nil)
//		b := net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
//			n.Handle("pay", pay)
//		})
//		net.Set(nodetest.Conditions{Latency: 20 * time.Millisecond, Loss: 0.05})
//		time.AfterFunc(time.Second, func() { b.Crash(); b.Restart() })
//		reply, err := a.Node().Call(t.Context(), "b", "pay", order)
//	})
//
// The rules of testing/synctest apply: handlers must do no real I/O that waits.
package nodetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport/sim"
)

// Conditions are the latency, jitter, loss and bandwidth of a path, each way.
type Conditions = sim.Conditions

// Network is a set of hosts that know one another by name.
type Network struct {
	t       *testing.T
	packets *sim.Network
	hosts   map[string]*Host // fixed
	dying   sync.WaitGroup   // crashed nodes that are still closing

	ledgerLatency atomic.Int64
}

// Run calls test in virtual time, with a network of the named hosts, none of
// them started, and 1 ms between any two. It closes every node afterwards.
func Run(t *testing.T, names []string, test func(*testing.T, *Network)) {
	t.Helper()
	RunSeeded(t, 1, names, test)
}

// RunSeeded is Run with the seed that decides which packets are lost or late,
// and which unsynced blocks survive CrashInSync.
func RunSeeded(t *testing.T, seed uint64, names []string, test func(*testing.T, *Network)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		net := &Network{t: t, packets: sim.New(seed), hosts: make(map[string]*Host)}
		net.Set(Conditions{Latency: time.Millisecond})
		for i, name := range names {
			h := &Host{net: net, name: name, dir: t.TempDir(), ip: fmt.Sprintf("10.0.%d.%d", i/250, i%250+1)}
			h.port.Store(protocol.DefaultPort)
			h.random = rand.New(rand.NewPCG(seed, uint64(i)))
			h.LoseDisk()
			var err error
			h.id, err = node.Identify(h.dir)
			if err != nil {
				t.Fatal(err)
			}
			net.hosts[name] = h
		}
		t.Cleanup(net.close)
		test(t, net)
	})
}

func (net *Network) close() {
	// A second Close waits for the first on a mutex, which would stop virtual time.
	net.dying.Wait()
	for _, h := range net.hosts {
		if n := h.Node(); n != nil {
			net.dying.Go(func() {
				if err := n.Close(); err != nil {
					net.t.Errorf("closing %s: %v", h.name, err)
				}
			})
		}
	}
	net.dying.Wait()
	net.packets.Close()
}

// Host returns one of the hosts that Run was given.
func (net *Network) Host(name string) *Host {
	h := net.hosts[name]
	if h == nil {
		panic(fmt.Sprintf("nodetest: there is no host %q", name))
	}
	return h
}

// Start runs a node on a host, with its ledger on a simulated disk. cfg may
// refer to the other hosts by name. setup, which may be nil, registers its
// operations, and is called again at each restart.
func (net *Network) Start(name string, cfg node.Config, setup func(*node.Node)) *Host {
	h := net.Host(name)
	h.cfg, h.setup = cfg, setup
	h.Restart()
	return h
}

// Set applies to every path that SetBetween has not named.
func (net *Network) Set(c Conditions) { net.packets.Set(c) }

// SetBetween applies to the path between two hosts.
func (net *Network) SetBetween(a, b string, c Conditions) {
	net.packets.SetBetween(net.Host(a).ip, net.Host(b).ip, c)
}

// Partition drops every packet between two hosts, until Heal.
func (net *Network) Partition(a, b string) { net.packets.Partition(net.Host(a).ip, net.Host(b).ip) }

// Heal ends a Partition.
func (net *Network) Heal(a, b string) { net.packets.Heal(net.Host(a).ip, net.Host(b).ip) }

// Cut closes a's connections to b. Either may dial again at once.
func (net *Network) Cut(a, b string) {
	host := net.Host(a).transport.Load()
	if host == nil {
		return
	}
	for _, link := range host.Links() {
		if link.Peer().String() == net.Host(b).id {
			link.Close(errors.New("the connection was cut"))
		}
	}
}
