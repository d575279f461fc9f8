package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// job is one request: what is planned for it, what its handler did, and what
// its caller was told.
type job struct {
	number   int
	from, to *machine
	op, key  string
	padding  int
	asks     []ask // several only with a key
	query    *ask

	// The handler declines that many times. Then it writes chunks, spread over
	// work, and replies or fails. trap is sprung on a machine as it first starts.
	declines, chunks int
	filler           int // lengthens every other chunk, so that it travels apart from the rest
	work             time.Duration
	fails            bool
	trap             *outage
	trapped          *machine
	resolution       node.Resolution

	id        node.ID
	lastAsked time.Time
	starts    []*start // the effect log
	declined  int
	reports   []report
	sends     []sent
	cancelled bool
	resolved  int
}

// The ways to ask.
const (
	byCall   = "call"
	byStream = "stream"
	bySend   = "send"
	// These two ask the peer after a key, and start nothing.
	byResult = "result"
	byCancel = "cancel"
)

type ask struct {
	by string
	at time.Duration
	// timeout is zero for a send's default, and cancel for never.
	timeout, cancel time.Duration
}

// start is one run of a handler that did something.
type start struct {
	at      time.Time
	left    time.Duration // until its deadline
	process *process
	output  []byte // so far
	replied bool
}

// report is what a caller was told. since is when the request was first made.
type report struct {
	by        string
	since, at time.Time
	disk      int // the receiver's, since then; -1 if it changed
	output    []byte
	err       *node.Error
}

// sent is a send that was acknowledged.
type sent struct {
	ask
	disk int // the sender's
}

func (j *job) String() string { return fmt.Sprintf("job %d", j.number) }

func (j *job) body() []byte {
	return append(fmt.Appendf(nil, "%d ", j.number), bytes.Repeat([]byte{'.'}, j.padding)...)
}

func (w *world) planJobs(r *rand.Rand) {
	for number := range 14 {
		j := &job{number: number, op: pick(r, []string{opPlain, opPlain, opPlain, opIdempotent, opNarrow})}
		j.from, j.to = w.pair(r)
		j.planHandler(r)
		j.planAsks(r)
		w.jobs = append(w.jobs, j)
		w.note("%v: %s to %s, %s, key %q, padding %d, declines %d, chunks %d, work %v, fails %v, %+v",
			j, j.from.name, j.to.name, j.op, j.key, j.padding, j.declines, j.chunks, j.work, j.fails, j.asks)
		for _, a := range j.asks {
			later(&w.clients, a.at, func() { w.ask(j, a) })
		}
		if j.query != nil {
			later(&w.clients, j.query.at, func() { w.query(j) })
		}
	}
}

func (j *job) planHandler(r *rand.Rand) {
	j.declines = pick(r, []int{0, 0, 0, 0, 0, 1, 2})
	j.chunks = pick(r, []int{0, 0, 4})
	j.work = pick(r, []time.Duration{0, upTo(r, 200*time.Millisecond), upTo(r, 3*time.Second)})
	if j.chunks > 0 && chance(r, 15) {
		j.filler = 17 << 10
	}
	j.fails = chance(r, 10)
	if chance(r, 5) {
		j.trap, j.trapped = new(randomOutage(r)), pick(r, []*machine{j.to, j.to, j.from})
	}
	j.resolution = pick(r, []node.Resolution{
		{}, {Decision: node.ResolveRetry}, {Decision: node.ResolveFailed}, {Decision: node.ResolveDone, Reply: []byte(byHand)},
	})
}

const byHand = "resolved by hand"

func (j *job) planAsks(r *rand.Rand) {
	count := 1
	if chance(r, 25) {
		j.key, count = fmt.Sprint("key ", j.number), 2
	}
	if chance(r, 10) {
		j.padding = 20 << 10 // travels on a stream of its own, which a CANCEL overtakes
	}
	for range count {
		a := ask{by: pick(r, []string{byCall, byStream, bySend}), at: upTo(r, storm)}
		a.timeout = upTo(r, pick(r, []time.Duration{2 * time.Second, 20 * time.Second, 20 * time.Second}))
		if a.by == bySend && chance(r, 60) {
			a.timeout = 0
		}
		if chance(r, 15) || j.padding > 0 && chance(r, 50) {
			a.cancel = upTo(r, pick(r, []time.Duration{10 * time.Millisecond, 2 * time.Second}))
		}
		j.asks = append(j.asks, a)
	}
	if j.key != "" && chance(r, 50) {
		j.query = &ask{by: pick(r, []string{byResult, byResult, byCancel}), at: j.asks[0].at + upTo(r, time.Second), timeout: 10 * time.Second}
	}
}

// handle is every operation's handler.
func (m *machine) handle(ctx context.Context, p *process, req *node.Request) ([]byte, error) {
	var number int
	if _, err := fmt.Sscan(string(req.Body), &number); err != nil || !bytes.Equal(req.Body, m.jobs[number].body()) || m.jobs[number].to != m {
		m.complain("wrong body", "%s got %.40q", m.name, req.Body)
		return nil, errors.New("wrong body")
	}
	j := m.jobs[number]
	s, run := m.logStart(ctx, j, p, req.ID)
	if s == nil {
		return nil, node.TryLater(100 * time.Millisecond)
	}
	m.note("%v starts on %s", j, m.name)
	for piece := 0; ; piece++ {
		select {
		case <-time.After(j.work / time.Duration(j.chunks+1)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		last := piece == j.chunks
		if last && j.fails {
			return nil, errors.New("as planned")
		}
		text := fmt.Appendf(nil, "[job %d, run %d, piece %d%*s]", j.number, run, piece, (1-piece%2)*j.filler, "")
		m.locked(func() { s.output, s.replied = append(s.output, text...), last })
		if last {
			return text, nil
		}
		if err := req.Send(text); err != nil {
			return nil, err
		}
	}
}

// logStart returns nil if the handler is to do nothing.
func (m *machine) logStart(ctx context.Context, j *job, p *process, id node.ID) (s *start, run int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.dead {
		return nil, 0
	}
	if j.id = id; j.declined < j.declines {
		j.declined++
		return nil, 0
	}
	deadline, _ := ctx.Deadline()
	s = &start{at: time.Now(), left: time.Until(deadline), process: p}
	j.starts = append(j.starts, s)
	if len(j.starts) == 1 && j.trap != nil && !m.stormed {
		later(&m.faults, 0, func() { j.trapped.suffer(*j.trap); j.trapped.operate(j.trap.down) })
	}
	return s, len(j.starts)
}
