//go:build all

package main

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/wilco-p2p/wilco/dedup/postgres/pgtest"
	"github.com/wilco-p2p/wilco/node"
)

const (
	asReplica = "PAYMENTS_TEST_REPLICA"
	accounts  = 1000
	opening   = 1_000_000
	// patience allows for a heavily loaded machine.
	patience = 4 * time.Minute
)

//go:embed schema.sql
var schema string

func TestMain(m *testing.M) {
	if os.Getenv(asReplica) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bank is a database and three replicas, each a process.
type bank struct {
	t        *testing.T
	ctx      context.Context
	db       *pgtest.Server
	replicas []*replica
	// customerDir holds the identity that all customers share.
	customerDir string
	log         *os.File // of all replicas
}

func newBank(t *testing.T) *bank {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	b := &bank{t: t, ctx: ctx, db: pgtest.New(t), customerDir: t.TempDir()}
	_, err := b.connect().Exec(ctx, schema+fmt.Sprintf(
		`insert into accounts select n::text, %d from generate_series(0, %d) n`, opening, accounts-1))
	check(t, err)
	customer, err := node.Identify(b.customerDir)
	check(t, err)
	b.log, err = os.OpenFile(filepath.Join(t.TempDir(), "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	check(t, err)
	t.Cleanup(b.closeLog)
	for i := range 3 {
		dir := t.TempDir()
		_, err := node.Identify(dir)
		check(t, err)
		// No outgoing connection takes a port at this address while its replica is down.
		r := &replica{bank: b, listen: fmt.Sprintf("127.0.0.%d:0", 2+i), env: []string{
			asReplica + "=1", "WILCO_LEDGER=" + b.db.URL("wilco_schema=payments"), "WILCO_ALLOW=" + customer, "WILCO_KEY_FILE=" + filepath.Join(dir, "identity"),
		}}
		r.start()
		t.Cleanup(r.kill)
		b.replicas = append(b.replicas, r)
	}
	return b
}

func (b *bank) logged() string {
	text, err := os.ReadFile(b.log.Name())
	check(b.t, err)
	return string(text)
}

func (b *bank) closeLog() {
	check(b.t, b.log.Close())
	text := b.logged()
	if strings.Contains(text, b.db.Password) {
		b.t.Error("the database's password is in a replica's log")
	}
	if b.t.Failed() {
		b.t.Logf("the end of the replicas' log:\n%s", text[max(0, len(text)-4000):])
	}
}

func (b *bank) connect() *pgx.Conn {
	conn, err := pgx.Connect(b.ctx, b.db.URL())
	check(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// await polls for a state of other processes.
func (b *bank) await(what string, reached func() bool) {
	b.t.Helper()
	for !reached() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-b.ctx.Done():
			b.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// customer is a new node that knows the replicas as the group "payments".
func (b *bank) customer() *node.Node {
	group := node.Group{SharedLedger: true}
	for _, r := range b.replicas {
		group.Members = append(group.Members, r.addr)
	}
	n, err := node.New(node.Config{
		Dir: b.customerDir, CallOnly: true, Groups: map[string]node.Group{"payments": group},
		Logger: slog.New(slog.NewTextHandler(b.t.Output(), nil)),
	})
	check(b.t, err)
	b.t.Cleanup(func() { _ = n.Close() })
	check(b.t, n.Start(b.ctx))
	return n
}

// replica keeps its identity and address from one start to the next, and nothing else.
type replica struct {
	*bank
	env          []string
	listen, addr string
	cmd          *exec.Cmd
}

func (r *replica) start() {
	self, err := os.Executable()
	check(r.t, err)
	r.cmd = exec.CommandContext(r.ctx, self)
	r.cmd.Env, r.cmd.Stderr = append([]string{"WILCO_LISTEN=" + r.listen}, r.env...), r.log
	stdout, err := r.cmd.StdoutPipe()
	check(r.t, err)
	check(r.t, r.cmd.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(r.t, err)
	r.addr = strings.TrimSpace(line)
	_, r.listen, _ = strings.Cut(r.addr, "@")
}

func (r *replica) signal(sig syscall.Signal) { check(r.t, r.cmd.Process.Signal(sig)) }

func (r *replica) stop() {
	r.signal(syscall.SIGTERM)
	check(r.t, r.cmd.Wait())
}

func (r *replica) kill() {
	_ = r.cmd.Process.Kill()
	_ = r.cmd.Wait()
}
