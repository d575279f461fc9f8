package simulation

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// machine is a host, and what has been done to it.
type machine struct {
	*world
	name string
	host *nodetest.Host

	process *process // nil while it is down
	disk    int      // counts those that it has lost
	outages int
	skew    time.Duration
	jumped  bool
}

// process is one life of a node.
type process struct {
	*node.Node
	disk int
	// dead is set by a crash. What its goroutines do afterwards never happened.
	dead bool
}

// The operations. All have the same handler.
const (
	opPlain      = "plain"
	opIdempotent = "idempotent"
	opNarrow     = "narrow" // has to queue
)

func (m *machine) boot() {
	var p *process
	m.net.Start(m.name, node.Config{
		Allow:        []string{"a", "b", "c"},
		Pools:        map[string]node.Pool{opNarrow: {Concurrency: 1, Queue: 1}},
		DrainTimeout: 500 * time.Millisecond,
		Logger:       slog.New(slog.DiscardHandler),
	}, func(n *node.Node) {
		p = &process{Node: n, disk: m.disk}
		handler := func(ctx context.Context, req *node.Request) ([]byte, error) { return m.handle(ctx, p, req) }
		n.Handle(opPlain, handler)
		n.Handle(opIdempotent, handler, node.Idempotent())
		n.Handle(opNarrow, handler, node.InPool(opNarrow))
	})
	m.locked(func() { m.process = p })
}

// up waits for a process.
func (m *machine) up() (p *process) {
	for ; ; time.Sleep(100 * time.Millisecond) {
		if m.locked(func() { p = m.process }); p != nil {
			return p
		}
	}
}

// greet tells the others where the machine is, in case it has moved.
func (m *machine) greet() {
	if !m.moved() {
		return
	}
	for _, other := range m.machines[1:] {
		for range 5 {
			if _, err := m.up().Ping(context.Background(), other.name); err == nil {
				break
			}
		}
	}
}

func (m *machine) moved() bool { return !strings.HasSuffix(m.host.Addr(), ":4710") }

// outage is one way for a process to end and the next to begin.
type outage struct {
	graceful, loseDisk, move bool
	down                     time.Duration
}

// suffer does nothing to a machine that is down already.
func (m *machine) suffer(o outage) {
	var p *process
	m.locked(func() { p, m.process = m.process, nil })
	if p == nil {
		return
	}
	m.locked(func() { m.outages++ })
	m.note("%s stops: %+v", m.name, o)
	if o.graceful {
		see("fault: shutdown")
		_ = p.Shutdown(context.Background()) // it may cut work short
	} else {
		see("fault: power loss")
		time.Sleep(time.Nanosecond) // let the present instant play out
		m.locked(func() { p.dead = true })
		m.host.Crash()
	}
	if o.loseDisk {
		see("fault: lost disk")
		m.host.LoseDisk()
		m.locked(func() { m.disk++ })
	}
	if o.move && m == m.machines[0] { // two that both moved could not find each other
		see("fault: new port")
		m.host.Move()
	}
	time.Sleep(o.down)
	m.boot()
	m.note("%s is back", m.name)
}
