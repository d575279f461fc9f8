package simulation

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// job is one request: what is planned for it, what its handler did, and what
// its caller was told.
type job struct {
	number int
	// from is one machine, except that a step comes from wherever its parent runs.
	// to is one machine or the group's, and peer is the caller's name for it.
	from, to []*machine
	peer     string
	op, key  string
	padding  int
	hedge    time.Duration
	backlog  bool
	asks     []*ask // several with a key, and for a step one in each run of its parent
	query    *ask
	parent   *job // of a step

	// The handler declines that many times. Then it takes its steps, writes
	// chunks, spread over work, and replies or fails.
	declines, chunks int
	steps            []*job
	repeatsStep      bool // by mistake, as a loop would
	filler           int  // lengthens every other chunk, so that it travels apart from the rest
	work             time.Duration
	fails            bool
	trap             *trap
	resolution       node.Resolution

	id        node.ID
	starts    []*start // the effect log
	unlogged  int      // runs that began in the instant of a crash, too late to do anything
	declined  int
	reports   []*report
	sentFrom  []int // the sender's disk, for each send that was acknowledged
	cancelled bool
	resolved  int
}

// The ways to ask.
const (
	byCall   = "call"
	byStream = "stream"
	bySend   = "send"
	byStep   = "step"
	// These two ask the peer after a key, and start nothing.
	byResult = "result"
	byCancel = "cancel"
)

type ask struct {
	by string
	at time.Duration
	// timeout is zero for a send's default, and cancel for never.
	timeout, cancel time.Duration
	// began is zero until it is made, which waits for its machine to be up.
	began time.Time
}

// trap is an outage that a handler's start sets off, up to twice.
type trap struct {
	outage
	after    time.Duration
	ofCaller bool
}

// start is one run of a handler that did something.
type start struct {
	at      time.Time
	left    time.Duration // until its deadline
	process *process
	caller  string
	id      node.ID
	output  []byte // so far
	replied bool
}

// report is what a caller was told.
type report struct {
	by        string
	ask       *ask // nil for a later question about the request
	since, at time.Time
	process   *process
	output    []byte
	err       *node.Error
	// abandoned means, for a step, that its parent had been told to stop.
	abandoned bool
}

func (r *report) ran() node.Ran {
	if r.err == nil {
		return node.RanYes
	}
	return r.err.Ran
}

func (r *report) outcome() string {
	if r.err == nil {
		return "done"
	}
	return fmt.Sprintf("%s, ran %s", string(r.err.Code), r.err.Ran)
}

func (j *job) String() string { return fmt.Sprintf("job %d", j.number) }

// root is the job that the application asks for.
func (j *job) root() *job {
	if j.parent != nil {
		return j.parent
	}
	return j
}

func (j *job) body() []byte {
	return append(fmt.Appendf(nil, "%d ", j.number), bytes.Repeat([]byte{'.'}, j.padding)...)
}

func (w *world) addJob(from []*machine, to *machine, op string) *job {
	j := &job{number: len(w.jobs), from: from, to: []*machine{to}, peer: to.name, op: op}
	w.jobs = append(w.jobs, j)
	return j
}

func (w *world) planJobs(r *rand.Rand) {
	jobs := 14
	if w.has[withBacklog] || w.weather == longHaul {
		jobs = 7 // each takes longer
	}
	for range jobs {
		from, to := w.pair(r)
		j := w.addJob([]*machine{from}, to, pick(r, []string{opPlain, opPlain, opPlain, opIdempotent, opQueued}))
		if w.has[withGroup] && from.name == "a" && chance(r, 80) {
			j.to, j.peer, j.op = w.members(), group, pick(r, []string{j.op, j.op, opIdempotent})
			if w.has[withMixed] && chance(r, 70) {
				j.op = opMixed
			}
		}
		w.planHandler(r, j)
		w.planAsks(r, j)
		if w.has[withSteps] && chance(r, 30) {
			w.planSteps(r, j)
		}
	}
}

// pair is two machines. Most work and most faults fall between the first two,
// so that they meet.
func (w *world) pair(r *rand.Rand) (x, y *machine) {
	order := r.Perm(2)
	if w.oneWay || w.has[withGroup] {
		order = []int{0, 1}
	}
	if w.has[withThird] && chance(r, 30) {
		order = r.Perm(3)
	}
	return w.machines[order[0]], w.machines[order[1]]
}

const byHand = "resolved by hand"

func (w *world) planHandler(r *rand.Rand, j *job) {
	j.declines = pick(r, []int{0, 0, 0, 0, 0, 1, 2})
	j.chunks = pick(r, []int{0, 0, 4})
	j.work = pick(r, []time.Duration{0, upTo(r, 200*time.Millisecond), upTo(r, 3*time.Second)})
	if j.chunks > 0 && chance(r, 15) {
		j.filler = 17 << 10
	}
	j.fails = chance(r, 10)
	if chance(r, 5) || w.has[withCrashes] && chance(r, 25) {
		j.trap = &trap{outage: w.randomOutage(r), ofCaller: chance(r, 33)}
	}
	if j.op == opMixed && chance(r, 25) {
		// One member declines it, and the other dies under it for long enough to be given up.
		j.declines, j.chunks, j.work = 1, 0, time.Second
		j.trap = &trap{outage: outage{kind: powerLoss, down: 3 * time.Second}}
	}
	j.resolution = pick(r, []node.Resolution{
		{}, {Decision: node.ResolveRetry}, {Decision: node.ResolveFailed}, {Decision: node.ResolveDone, Reply: []byte(byHand)},
	})
}

func (w *world) planAsks(r *rand.Rand, j *job) {
	count, ways := 1, []string{byCall, byStream, bySend}
	if j.peer == group {
		ways = ways[:2] // a group takes no send
	}
	if chance(r, 25) {
		j.key, count = fmt.Sprint("key ", j.number), 2
	}
	if j.peer == group && w.has[withHedges] && chance(r, 70) {
		j.hedge = upTo(r, 300*time.Millisecond)
	}
	if chance(r, 10) {
		j.padding = 20 << 10 // travels on a stream of its own, which a CANCEL overtakes
	}
	for range count {
		a := &ask{by: pick(r, ways), at: upTo(r, storm)}
		// Some are too short for the work, and some so long that no fault excuses a failure.
		a.timeout = upTo(r, pick(r, []time.Duration{2 * time.Second, 20*time.Second + w.weather.allowance, time.Minute + 3*w.weather.allowance}))
		if a.by == bySend && chance(r, 60) {
			a.timeout = 0
		}
		if chance(r, 15) || j.padding > 0 && chance(r, 50) {
			a.cancel = upTo(r, pick(r, []time.Duration{10 * time.Millisecond, 2 * time.Second}))
		}
		j.asks = append(j.asks, a)
	}
	if j.key != "" && chance(r, 50) && j.chunks == 0 {
		j.query = &ask{by: pick(r, []string{byResult, byResult, byCancel}), at: j.asks[0].at + upTo(r, time.Second), timeout: 10 * time.Second}
	}
}

// planSteps makes j's handler call d. A step's trap falls on its parent's
// machine, while the step runs or soon after it has ended.
func (w *world) planSteps(r *rand.Rand, j *job) {
	if chance(r, 70) {
		j.op = opIdempotent // so that it is run again
	}
	j.repeatsStep = chance(r, 20)
	for range 1 + r.IntN(2) {
		step := w.addJob(j.to, w.machines[len(w.machines)-1], pick(r, []string{opPlain, opPlain, opPlain, opIdempotent}))
		step.parent, step.work, step.fails = j, upTo(r, 300*time.Millisecond), chance(r, 5)
		if chance(r, 20) {
			step.trap = &trap{outage: w.randomOutage(r), after: upTo(r, 2*step.work), ofCaller: true}
		}
		j.steps = append(j.steps, step)
	}
}
