package node_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

func TestSendsAreRefusedOnceTheDirectoryHasGone(t *testing.T) {
	for name, sentBefore := range map[string]bool{"with an outbox": true, "before there is one": false} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, t.TempDir(), func(f *fixture) {
				n, peer := f.startBoth(actOnBody)
				if sentBefore {
					must(n.Send(f.Context(), peer.Addrs()[0], "op", nil, node.Key("k")))
					f.sent(n, "k")
				}
				home := filepath.Join(f.dir, "node")
				check(os.Rename(home, home+"-old"))
				check(os.Mkdir(home, 0o700))
				_, err := n.Send(f.Context(), peer.Addrs()[0], "op", nil)
				wantError(f.T, err, node.ErrClosed, node.RanNo)
				if left := must(os.ReadDir(home)); len(left) > 0 || !strings.Contains(err.Error(), "deleted") {
					f.Errorf("the refusal is %q, and left %v", err, left)
				}
			})
		})
	}
}

func TestNoHandlerStartsOnceTheLedgerHasGone(t *testing.T) {
	withFixture(t, t.TempDir(), func(f *fixture) {
		n, peer := f.startBoth(actOnBody)
		check(os.RemoveAll(filepath.Join(f.dir, "peer", "ledger")))
		_, err := n.Call(f.Context(), peer.Addrs()[0], "op", nil)
		wantError(f.T, err, node.ErrBusy, node.RanNo)
	})
}

func TestSendsAreRefusedOnATmpfsUnlessAllowed(t *testing.T) {
	peer := must(node.Identify(t.TempDir()))
	dir := must(os.MkdirTemp("/dev/shm", "wilco")) //nolint:usetesting // It has to be on a tmpfs.
	defer os.RemoveAll(dir)
	send := func() error {
		n := must(node.New(node.Config{Dir: dir, CallOnly: true}))
		defer n.Close()
		_, err := n.Send(t.Context(), peer, "op", nil)
		return err
	}
	t.Setenv("WILCO_VOLATILE_SENDS", "")
	for _, tmp := range []string{"GOTMPDIR", "TMPDIR"} {
		t.Setenv("GOTMPDIR", "/elsewhere")
		t.Setenv("TMPDIR", "/elsewhere")
		wantError(t, send(), node.ErrBadRequest, node.RanNo)
		t.Setenv(tmp, "/dev/shm")
		if err := send(); err != nil {
			t.Errorf("in a test's %s: %v", tmp, err)
		}
	}
	t.Setenv("TMPDIR", "/elsewhere")
	t.Setenv("WILCO_VOLATILE_SENDS", "1")
	if err := send(); err != nil {
		t.Errorf("when allowed: %v", err)
	}
}

func TestASendFindsARelativeDirectoryAfterAChangeOfWorkingDirectory(t *testing.T) {
	peer, first := must(node.Identify(t.TempDir())), t.TempDir()
	t.Chdir(first)
	n := must(node.New(node.Config{Dir: "home", CallOnly: true}))
	defer n.Close()
	t.Chdir(t.TempDir())
	_, err := n.Send(t.Context(), peer, "op", nil)
	if _, missing := os.Stat(filepath.Join(first, "home", "outbox")); err != nil || missing != nil {
		t.Errorf("Send said %v, and of its outbox Stat said %v", err, missing)
	}
}
