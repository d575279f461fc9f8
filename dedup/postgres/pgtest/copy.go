package pgtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Run runs one of PostgreSQL's clients, such as pg_dump or psql, against the
// server, and returns its output.
func (s *Server) Run(input, program string, args ...string) (string, error) {
	host, port, _ := strings.Cut(s.Addr, ":")
	cmd := exec.CommandContext(context.Background(), filepath.Join(s.bin, program), args...) //nolint:gosec // PostgreSQL's own programs
	cmd.Env = []string{"PGHOST=" + host, "PGPORT=" + port, "PGUSER=wilco", "PGDATABASE=postgres", "PGPASSWORD=" + s.Password}
	var stderr strings.Builder
	cmd.Dir, cmd.SysProcAttr, cmd.Stdin, cmd.Stderr = s.dir, s.attr, strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, &stderr)
	}
	return string(out), nil
}

// SQL runs statements, each in a transaction of its own, and returns their rows.
func (s *Server) SQL(statements string) (string, error) {
	out, err := s.Run(statements, "psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1")
	return strings.TrimSpace(out), err
}

// Backup takes a base backup, as a stopped server with an address of its own
// that lasts as long as the test.
func (s *Server) Backup(tb testing.TB) *Server { return s.backup(tb) }

// Standby starts a streaming standby that lasts as long as the test.
func (s *Server) Standby(tb testing.TB) *Server {
	tb.Helper()
	standby := s.backup(tb, "--write-recovery-conf")
	must(tb, standby.Start())
	return standby
}

func (s *Server) backup(tb testing.TB, args ...string) *Server {
	tb.Helper()
	backup := s.sibling(tb)
	_, err := s.Run("", "pg_basebackup", append(args, "--no-sync", "--no-manifest", "--checkpoint=fast", "--pgdata="+backup.data())...)
	must(tb, err)
	return backup
}

// Snapshot copies the files of a stopped server, as a snapshot of its disk would,
// to another stopped server that lasts as long as the test.
func (s *Server) Snapshot(tb testing.TB) *Server {
	tb.Helper()
	snapshot := s.sibling(tb)
	if out, err := exec.CommandContext(tb.Context(), "cp", "-pR", s.data(), snapshot.data()).CombinedOutput(); err != nil { //nolint:gosec // our own directories
		tb.Fatalf("cp: %v: %s", err, out)
	}
	return snapshot
}

// sibling is a server with the same user, and no data yet.
func (s *Server) sibling(tb testing.TB) *Server {
	tb.Helper()
	other := &Server{bin: s.bin, Password: s.Password}
	closeWith(tb, other)
	must(tb, other.prepare())
	return other
}

// Recover starts a backup with a point-in-time recovery to the moment that it
// was taken. The server takes writes a little later.
func (s *Server) Recover() error {
	if err := os.WriteFile(filepath.Join(s.data(), "recovery.signal"), nil, 0o644); err != nil { //nolint:gosec // the server's user must read it
		return err
	}
	return s.start("-c", "restore_command=false", "-c", "recovery_target=immediate", "-c", "recovery_target_action=promote")
}

// Promote makes a standby the primary, and waits until it is.
func (s *Server) Promote() error {
	promoted, err := s.SQL(`select pg_promote()`)
	if err == nil && promoted != "t" {
		return fmt.Errorf("the standby at %s was not promoted within a minute", s.Addr)
	}
	return err
}
