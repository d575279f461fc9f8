package postgres

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
)

// A run's result is offered to a database that is down this often.
const retryInterval = 100 * time.Millisecond

// outage is an error of the database's, as opposed to a decision of the ledger's.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

func (s *store) Update(ctx context.Context, change *dedup.Change, step *dedup.Step) (err error) {
	c := *change // a batch may hold it for longer than this call
	if c.EndsRun() {
		*step, err = s.endRun(ctx, &c)
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	*step, err = s.apply(ctx, &c, &dedup.Record{Key: c.Key})
	s.forecastRoom(ctx, c.Caller, err)
	return err
}

// endRun ends a run, and keeps trying while the database is down. If it gives
// up, an audit finds the record without a run and interrupts it.
func (s *store) endRun(ctx context.Context, c *dedup.Change) (step dedup.Step, err error) {
	guess, tried := s.runs.ending(c), false
	defer func() { s.ended(c, err) }()
	err = s.persist(ctx, func() error {
		if s.isolated() && s.interrupts(c, guess) {
			return dedup.ErrLost // so that its callers can ask a replica that has the database
		}
		step, err = s.apply(ctx, c, guess)
		if tried && errors.Is(err, dedup.ErrLost) && s.isOwnDoing(c, guess, &step.Before) {
			return nil
		}
		tried = true
		return err
	})
	return step, err
}

// interrupts reports whether c does to running just what an audit would.
func (s *store) interrupts(c *dedup.Change, running *dedup.Record) bool {
	step, err := s.decide(c, running)
	return err == nil && step.After.State == dedup.Interrupted
}

// ended forgets the run that c ended, or failed to end.
func (s *store) ended(c *dedup.Change, err error) {
	s.runs.remove(c.Fence())
	if err != nil {
		s.suspect.Store(true)
	}
}

// isOwnDoing reports whether found is what c made of running, in an attempt
// whose answer was lost. Nobody else makes a record Done under a claim's fence.
func (s *store) isOwnDoing(c *dedup.Change, running, found *dedup.Record) bool {
	step, err := s.decide(c, running)
	if err != nil || step.After.State != dedup.Done {
		return err == nil // it only wanted the claim gone
	}
	return found.Fence == c.Fence() && (found.State == dedup.Done || found.State == dedup.Buried)
}

// persist repeats try for as long as it meets an outage and ctx lives.
func (s *store) persist(ctx context.Context, try func() error) error {
	for {
		err := try()
		if _, down := errors.AsType[outage](err); !down {
			return err
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-s.life.Done():
			return err
		}
	}
}

func (s *store) decide(c *dedup.Change, before *dedup.Record) (step dedup.Step, err error) {
	v := s.view.Load()
	err = c.Apply(&step, before, v.now(), &v.usage)
	return step, err
}

// apply first takes guess for the record, which spares a new claim or a result
// the read. Only a swap can confirm a guess; anything else is read first.
func (s *store) apply(ctx context.Context, c *dedup.Change, guess *dedup.Record) (dedup.Step, error) {
	for before := guess; ; {
		step, err := s.decide(c, before)
		if err == nil && step.Write {
			if made, err := s.write(ctx, c, &step); made || err != nil {
				return step, err
			}
		} else if before != guess {
			return step, err
		}
		if before, err = s.fetch(ctx, c.Key); err != nil {
			return dedup.Step{}, err
		}
	}
}

func (s *store) write(ctx context.Context, c *dedup.Change, step *dedup.Step) (made bool, err error) {
	if !step.Claims() {
		return s.swap(ctx, step.Before, step.After)
	}
	// The run is listed before its record can exist, or an audit might take
	// the record for a stray.
	s.runs.add(step.After, c.Run)
	made, err = s.swap(ctx, step.Before, step.After)
	_, neverSent := errors.AsType[unsent](err)
	switch {
	case made:
		s.runs.confirm(c.Fence())
	case err != nil && !neverSent:
		s.runs.doubt(c.Fence(), step.Before)
	default:
		s.runs.remove(c.Fence())
	}
	return made, err
}

func (s *store) swap(ctx context.Context, before, after dedup.Record) (made bool, err error) {
	w, err := newSwap(&before, &after)
	if err != nil {
		return false, err
	}
	if err = s.swaps.do(ctx, w); err == nil && w.noLease {
		err = errNoLease
	}
	if err != nil {
		return false, outage{s.explain(err)}
	}
	return w.made, nil
}

// fetch reads a record. If that is a claim which this replica reported as
// failed, it takes the claim back first.
func (s *store) fetch(ctx context.Context, key dedup.Key) (*dedup.Record, error) {
	for {
		r := &read{key: key}
		if err := s.reads.do(ctx, r); err != nil {
			return nil, outage{s.explain(err)}
		}
		if r.err != nil {
			return nil, s.explain(r.err)
		}
		replaced := s.runs.doubted(r.record)
		if replaced == nil {
			return r.record, nil
		}
		if _, err := s.swap(ctx, *r.record, *replaced); err != nil {
			return nil, err
		}
	}
}

func (s *store) Tidy(ctx context.Context, changes iter.Seq[dedup.Change]) error {
	var batch []dedup.Change
	for c := range changes {
		if batch = append(batch, c); len(batch) == maxBatch {
			if err := s.tidy(ctx, batch); err != nil {
				return s.explain(err)
			}
			batch = batch[:0]
		}
	}
	return s.explain(s.tidy(ctx, batch))
}

// tidy gives each change one chance: a record that changes meanwhile is left alone.
func (s *store) tidy(ctx context.Context, changes []dedup.Change) error {
	reads := make([]*read, len(changes))
	for i := range changes {
		reads[i] = &read{key: changes[i].Key}
	}
	for len(reads) > 0 {
		n, err := s.readSome(ctx, reads, false)
		var swaps []*swap
		for i := 0; i < n && err == nil; i++ {
			if err = reads[i].err; err == nil {
				swaps, err = s.appendSwap(swaps, &changes[i], reads[i].record)
			}
		}
		if len(swaps) > 0 {
			err = cmp.Or(s.swapBatch(ctx, swaps), err)
		}
		if err != nil {
			return err
		}
		clear(reads[:n])
		reads, changes = reads[n:], changes[n:]
	}
	return nil
}

// appendSwap adds what c makes of before, if anything.
func (s *store) appendSwap(swaps []*swap, c *dedup.Change, before *dedup.Record) ([]*swap, error) {
	step, err := s.decide(c, before)
	if err != nil || !step.Write {
		return swaps, err
	}
	w, err := newSwap(&step.Before, &step.After)
	if err != nil {
		return swaps, err
	}
	return append(swaps, w), nil
}
