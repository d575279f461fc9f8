//go:build unix

package gateway

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/loopback"
)

func mustListen(t *testing.T, dir string) net.Listener {
	t.Helper()
	l, err := Listen(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func wantDial(t *testing.T, dir string, want error) {
	t.Helper()
	if _, err := Dial(t.Context(), dir); !errors.Is(err, want) {
		t.Errorf("Dial: %v, want %v", err, want)
	}
}

func TestTheSocketIsItsOwnersAtAnyDepth(t *testing.T) {
	for _, name := range []string{"d", strings.Repeat("long", 50)} {
		dir := filepath.Join(t.TempDir(), name)
		if err := os.Mkdir(dir, 0o777); err != nil {
			t.Fatal(err)
		}
		l := mustListen(t, dir)
		if info, err := os.Stat(SocketPath(dir)); err != nil || info.Mode() != os.ModeSocket|0o600 {
			t.Fatalf("%v, %v", info, err)
		}
		wantDial(t, dir, nil)
		l.Close()
		wantDial(t, dir, ErrNotServing)
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestAStaleSocketIsNoNodeAndIsReplaced(t *testing.T) {
	dir := t.TempDir()
	dead := mustListen(t, dir)
	dead.(*socket).UnixListener.Close()
	wantDial(t, dir, ErrNotServing)
	mustListen(t, dir)
	wantDial(t, dir, nil)
}

func TestAStoppingNodeLeavesItsSuccessorsSocket(t *testing.T) {
	dir := t.TempDir()
	old := mustListen(t, dir)
	mustListen(t, dir)
	old.Close()
	wantDial(t, dir, nil)
}

func TestAClientReachesItsNodeThroughTheSocket(t *testing.T) {
	dir, n := t.TempDir(), loopback.Start(t, node.Config{})
	g, l := New(Config{Node: n}), mustListen(t, dir)
	server := g.Server(g)
	defer server.Close()
	go func() { _ = server.Serve(l) }()
	client, err := Dial(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if self, err := client.Self(t.Context()); err != nil || self.ID != n.ID() {
		t.Errorf("the node is %+v, %v", self, err)
	}
}
