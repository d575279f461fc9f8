package node_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/env"
	"github.com/wilco-p2p/wilco/transport/sim"
)

// Each directory in testdata/stored was written by one version, and is never
// changed. It holds a node's directory, its peer's identity, and an unused
// ticket. Their keys are public, so they are for tests only.
var newFixture = flag.String("new-fixture", "", "write testdata/stored/`NAME` with this version")

const storedDir = "testdata/stored"

func TestStoredDirectoriesOpenWhole(t *testing.T) {
	if *newFixture != "" {
		dir := t.TempDir()
		withFixture(t, dir, (*fixture).write)
		check(os.CopyFS(filepath.Join(storedDir, *newFixture), os.DirFS(dir)))
	}
	for _, release := range must(os.ReadDir(storedDir)) {
		t.Run(release.Name(), func(t *testing.T) {
			dir := t.TempDir()
			check(os.CopyFS(dir, os.DirFS(filepath.Join(storedDir, release.Name()))))
			for _, key := range must(filepath.Glob(filepath.Join(dir, "*", "identity"))) {
				check(os.Chmod(key, 0o600))
			}
			disown(dir)
			withFixture(t, dir, (*fixture).read)

			ledger := must(dedup.Open(filepath.Join(dir, "node", "ledger"), dedup.Options{}))
			defer ledger.Close()
			if former := ledger.Former(); len(former) > 0 {
				t.Errorf("the ledger has given up its ID %v", former[0])
			}
		})
	}
}

// disown takes the witnesses out of a fixture, which would show that it is a copy.
func disown(dir string) {
	for _, witness := range must(filepath.Glob(filepath.Join(dir, "node", "*", "WILCO.witness.*"))) {
		label := filepath.Join(filepath.Dir(witness), "WILCO")
		text := bytes.Replace(must(os.ReadFile(label)), []byte(`,"witness":true`), nil, 1)
		check(errors.Join(os.Remove(witness), os.WriteFile(label, text, 0o600)))
	}
}

// fixture is a real directory in virtual time, which always begins on the same
// day, with a network in memory.
type fixture struct {
	*testing.T
	dir string
	net *sim.Network
}

func withFixture(t *testing.T, dir string, use func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t, dir, sim.New(1)}
		t.Cleanup(func() { f.net.Close() })
		f.net.Set(sim.Conditions{Latency: time.Millisecond})
		use(f)
	})
}

func (f *fixture) start(name, ip string, h node.Handler, allow ...string) *node.Node {
	n := must(node.New(node.Config{
		Dir: filepath.Join(f.dir, name), Listen: []string{ip + ":4710"}, Allow: allow,
		Logger: slog.New(slog.DiscardHandler), Env: env.Env{Network: f.net.Endpoint(ip)},
	}))
	f.Cleanup(func() {
		if err := n.Close(); !errors.Is(err, kv.ErrGone) { // Some tests take the directory away.
			check(err)
		}
	})
	n.Handle("op", h)
	check(n.Start(f.Context()))
	return n
}

// startBoth starts the stored node, with h as its operation, and its peer.
func (f *fixture) startBoth(h node.Handler) (n, peer *node.Node) {
	peer = f.start("peer", "127.0.0.2", actOnBody, must(node.Identify(filepath.Join(f.dir, "node"))))
	return f.start("node", "127.0.0.1", h), peer
}

func actOnBody(ctx context.Context, req *node.Request) ([]byte, error) {
	switch string(req.Body) {
	case "failed":
		return nil, errors.New("out of stock")
	case "stream":
		return nil, errors.Join(req.Send([]byte("one ")), req.Send([]byte("two")))
	case "interrupted":
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return append([]byte("re: "), req.Body...), nil
}

// ask makes the call whose key and body are both name.
func (f *fixture) ask(peer, n *node.Node, name string) (string, error) {
	reply, err := peer.Call(f.Context(), n.Addrs()[0], "op", []byte(name), node.Key(name))
	return string(reply), err
}

func (f *fixture) sent(n *node.Node, key string) node.RequestStatus {
	return must(n.Result(timeout(f.T, time.Minute), node.Query{Op: "op", Key: key, Wait: true}))
}

func (f *fixture) write() {
	ctx := f.Context()
	n, peer := f.startBoth(actOnBody)
	must(n.Ping(ctx, peer.Addrs()[0])) // Only the address book has the peer's address.
	check(errors.Join(n.AddPeer("peer", peer.ID()), n.Grant("peer", "op")))
	ticket := must(n.Invite(node.Invitation{Name: "guest"}))
	check(os.WriteFile(filepath.Join(f.dir, "ticket"), []byte(ticket.Text), 0o600))

	must(f.ask(peer, n, "reply"))
	must(f.ask(peer, n, "stream"))
	f.cancelLostRequest(n, peer)
	for _, name := range []string{"done", "failed"} {
		must(n.Send(ctx, "peer", "op", []byte(name), node.Key(name)))
		f.sent(n, name)
	}
	must(peer.Send(ctx, n.Addrs()[0], "op", []byte("interrupted"), node.Key("interrupted")))
	time.Sleep(100 * time.Millisecond)
	// The ledger is kept as a kill would leave it now, with a claim in its journal.
	ledger, killed := filepath.Join(f.dir, "node", "ledger"), filepath.Join(f.dir, "killed")
	check(os.CopyFS(killed, os.DirFS(ledger)))
	check(peer.Close())
	time.Sleep(time.Second)
	must(n.Send(ctx, "peer", "op", []byte("queued"), node.Key("queued")))
	check(n.Close())
	check(errors.Join(os.RemoveAll(ledger), os.Rename(killed, ledger)))

	for _, path := range must(filepath.Glob(filepath.Join(f.dir, "peer", "*"))) {
		if filepath.Base(path) != "identity" {
			check(os.RemoveAll(path))
		}
	}
}

// cancelLostRequest leaves a tombstone: the request dies with its link, and its cancel takes the next.
func (f *fixture) cancelLostRequest(n, peer *node.Node) {
	f.net.Partition("127.0.0.1", "127.0.0.2")
	_, err := peer.Call(cancelAfter(f.T, 100*time.Millisecond), n.Addrs()[0], "op", []byte("tombstone"), node.Key("tombstone"))
	wantError(f.T, err, node.ErrCancelled, node.RanUnknown)
	time.Sleep(10 * time.Second)
	f.net.Heal("127.0.0.1", "127.0.0.2")
	time.Sleep(30 * time.Second)
}

func (f *fixture) read() {
	time.Sleep(5 * time.Minute)
	n, peer := f.startBoth(func(_ context.Context, req *node.Request) ([]byte, error) {
		f.Errorf("the request %q started", req.Body)
		return nil, nil
	})
	f.readOutbox(n) // first, while the node has to find the peer by its address book
	f.readLedger(n, peer)

	if p := must(n.Peer("peer")); p.ID != peer.ID() || !slices.Equal(p.Grants, []string{"op"}) {
		f.Errorf("the saved peer is %+v", p)
	}
	guest := f.start("guest", "127.0.0.3", actOnBody)
	// The ticket names the node's ID, so this also proves its identity.
	must(guest.Join(f.Context(), string(must(os.ReadFile(filepath.Join(f.dir, "ticket")))), node.JoinOptions{}))
	if p := must(n.Peer("guest")); p.ID != guest.ID() || !slices.Equal(p.Grants, []string{"op"}) {
		f.Errorf("the invited peer is %+v", p)
	}
}

func (f *fixture) readOutbox(n *node.Node) {
	for _, name := range []string{"queued", "done"} {
		if s := f.sent(n, name); s.State != node.StateDone || string(s.Reply) != "re: "+name {
			f.Errorf("the %s send is %+v", name, s)
		}
	}
	if s := f.sent(n, "failed"); s.Err == nil || s.Err.Ran != node.RanYes || s.Err.Message != "out of stock" {
		f.Errorf("the failed send is %+v", s)
	}
}

func (f *fixture) readLedger(n, peer *node.Node) {
	for name, want := range map[string]string{"reply": "re: reply", "stream": "one two"} {
		if reply, err := f.ask(peer, n, name); reply != want || err != nil {
			f.Errorf("the keyed %s is %q, %v", name, reply, err)
		}
	}
	_, err := f.ask(peer, n, "tombstone")
	wantError(f.T, err, node.ErrCancelled, node.RanNo)
	_, err = f.ask(peer, n, "interrupted")
	wantError(f.T, err, node.ErrInterrupted, node.RanUnknown)
}
