package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// schedule starts the application on the calling side. A step has none.
func (w *world) schedule(j *job) {
	if j.parent != nil {
		w.note("%v: a step of %v, %s, work %v, fails %v", j, j.parent, j.op, j.work, j.fails)
		return
	}
	if !j.backlog {
		w.note("%v: %s to %s, %s, key %q, hedge %v, padding %d, declines %d, chunks %d, work %v, fails %v",
			j, j.from[0].name, j.peer, j.op, j.key, j.hedge, j.padding, j.declines, j.chunks, j.work, j.fails)
	}
	for _, a := range j.asks {
		later(&w.clients, a.at, func() { w.ask(j, a) })
	}
	if j.query != nil {
		later(&w.clients, j.query.at, func() { w.query(j) })
	}
}

func (w *world) ask(j *job, a *ask) {
	p := j.from[0].up()
	var opts []node.CallOption
	if j.key != "" {
		opts = append(opts, node.Key(j.key))
	}
	if j.hedge > 0 {
		opts = append(opts, node.Hedge(j.hedge))
	}
	r := report{by: a.by, ask: a, since: time.Now()}
	w.locked(func() { a.began, j.cancelled = r.since, j.cancelled || a.cancel > 0 })
	w.note("%v is asked by %s, timeout %v, cancel %v", j, a.by, a.timeout, a.cancel)
	if a.by == bySend {
		w.send(p, j, r, append(opts, node.SendTimeout(a.timeout)))
		return
	}

	ctx, cancel := context.WithTimeout(context.Background(), a.timeout)
	defer cancel()
	if a.cancel > 0 {
		defer time.AfterFunc(a.cancel, cancel).Stop()
	}
	output, err := call(ctx, p, j, a.by, opts)
	r.output, r.err = output, w.asError(j, err)
	if took := time.Since(r.since); took > a.timeout {
		w.complain("past its deadline", "%v took %v of %v", j, took, a.timeout)
	}
	w.tell(p, j, r)
}

func (w *world) asError(j *job, err error) *node.Error {
	e, ok := errors.AsType[*node.Error](err)
	if err != nil && !ok {
		w.t.Errorf("%v: the error is a %T: %v", j, err, err)
	}
	return e
}

func (w *world) query(j *job) {
	p, a := j.from[0].up(), j.query
	ask, r := p.Result, report{by: a.by, since: time.Now()}
	if a.by == byCancel {
		ask = p.Cancel
		w.locked(func() { j.cancelled = true })
	}
	ctx, cancel := context.WithTimeout(context.Background(), a.timeout)
	defer cancel()
	w.note("%v is asked after, by %s", j, a.by)
	if s, err := ask(ctx, node.Query{Peer: j.peer, Op: j.op, Key: j.key, Wait: j.number%2 == 0}); err == nil && s.Over() {
		r.output, r.err = s.Reply, s.Err
		w.tell(p, j, r)
	}
}

// call returns as much of the reply as there was.
func call(ctx context.Context, p *process, j *job, by string, opts []node.CallOption) (output []byte, err error) {
	if by == byCall {
		output, err = p.Call(ctx, j.peer, j.op, j.body(), opts...)
		if e, ok := errors.AsType[*node.Error](err); ok {
			output = e.Partial
		}
		return output, err
	}
	for chunk, err := range p.Stream(ctx, j.peer, j.op, j.body(), opts...) {
		if err != nil {
			return output, err
		}
		output = append(output, chunk...)
	}
	return output, nil
}

// tell logs a report, if the process lived to act on it.
func (w *world) tell(p *process, j *job, r report) (heard bool) {
	r.at, r.process = time.Now(), p
	w.locked(func() {
		heard = !p.dead()
		if heard {
			j.reports = append(j.reports, &r)
		}
	})
	if heard {
		w.note("%v, by %s on %s: %.100q, %v", j, r.by, p.machine.name, r.output, r.err)
	}
	return heard
}

func (w *world) send(p *process, j *job, r report, opts []node.CallOption) {
	id, err := p.Send(context.Background(), j.peer, j.op, j.body(), opts...)
	acknowledged := false
	w.locked(func() {
		if acknowledged = err == nil && !p.dead(); acknowledged {
			j.id, j.sentFrom = id, append(j.sentFrom, p.disk)
		}
	})
	if !acknowledged {
		return
	}
	if r.ask.cancel > 0 {
		later(&w.clients, r.ask.cancel, func() {
			_, err := j.from[0].up().Cancel(context.Background(), node.Query{ID: id})
			w.note("%v is cancelled: %v", j, err)
		})
	}
	w.collect(j, id, p.disk, r)
}

// collect waits for a send's result, in one process after another, while its disk lasts.
func (w *world) collect(j *job, id node.ID, disk int, r report) {
	ctx, cancel := context.WithTimeout(context.Background(), storm+calm)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		p := j.from[0].up()
		if p.disk != disk {
			return
		}
		s, err := p.Result(ctx, node.Query{ID: id, Wait: true})
		r.output, r.err = s.Reply, s.Err
		if errors.Is(err, node.ErrNotFound) || err == nil && w.tell(p, j, r) {
			return // checkSend judges one that is missing
		}
	}
}
