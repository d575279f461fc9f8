//go:build all

package postgres_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/dedup/postgres/pgtest"
	"github.com/wilco-p2p/wilco/protocol"
)

// server is shared by the tests that do not stop it. Each has its own schema.
var server *pgtest.Server

func TestMain(m *testing.M) {
	var err error
	if server, err = pgtest.Launch(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if err = server.Close(); err == nil && code == 0 {
		err = goleak.Find()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// group is one ledger, which replicas join.
type group struct {
	t      testing.TB
	server *pgtest.Server
	schema string
}

func newGroup(t testing.TB, server *pgtest.Server) *group {
	return &group{t, server, "s" + protocol.NewID().String()}
}

// at is the same ledger in a copy of the server.
func (g *group) at(server *pgtest.Server) *group { return &group{g.t, server, g.schema} }

// urlWith names the other servers after the group's own.
func (g *group) urlWith(others ...*pgtest.Server) string {
	hosts := g.server.Addr
	for _, other := range others {
		hosts += "," + other.Addr
	}
	return strings.Replace(g.url(), g.server.Addr, hosts, 1)
}

// sql runs statements as psql does, and returns their rows.
func (g *group) sql(statements string) string {
	g.t.Helper()
	rows, err := g.server.SQL("set search_path = " + g.schema + ";" + statements)
	deduptest.Check(g.t, err)
	return rows
}

// await polls a query until it is true.
func (g *group) await(condition string) {
	g.t.Helper()
	db := g.connect()
	defer db.Close()
	deduptest.Eventually(g.t, condition, func() (holds bool) {
		return db.QueryRow(g.t.Context(), "select "+condition).Scan(&holds) == nil && holds
	})
}

func (g *group) url() string { return g.server.URL("wilco_schema=" + g.schema) }

func (g *group) open(url string, options dedup.Options) *deduptest.Ledger {
	g.t.Helper()
	l, err := postgres.Open(g.t.Context(), url, options)
	deduptest.Check(g.t, err)
	return deduptest.Wrap(g.t, l)
}

func (g *group) join() *deduptest.Ledger { return g.open(g.url(), dedup.Options{}) }

// joinByProxy adds a replica whose path to the database can be tampered with.
func (g *group) joinByProxy() (*deduptest.Ledger, *proxy) {
	p := newProxy(g.t, g.server.Addr)
	l := g.open(strings.Replace(g.url(), g.server.Addr, p.addr, 1), dedup.Options{})
	g.t.Cleanup(p.resume)
	return l, p
}

func (g *group) connect() *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), g.server.URL("search_path="+g.schema))
	deduptest.Check(g.t, err)
	g.t.Cleanup(pool.Close)
	return pool
}

func (g *group) exec(sql string) {
	g.t.Helper()
	_, err := g.connect().Exec(g.t.Context(), sql)
	deduptest.Check(g.t, err)
}

// stopper collects the causes with which a run is stopped.
type stopper chan error

func (s stopper) Stop(cause error) { s <- cause }

func watched(kind protocol.Kind) (*dedup.Request, stopper) {
	req, stops := deduptest.NewRequest(kind), make(stopper, 8)
	req.Run = stops
	return req, stops
}

type proxy struct {
	addr     string
	accepted atomic.Int32
	paused   atomic.Pointer[chan struct{}]
	trap     atomic.Pointer[trap]
}

// trap cuts the first connection that sends a certain text. The database gets
// that text, but its answer is lost.
type trap struct {
	text    string
	deliver chan struct{} // the database gets it once this is closed
}

func newProxy(t testing.TB, target string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	deduptest.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &proxy{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.accepted.Add(1)
			go p.serve(client, target)
		}
	}()
	return p
}

// pause makes the replica look stopped to the database, with its connections open.
func (p *proxy) pause() { p.paused.Store(new(make(chan struct{}))) }

func (p *proxy) resume() {
	if paused := p.paused.Swap(nil); paused != nil {
		close(*paused)
	}
}

func (p *proxy) cutAt(text string) (deliver func()) {
	t := &trap{text, make(chan struct{})}
	p.trap.Store(t)
	return sync.OnceFunc(func() { close(t.deliver) })
}

func (p *proxy) serve(client net.Conn, target string) {
	defer client.Close()
	db, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer db.Close()
	go func() {
		_, _ = io.Copy(client, db)
		_ = client.Close()
	}()
	for buf := make([]byte, 1<<16); err == nil; {
		var n int
		n, err = client.Read(buf)
		if paused := p.paused.Load(); paused != nil {
			<-*paused
		}
		if t := p.trap.Load(); t != nil && strings.Contains(string(buf[:n]), t.text) && p.trap.CompareAndSwap(t, nil) {
			_ = client.Close()
			<-t.deliver
		}
		_, _ = db.Write(buf[:n])
	}
}
