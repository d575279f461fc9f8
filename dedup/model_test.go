package dedup_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/internal/kv/kvtest"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	modelKeys      = 6
	modelRemaining = time.Minute
	modelGrace     = 20 * time.Second
	modelRetention = 3 * time.Minute
)

// fact is what the specification says of one key.
type fact struct {
	state dedup.State
	body  string
	until time.Duration // of uptime
}

// model follows a ledger on disk through random events, power losses included.
type model struct {
	disk   *kvtest.Disk
	ledger *dedup.Ledger
	uptime time.Duration
	facts  map[int]fact
	claims map[int]dedup.Claim
	// history has the facts after each step since the last that had to be
	// synced. A power loss may go back to any of them, and to nothing else.
	history []map[int]fact
}

func modelRequest(n int) *dedup.Request {
	req := deduptest.NewRequest(protocol.Kind(n % 3))
	req.Key = dedup.Key{Caller: fmt.Sprint("caller", n%2), ID: protocol.ID{byte(n + 1)}}
	req.Idempotent, req.Remaining = n >= 3, modelRemaining
	return req
}

func TestDiskAgreesWithTheModel(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "4710", "rapid.checks": "20"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			deduptest.Check(t, f.Value.Set(value))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := &model{disk: kvtest.NewDisk(), facts: map[int]fact{}}
			m.open(t)
			defer func() { _ = m.ledger.Close() }()
			m.set(0, fact{}, true)
			t.Repeat(map[string]func(*rapid.T){
				"claim": m.claim, "claim too": m.claim, "end": m.endRun, "end too": m.endRun, "cancel": m.cancel,
				"forget": m.forget, "resolve": m.resolve, "pause": m.pause, "wait": m.wait, "crash": m.crash, "": m.check,
			})
		})
	})
}

func must(t *rapid.T, ok bool, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); !ok || err != nil {
		t.Fatalf("the ledger disagrees with the model (error: %v)", err)
	}
}

func (m *model) open(t *rapid.T) {
	l, err := dedup.Open(dir, dedup.Options{FS: m.disk, Grace: modelGrace, KeyRetention: modelRetention})
	must(t, true, err)
	m.ledger, m.claims = l, map[int]dedup.Claim{}
}

func (m *model) pick(t *rapid.T) (int, *dedup.Request, fact) {
	n := rapid.IntRange(0, modelKeys-1).Draw(t, "key")
	return n, modelRequest(n), m.facts[n]
}

func (m *model) set(n int, f fact, durable bool) {
	m.facts[n] = f
	if durable {
		m.history = nil
	}
	m.history = append(m.history, maps.Clone(m.facts))
}

// life is §4's table, for a record that is made now.
func (m *model) life(kind protocol.Kind) time.Duration {
	return m.uptime + [...]time.Duration{modelRemaining + modelGrace, modelRetention, modelRemaining + modelGrace + modelRetention}[kind]
}

func (m *model) claim(t *rapid.T) {
	n, req, f := m.pick(t)
	claim, rec, err := m.ledger.Claim(t.Context(), req)
	again := f.state == dedup.Interrupted && req.Idempotent
	must(t, (rec == nil) == (f.state == dedup.Absent || again) && claim.Again == again, err)
	if rec == nil {
		m.claims[n] = claim
		m.set(n, fact{state: dedup.Running, until: m.life(req.Kind)}, req.Kind != protocol.KindCall || !req.Idempotent)
	}
}

func (m *model) endRun(t *rapid.T) {
	n, req, f := m.pick(t)
	claim := m.claims[n]
	switch how := rapid.IntRange(0, 3).Draw(t, "how"); {
	case f.state != dedup.Running:
		must(t, errors.Is(m.ledger.Finish(t.Context(), claim, deduptest.Reply("late")), dedup.ErrLost))
	case how == 2:
		must(t, true, m.ledger.Interrupt(t.Context(), claim))
		m.set(n, fact{state: dedup.Interrupted, until: f.until}, false)
	case how == 3:
		must(t, true, m.ledger.Release(t.Context(), claim))
		m.set(n, map[bool]fact{true: {state: dedup.Interrupted}}[claim.Again], false)
	default:
		f.state, f.body = dedup.Done, rapid.StringN(1, 4, -1).Draw(t, "body")
		if req.Kind == protocol.KindKey {
			f.until = m.uptime + modelRetention
		}
		must(t, true, m.ledger.Finish(t.Context(), claim, deduptest.Reply(f.body)))
		m.set(n, f, req.Kind == protocol.KindKey)
	}
}

func (m *model) cancel(t *rapid.T) {
	n, req, f := m.pick(t)
	_, err := m.ledger.Cancel(t.Context(), req.Key, &protocol.Cancel{Kind: req.Kind, Remaining: protocol.ToMillis(modelRemaining)})
	must(t, true, err)
	if f.state == dedup.Absent || f.state == dedup.Interrupted && req.Idempotent {
		m.set(n, fact{state: dedup.Done, until: m.life(req.Kind)}, true)
	}
}

func (m *model) forget(t *rapid.T) {
	n, req, f := m.pick(t)
	frame, after := protocol.Forget{Drop: req.ID[:]}, fact{}
	if rapid.Bool().Draw(t, "bury") {
		frame, after = protocol.Forget{Bury: req.ID[:]}, fact{state: dedup.Buried, until: f.until}
	}
	m.ledger.Forget(req.Caller, &frame)
	synctest.Wait()
	if f.state == dedup.Done && req.Kind != protocol.KindKey {
		m.set(n, after, false)
	}
}

func (m *model) resolve(t *rapid.T) {
	n, req, f := m.pick(t)
	outcome, after := deduptest.Reply("checked"), fact{dedup.Done, "checked", m.uptime + modelRetention}
	if rapid.Bool().Draw(t, "release") {
		outcome, after = nil, fact{}
	}
	err := m.ledger.Resolve(t.Context(), req.Key, outcome)
	must(t, (err == nil) == (f.state == dedup.Interrupted))
	if err == nil {
		m.set(n, after, true)
	}
}

// pause lets some of the write-ahead log's pages be retired.
func (m *model) pause(t *rapid.T) {
	m.sleep(t, time.Duration(rapid.IntRange(2, 60).Draw(t, "centiseconds"))*10*time.Millisecond)
}

func (m *model) wait(t *rapid.T) {
	m.sleep(t, time.Duration(rapid.IntRange(1, 120).Draw(t, "seconds"))*time.Second+20*time.Millisecond)
}

// sleep lets records expire, none early, and ends with everything synced.
func (m *model) sleep(t *rapid.T, d time.Duration) {
	time.Sleep(d)
	m.uptime += d
	synctest.Wait()
	for n, f := range m.facts {
		if f.state != dedup.Absent && m.observe(t, n).state == dedup.Absent {
			expiring := f.state != dedup.Running && (f.state != dedup.Interrupted || modelRequest(n).Idempotent)
			must(t, expiring && f.until <= m.uptime)
			m.facts[n] = fact{}
		}
	}
	// A sweep's deletions are synced soon, but perhaps not yet.
	must(t, true, m.ledger.Resolve(t.Context(), m.interruptOne(t), nil))
	m.set(0, m.facts[0], true)
}

// interruptOne makes a record that is none of the model's.
func (m *model) interruptOne(t *rapid.T) dedup.Key {
	req := deduptest.NewRequest(protocol.KindCall)
	claim, _, err := m.ledger.Claim(t.Context(), req)
	must(t, true, err, m.ledger.Interrupt(t.Context(), claim))
	return req.Key
}

func (m *model) crash(t *rapid.T) {
	m.disk = m.disk.PowerLoss(vfs.CrashCloneCfg{
		UnsyncedDataPercent: rapid.IntRange(0, 100).Draw(t, "unsynced"), RNG: rand.New(rand.NewPCG(1, 2)),
	})
	id := m.ledger.ID()
	must(t, true, m.ledger.Close())
	time.Sleep(time.Hour)
	m.open(t)
	must(t, m.ledger.ID() == id)
	for _, facts := range m.history {
		for n, f := range facts {
			if f.state == dedup.Running {
				facts[n] = fact{state: dedup.Interrupted, until: f.until}
			}
		}
		if m.matches(t, facts) {
			m.facts = facts
			m.set(0, facts[0], true)
			return
		}
	}
	t.Fatalf("after a power loss the ledger is in none of the states %v", m.history)
}

func (m *model) observe(t *rapid.T, n int) fact {
	rec, err := m.ledger.Lookup(t.Context(), modelRequest(n).Key)
	if must(t, true, err); rec == nil {
		return fact{}
	}
	return fact{state: rec.State, body: string(rec.Outcome.Body)}
}

func (m *model) matches(t *rapid.T, facts map[int]fact) bool {
	for n := range modelKeys {
		if got := m.observe(t, n); got.state != facts[n].state || got.body != facts[n].body {
			return false
		}
	}
	return true
}

func (m *model) check(t *rapid.T) {
	must(t, m.matches(t, m.facts))
	count := map[dedup.State]int{}
	for n := range modelKeys {
		count[m.facts[n].state]++
	}
	stats := m.ledger.Stats()
	unfinished, err := m.ledger.Unfinished(t.Context())
	must(t, len(unfinished) == count[dedup.Running]+count[dedup.Interrupted], err)
	must(t, stats.Records == modelKeys-count[dedup.Absent] && stats.Interrupted == count[dedup.Interrupted])
	must(t, (stats.Bytes == 0) == (stats.Records == 0))
}
