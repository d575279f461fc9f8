package simulation

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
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
	failing bool     // an outage is under way
	disk    int      // counts those that it has lost or rolled back
	skew    time.Duration
}

// process is one life of a node.
type process struct {
	*node.Node
	machine *machine
	disk    int
	// died is set by a crash. What its goroutines do afterwards never happened.
	died time.Time
}

func (p *process) dead() bool { return !p.died.IsZero() }

// ledger tells one ledger from another. The zero ledger is the shared one.
type ledger struct {
	machine *machine
	disk    int
}

func (p *process) ledger() ledger {
	if p.machine.isReplica() {
		return ledger{}
	}
	return ledger{p.machine, p.disk}
}

// The operations. All have the same handler.
const (
	opPlain      = "plain"
	opIdempotent = "idempotent"
	opMixed      = "mixed"  // idempotent on b alone, as in a rolling upgrade
	opQueued     = "queued" // has a pool of one slot
)

// group is a's name for b and c.
const group = "g"

func (m *machine) isReplica() bool { return m.has[withShared] && slices.Contains(m.members(), m) }

func (m *machine) isIdempotent(op string) bool {
	return op == opIdempotent || op == opMixed && m.name == "b"
}

func (m *machine) boot() {
	cfg := node.Config{
		Allow:        m.hosts(),
		Pools:        map[string]node.Pool{opQueued: {Concurrency: 1, Queue: 1}},
		DrainTimeout: 500 * time.Millisecond,
		Logger:       slog.New(slog.DiscardHandler),
	}
	if m.has[withGroup] && m.name == "a" {
		cfg.Groups = map[string]node.Group{group: {Members: []string{"b", "c"}, SharedLedger: m.has[withShared]}}
	}
	var p *process
	m.net.Start(m.name, cfg, func(n *node.Node) {
		p = &process{Node: n, machine: m, disk: m.disk}
		for _, op := range []string{opPlain, opIdempotent, opMixed} {
			if m.isIdempotent(op) {
				n.Handle(op, p.handle, node.Idempotent())
			} else {
				n.Handle(op, p.handle)
			}
		}
		n.Handle(opQueued, p.handle, node.InPool(opQueued))
		if m.has[withHedges] {
			n.Observe(func(e node.Event) {
				if e.Kind == node.EventHedge {
					m.see(sawHedge)
				}
			})
		}
	})
	m.locked(func() { m.process, m.failing = p, false })
}

// up waits for a process.
func (m *machine) up() (p *process) {
	for ; ; time.Sleep(100 * time.Millisecond) {
		if m.locked(func() { p = m.process }); p != nil {
			return p
		}
	}
}

// greet tells the others where the machine is, if it has moved.
func (m *machine) greet() {
	var moves []*fault
	m.locked(func() {
		moves = slices.DeleteFunc(slices.Clone(m.faults), func(f *fault) bool { return f.kind != newPort })
	})
	if len(moves) == 0 {
		return
	}
	for _, other := range m.machines[1:] {
		for range 10 {
			if _, err := m.up().Ping(context.Background(), other.name); err == nil {
				break
			}
		}
	}
	m.end(moves...)
}

// outage is one way for a process to end and the next to begin.
type outage struct {
	kind           faultKind
	inSync         bool // for a power loss
	loseDisk, move bool
	onlyLease      bool // a replica loses its lease instead, and goes on
	down           time.Duration
	// backupAge, unless it is zero, is how long before the outage the backup is
	// made from which the next process starts.
	backupAge time.Duration
}

func (w *world) randomOutage(r *rand.Rand) outage {
	o := outage{
		kind:   pick(r, []faultKind{powerLoss, powerLoss, powerLoss, shutdown}),
		inSync: chance(r, 40), loseDisk: chance(r, 25), move: chance(r, 20), onlyLease: chance(r, 35),
		down: upTo(r, pick(r, []time.Duration{100 * time.Millisecond, 3 * time.Second})),
	}
	if w.has[withBackups] && chance(r, 70) {
		o.loseDisk, o.backupAge = false, upTo(r, 2*time.Second)
	}
	return o
}

// suffer does nothing to a machine that is failing already.
func (m *machine) suffer(o outage) {
	var p *process
	m.locked(func() {
		if !m.failing {
			p, m.failing = m.process, true
		}
	})
	if p == nil {
		return
	}
	if o.onlyLease && m.isReplica() {
		m.end(m.begin(lostLease, m, nil))
		m.host.LoseLease()
		m.locked(func() { m.failing = false })
		return
	}
	restore := func() {}
	if o.backupAge > 0 && !m.isReplica() {
		restore = m.backUp()
		time.Sleep(o.backupAge)
	}
	down := m.stop(p, o)
	restore()
	if o.loseDisk {
		m.end(m.begin(lostDisk, m, nil))
		m.host.LoseDisk()
		m.locked(func() { m.disk++ })
	}
	if o.move && m == m.machines[0] { // two that both moved could not find each other
		m.begin(newPort, m, nil) // greet ends it
		m.host.Move()
	}
	time.Sleep(o.down)
	m.boot()
	m.end(down)
	m.note("%s is back", m.name)
}

func (m *machine) backUp() (restore func()) {
	f, copyBack := m.begin(rollback, m, nil), m.host.Backup()
	return func() {
		copyBack()
		m.end(f)
		m.locked(func() { m.disk++ })
	}
}

func (m *machine) stop(p *process, o outage) (down *fault) {
	die := func() {
		m.locked(func() { m.process, p.died = nil, time.Now() })
		down = m.begin(powerLoss, m, nil)
	}
	switch {
	case o.kind == shutdown:
		down = m.begin(shutdown, m, nil)
		m.locked(func() { m.process = nil })
		_ = p.Shutdown(context.Background()) // it may cut work short
	case o.inSync:
		if m.host.CrashInSync(time.Second, die) {
			m.see(sawTornSync)
			m.note("%s was inside a sync", m.name)
		}
	default:
		time.Sleep(time.Nanosecond) // let the present instant play out
		die()
		m.host.Crash()
	}
	return down
}

// jump keeps the clock within an hour of the truth.
func (m *machine) jump(by time.Duration) {
	m.locked(func() {
		if m.skew == by {
			by = -by
		}
		m.skew += by
	})
	m.end(m.begin(clockJump, m, nil))
	m.host.JumpClock(by)
}

// operate is the machine's operator, who after a while resolves some of what is interrupted.
func (m *machine) operate(after time.Duration) {
	time.Sleep(after)
	p := m.up()
	list, _ := p.Requests(context.Background(), 0) // it may have just stopped
	for _, s := range list {
		j := m.jobOf(s.ID)
		if s.Direction != node.Inbound || s.State != node.StateInterrupted || j == nil || j.resolution.Decision == "" {
			continue
		}
		r := j.resolution
		r.ID, r.Caller = s.ID, s.Peer
		if p.Resolve(context.Background(), r) == nil {
			m.see("resolved: " + string(r.Decision))
			m.note("%v is resolved: %s", j, r.Decision)
			m.locked(func() { j.resolved++ })
		}
	}
}

func (w *world) jobOf(id node.ID) (found *job) {
	w.locked(func() {
		for _, j := range w.jobs {
			if j.id == id {
				found = j
			}
		}
	})
	return found
}
