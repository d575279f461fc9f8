package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// ask is the application on the calling side.
func (w *world) ask(j *job, a ask) {
	p := j.from.up()
	var opts []node.CallOption
	if j.key != "" {
		opts = append(opts, node.Key(j.key))
	}
	r := report{by: a.by, since: time.Now()}
	w.locked(func() { r.disk, j.lastAsked, j.cancelled = j.to.disk, r.since, j.cancelled || a.cancel > 0 })
	w.note("%v is asked by %s", j, a.by)
	if a.by == bySend {
		w.send(p, j, a, r, append(opts, node.SendTimeout(a.timeout)))
		return
	}

	ctx, cancel := context.WithTimeout(context.Background(), a.timeout)
	defer cancel()
	if a.cancel > 0 {
		defer time.AfterFunc(a.cancel, cancel).Stop()
	}
	var err error
	if r.output, err = call(ctx, p, j, a.by, opts); err != nil && !errors.As(err, &r.err) {
		w.t.Errorf("%v: the error is a %T: %v", j, err, err)
	}
	if took := time.Since(r.since); took > a.timeout {
		w.complain("past its deadline", "%v took %v of %v", j, took, a.timeout)
	}
	w.tell(p, j, r)
}

func (w *world) query(j *job) {
	p, a := j.from.up(), j.query
	ask, r := p.Result, report{by: a.by, since: w.began}
	if a.by == byCancel {
		ask = p.Cancel
		w.locked(func() { j.cancelled = true })
	}
	ctx, cancel := context.WithTimeout(context.Background(), a.timeout)
	defer cancel()
	if s, err := ask(ctx, node.Query{Peer: j.to.name, Op: j.op, Key: j.key, Wait: j.number%2 == 0}); err == nil && s.Over() {
		r.output, r.err = s.Reply, s.Err
		w.tell(p, j, r)
	}
}

// call returns as much of the reply as there was.
func call(ctx context.Context, p *process, j *job, by string, opts []node.CallOption) (output []byte, err error) {
	if by == byCall {
		output, err = p.Call(ctx, j.to.name, j.op, j.body(), opts...)
		if e, ok := errors.AsType[*node.Error](err); ok {
			output = e.Partial
		}
		return output, err
	}
	for chunk, err := range p.Stream(ctx, j.to.name, j.op, j.body(), opts...) {
		if err != nil {
			return output, err
		}
		output = append(output, chunk...)
	}
	return output, nil
}

// tell logs a report, if the process lived to act on it.
func (w *world) tell(p *process, j *job, r report) (heard bool) {
	w.locked(func() {
		if r.at = time.Now(); r.disk != j.to.disk {
			r.disk = -1
		}
		if heard = !p.dead; heard {
			j.reports = append(j.reports, r)
		}
	})
	if heard {
		w.note("%v, by %s: %.200q, %v", j, r.by, r.output, r.err)
	}
	return heard
}

func (w *world) send(p *process, j *job, a ask, r report, opts []node.CallOption) {
	id, err := p.Send(context.Background(), j.to.name, j.op, j.body(), opts...)
	acknowledged := false
	w.locked(func() {
		if acknowledged = err == nil && !p.dead; acknowledged {
			j.id, j.sends = id, append(j.sends, sent{a, p.disk})
		}
	})
	if !acknowledged {
		return
	}
	if a.cancel > 0 {
		later(&w.clients, a.cancel, func() {
			_, err := j.from.up().Cancel(context.Background(), node.Query{ID: id})
			w.note("%v is cancelled: %v", j, err)
		})
	}
	if j.key != "" {
		r.since = w.began // the outbox may answer from the job's other send
	}
	w.collect(j, id, r)
}

// collect waits for a send's result, in one process after another.
func (w *world) collect(j *job, id node.ID, r report) {
	ctx, cancel := context.WithTimeout(context.Background(), storm+calm)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		p := j.from.up()
		s, err := p.Result(ctx, node.Query{ID: id, Wait: true})
		r.output, r.err = s.Reply, s.Err
		if errors.Is(err, node.ErrNotFound) || err == nil && w.tell(p, j, r) {
			return // checkSend judges one that is missing
		}
	}
}
