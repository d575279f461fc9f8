package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// handle is every operation's handler.
func (p *process) handle(ctx context.Context, req *node.Request) ([]byte, error) {
	m := p.machine
	var number int
	if _, err := fmt.Sscan(string(req.Body), &number); err != nil || !bytes.Equal(req.Body, m.jobs[number].body()) || !slices.Contains(m.jobs[number].to, m) {
		m.complain("wrong body", "%s got %.40q", m.name, req.Body)
		return nil, errors.New("wrong body")
	}
	j := m.jobs[number]
	s, run := p.logStart(ctx, j, req)
	if s == nil {
		return nil, node.TryLater(100 * time.Millisecond)
	}
	m.note("%v starts on %s, with %v left", j, m.name, s.left)
	if err := p.takeSteps(ctx, j); err != nil {
		return nil, err
	}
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
func (p *process) logStart(ctx context.Context, j *job, req *node.Request) (s *start, run int) {
	m := p.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.dead() {
		if p.died.Equal(time.Now()) {
			j.unlogged++
		}
		return nil, 0
	}
	j.id = req.ID
	if j.declined < j.declines {
		j.declined++
		return nil, 0
	}
	deadline, _ := ctx.Deadline()
	s = &start{at: time.Now(), left: time.Until(deadline), process: p, caller: req.Caller, id: req.ID}
	j.starts = append(j.starts, s)
	if len(j.starts) <= 2 && j.trap != nil && !m.stormed {
		victim := m
		if j.trap.ofCaller {
			victim = m.machines[slices.IndexFunc(m.machines, func(m *machine) bool { return m.host.ID() == req.Caller })]
		}
		later(&m.saboteurs, j.trap.after, func() { victim.suffer(j.trap.outage); victim.operate(j.trap.down) })
	}
	return s, len(j.starts)
}

// takeSteps stops at the first of j's steps that fails.
func (p *process) takeSteps(ctx context.Context, j *job) error {
	w := p.machine.world
	take := func(step *job) ([]byte, error) {
		return p.Call(ctx, step.peer, step.op, step.body(), node.Step(step.String()))
	}
	for _, step := range j.steps {
		deadline, _ := ctx.Deadline()
		a := &ask{by: byStep, began: time.Now(), timeout: max(time.Until(deadline)*4/5, 1)} // its parent keeps a fifth
		w.locked(func() { step.asks = append(step.asks, a) })
		output, err := take(step)
		w.tell(p, step, report{by: byStep, ask: a, since: a.began, output: output, err: w.asError(step, err), abandoned: ctx.Err() != nil})
		if err != nil {
			return err
		}
	}
	if j.repeatsStep {
		if _, err := take(j.steps[0]); err == nil {
			w.complain("repeated step", "%v took a step twice under one name, and was told that both succeeded", j)
		}
	}
	return nil
}
