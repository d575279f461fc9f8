// Package pgtest runs a real PostgreSQL for tests and benchmarks: in a
// temporary directory, on loopback, from Debian's packages or else the PATH.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

const startLimit = time.Minute

// Server is a database of its own. Its methods are not for concurrent use.
type Server struct {
	// Addr is its host and port, which a restart keeps.
	Addr string
	// Password is that of its one user.
	Password string

	bin, dir string
	attr     *syscall.SysProcAttr
	process  *os.Process // nil while stopped
	exited   chan struct{}
}

// New starts a server that lasts as long as the test.
func New(tb testing.TB) *Server {
	tb.Helper()
	s, err := Launch()
	must(tb, err)
	closeWith(tb, s)
	return s
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func closeWith(tb testing.TB, s *Server) {
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
}

// Launch starts a server that lasts until Close.
func Launch() (*Server, error) {
	bin, err := findPrograms()
	if err != nil {
		return nil, err
	}
	s := &Server{bin: bin, Password: rand.Text()}
	if err = s.create(); err == nil {
		err = s.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func findPrograms() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	path, err := exec.LookPath("initdb")
	if err != nil {
		return "", fmt.Errorf("these tests need PostgreSQL (apt-get install postgresql): %w", err)
	}
	return filepath.Dir(path), nil
}

// prepare gives the server a directory and an address.
func (s *Server) prepare() (err error) {
	s.dir, err = os.MkdirTemp("", "wilco-postgres-")
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.Addr = listener.Addr().String()
	if err := errors.Join(listener.Close(), os.WriteFile(s.passwordFile(), []byte(s.Password), 0o600)); err != nil {
		return err
	}
	s.attr, err = runAs(s.dir, s.passwordFile())
	return err
}

func (s *Server) data() string { return filepath.Join(s.dir, "data") }

func (s *Server) passwordFile() string { return filepath.Join(s.dir, "password") }

func (s *Server) create() error {
	if err := s.prepare(); err != nil {
		return err
	}
	out, err := s.command("initdb", "--no-sync", "--no-locale", "--encoding=UTF8",
		"--username=wilco", "--auth=scram-sha-256", "--pwfile="+s.passwordFile()).CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w: %s", err, out)
	}
	return nil
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	args = append([]string{"-D", s.data()}, args...)
	cmd := exec.CommandContext(context.Background(), filepath.Join(s.bin, program), args...) //nolint:gosec // PostgreSQL's own programs
	cmd.Dir, cmd.SysProcAttr = s.dir, s.attr
	return cmd
}

// URL addresses the server, with any more parameters: "wilco_schema=a".
func (s *Server) URL(params ...string) string {
	return fmt.Sprintf("postgres://wilco:%s@%s/postgres?%s",
		s.Password, s.Addr, strings.Join(append([]string{"sslmode=disable"}, params...), "&"))
}

// Start starts a stopped server, and waits until it answers.
func (s *Server) Start() error { return s.start() }

func (s *Server) start(args ...string) error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	host, port, _ := strings.Cut(s.Addr, ":")
	cmd := s.command("postgres", append(args, "-h", host, "-p", port, "-c", "unix_socket_directories=", "-c", "max_connections=200")...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // its log says more than its status
		close(exited)
	}()
	if err := s.awaitReady(); err != nil {
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, said)
	}
	return nil
}

func (s *Server) awaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), startLimit)
	defer cancel()
	for {
		conn, err := pgx.Connect(ctx, s.URL())
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-s.exited:
			return err
		case <-ctx.Done():
			return err
		}
	}
}

// Stop shuts the server down cleanly, ending its sessions.
func (s *Server) Stop() error { return s.halt(syscall.SIGINT) }

// Crash stops the server with no checkpoint, so that Start has to recover.
func (s *Server) Crash() error { return s.halt(syscall.SIGQUIT) }

// Restart is Stop and then Start.
func (s *Server) Restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start()
}

// Close stops the server and removes its directory.
func (s *Server) Close() error { return errors.Join(s.Crash(), os.RemoveAll(s.dir)) }

func (s *Server) halt(sig os.Signal) error {
	if s.process == nil {
		return nil
	}
	if err := s.process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-s.exited
	s.process = nil
	return nil
}
