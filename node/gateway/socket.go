package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// maxSocketPath is the least room that any system gives a socket's address.
const maxSocketPath = 103

// SocketPath is where the node in dir offers its API.
func SocketPath(dir string) string { return filepath.Join(dir, "api.sock") }

// Listen opens the socket in dir, for its owner alone. The caller's node must
// hold dir: a socket that is already there is taken to be a dead node's.
func Listen(dir string) (net.Listener, error) {
	l, err := listen(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the socket %s: %w", SocketPath(dir), err)
	}
	return l, nil
}

// listen binds where nobody else can look, and moves the socket into place once
// it has its mode.
func listen(dir string) (*socket, error) {
	private, err := os.MkdirTemp(dir, ".")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(private)
	bound := filepath.Join(private, "s")
	s := &socket{path: SocketPath(dir)}
	err = byShortPath(bound, func(short string) (err error) {
		s.UnixListener, err = net.ListenUnix("unix", &net.UnixAddr{Name: short})
		return err
	})
	if err != nil {
		return nil, err
	}
	s.SetUnlinkOnClose(false)
	if err = errors.Join(os.Chmod(bound, 0o600), os.Rename(bound, s.path)); err == nil {
		s.file, err = os.Lstat(s.path)
	}
	if err != nil {
		return nil, errors.Join(err, s.UnixListener.Close())
	}
	return s, nil
}

type socket struct {
	*net.UnixListener
	path string
	file os.FileInfo
}

// Close removes the socket, unless the next node has already put its own there.
func (s *socket) Close() error {
	if now, err := os.Lstat(s.path); err == nil && os.SameFile(now, s.file) {
		_ = os.Remove(s.path) // one that stays is only stale
	}
	return s.UnixListener.Close()
}

func dialSocket(ctx context.Context, dir string) (conn net.Conn, err error) {
	err = byShortPath(SocketPath(dir), func(short string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", short)
		return err
	})
	return conn, err
}

// byShortPath calls use with a name for path that fits a socket's address: if
// need be, one that leads through a symbolic link, which lasts until use returns.
func byShortPath(path string, use func(string) error) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if len(path) <= maxSocketPath {
		return use(path)
	}
	root := "/tmp" // TMPDIR may be as long as path
	if runtime.GOOS == "windows" {
		root = os.TempDir()
	}
	tmp, err := os.MkdirTemp(root, "wilco")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tmp)
	link := filepath.Join(tmp, "d")
	if err := os.Symlink(filepath.Dir(path), link); err != nil {
		return err
	}
	return use(filepath.Join(link, filepath.Base(path)))
}
