package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// doctor is one run of wilco doctor.
type doctor struct {
	*app
	listen   override[[]string]
	cfg      node.Config
	asJSON   bool
	findings []diagnosis
	problems int
}

// diagnosis is one of the doctor's findings. Its grade is ok, note or problem.
type diagnosis struct {
	Grade  string `json:"grade"`
	What   string `json:"what"`
	Advice string `json:"advice,omitempty"`
}

func (a *app) doctorCommand() *cobra.Command {
	d := &doctor{app: a}
	cmd := &cobra.Command{
		Use:   "doctor [PEER]",
		Short: "Say what is wrong with this node, its relays or the way to a peer, and what to do",
		Long: `Check this node's key file, port, UDP buffers and relays, and with PEER every way to that
peer, or to each member of that group. It changes nothing. The exit status is 1 if it finds a problem.`,
		Example:           "  wilco doctor\n  wilco doctor 12D3KooW…@10.0.0.7:4710\n  wilco doctor research --via 12D3KooW…@relay.example.org",
		Args:              arguments,
		ValidArgsFunction: a.completePeer,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := fillOneFromEnv(cmd.Flag("listen")); err != nil {
				return err
			}
			return d.run(cmd.Context(), args)
		},
	}
	cmd.Flags().Var(listFlag(&d.listen), "listen", "check that `HOST:PORT` is free (default :4710, or with PEER none)")
	cmd.Flags().BoolVar(&d.asJSON, "json", false, "print JSON")
	return cmd
}

func (d *doctor) run(ctx context.Context, peers []string) (err error) {
	d.cfg, err = d.nodeConfig(slog.LevelError)
	if err != nil {
		return err
	}
	if err := d.applyDiscovery(&d.cfg); err != nil {
		return err
	}
	if len(peers) > 0 && len(d.membersOf(peers[0])) > 0 {
		peers = d.membersOf(peers[0])
	}
	sound := d.checkKey()
	d.checkPort(ctx, len(peers) == 0)
	d.checkBuffers()
	if d.cfg.LAN {
		d.checkMulticast()
	}
	if sound && len(peers)+len(d.cfg.Via) > 0 {
		if err := d.checkPeers(ctx, peers); err != nil {
			return err
		}
	}
	if d.asJSON {
		if err := d.printJSON(d.findings); err != nil {
			return err
		}
	}
	if d.problems > 0 {
		return fmt.Errorf("problems found: %d", d.problems)
	}
	return nil
}

func (d *doctor) okf(format string, args ...any) {
	d.printFinding("ok", fmt.Sprintf(format, args...), "")
}

// note reports something that is worth knowing, and problem something that does not work.
func (d *doctor) note(what, advice string) { d.printFinding("note", what, advice) }

func (d *doctor) problem(what, advice string) {
	d.problems++
	d.printFinding("PROBLEM", what, advice)
}

func (d *doctor) printFinding(grade, what, advice string) {
	if d.asJSON {
		d.findings = append(d.findings, diagnosis{strings.ToLower(grade), what, advice})
		return
	}
	d.printf("%-8s %s", grade, what)
	for line := range strings.Lines(advice) {
		d.printf("%-8s %s", "", strings.TrimSuffix(line, "\n"))
	}
}

// checkKey reports whether there is an identity to dial with.
func (d *doctor) checkKey() bool {
	path := d.cfg.IdentityFile()
	identity, err := transport.LoadIdentity(path)
	switch {
	case errors.Is(err, os.ErrNotExist) && d.keyFile == "":
		d.problem("this node has no identity yet, so no peer can have allowed it", "Create one: "+d.commandLine("id"))
		return false
	case err != nil:
		d.problem(err.Error(), "")
		return false
	}
	// Windows has access lists in place of these bits.
	if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
		d.problem(fmt.Sprintf("the key file is open to other users (mode %03o), who could pose as this node", info.Mode().Perm()),
			"Run: chmod 600 "+shellQuote(path)+"\nIf anyone may have copied it, replace the key.")
	} else {
		d.okf("this node is %s, and its key file is private", identity)
	}
	return true
}

// checkPort checks that the node is serving, or could listen. It tries the default port
// only if byDefault is set, because a node that only calls needs no port.
func (d *doctor) checkPort(ctx context.Context, byDefault bool) {
	if api, err := gateway.Dial(ctx, d.home); err == nil {
		defer api.Close()
		if self, err := api.Self(ctx); err != nil {
			d.problem("the node that is serving does not answer: "+err.Error(), "See its log, and restart it.")
		} else {
			d.okf("it is serving, at %d addresses: %s", len(self.Addrs), strings.Join(self.Addrs, " "))
		}
		return
	}
	listen := d.listen.or(d.cfg.Listen)
	if byDefault && len(listen) == 0 {
		listen = []string{":" + strconv.Itoa(protocol.DefaultPort)}
	}
	for _, addr := range listen {
		if err := transport.TryListen(ctx, []string{addr}); err != nil {
			d.problem(err.Error(), "wilco serve would fail to start. It takes another address with --listen.")
		} else {
			d.okf("it is not serving, and could listen on %s", addr)
		}
	}
}

// wantedBuffer is the size that quic-go asks for, each way.
const wantedBuffer = 7 << 20

// checkBuffers reads Linux's limits. Other systems have no such files.
func (d *doctor) checkBuffers() {
	smallest := wantedBuffer
	for _, name := range []string{"rmem_max", "wmem_max"} {
		text, _ := os.ReadFile("/proc/sys/net/core/" + name)
		limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return
		}
		smallest = min(smallest, limit)
	}
	if smallest == wantedBuffer {
		d.okf("UDP buffers are large enough")
		return
	}
	d.note(fmt.Sprintf("UDP buffers are small: the system allows %d KiB, and QUIC asks for %d KiB", smallest>>10, wantedBuffer>>10),
		fmt.Sprintf(`Calls work, but large bodies on a fast network may be slower. It is also why a program
that embeds Wilco may log "failed to sufficiently increase receive buffer size".
Run as root: sysctl -w net.core.rmem_max=%d net.core.wmem_max=%[1]d`, wantedBuffer))
}

func (d *doctor) checkMulticast() {
	if err := transport.CheckMulticast(); err != nil {
		d.problem("--lan cannot work here: "+err.Error(), "Give peers' addresses as ID@host:port, or use a relay.")
	} else {
		d.okf("multicast is available for --lan")
	}
}
