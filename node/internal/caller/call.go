package caller

import (
	"cmp"
	"context"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// ending is how one of the calls that were made for the application ended.
type ending struct {
	call  *Call
	reply []byte
	err   *core.Error
}

// perform makes the application's call, with any hedge and fallbacks.
func (c *Call) perform(ctx context.Context) ([]byte, *core.Error) {
	if c.Degraded != nil {
		*c.Degraded = core.Degraded{}
	}
	if c.Plan.hasFallbacks() {
		return c.tryWithFallbacks(ctx)
	}
	end := c.try(ctx)
	return end.reply, end.err
}

// try makes the call with any hedge, and sees to it that a degraded reply is known as one.
func (c *Call) try(ctx context.Context) ending {
	end := ending{call: c}
	if c.Plan != nil && c.hedgeable() {
		end = c.race(ctx)
	} else {
		end.reply, end.err = c.do(ctx)
	}
	if end.err == nil && len(end.call.result().Meta) > 0 {
		end.checkMark()
	}
	return end
}

// do makes this one call, and returns what is left of the reply once any chunks
// have been yielded.
func (c *Call) do(ctx context.Context) (reply []byte, err *core.Error) {
	c.caller.rt.Active.Add(1)
	defer c.caller.rt.Active.Add(-1)
	defer c.release()

	fault := c.Prepare(ctx)
	if fault == nil {
		var stop context.CancelCauseFunc
		ctx, stop = context.WithCancelCause(ctx)
		defer stop(nil)
		c.caller.calls.add(c, stop)
		defer func() { c.unregister(reply, err) }()
		if c.Stepped {
			fault = c.runStep(ctx)
		} else {
			fault = c.run(ctx)
		}
	}
	if fault != nil {
		c.step(&fsm.Event{Kind: fsm.Aborted, Fault: fault})
	}
	if c.machine.Outcome().Fault != nil {
		err = c.fail(ctx)
	}
	if err == nil {
		reply, err = c.validate(c.Reply())
	}
	if err != nil && c.parent != nil {
		c.parent.NoteFailure(*err)
	}
	c.Report(err)
	return reply, err
}

// Prepare checks the call, and completes its request from ctx.
func (c *Call) Prepare(ctx context.Context) *protocol.Fault {
	if c.Info != nil {
		c.Info.ID = c.Request.ID
	}
	if c.mistake == nil && c.group == nil {
		c.To, c.mistake = c.caller.Resolve(c.Peer)
	}
	if c.mistake == nil {
		c.mistake = cmp.Or(protocol.CheckOp(c.Request.Op), c.Meta.Check(), c.Plan.validate(c.caller.pools))
	}
	if c.mistake != nil {
		return protocol.Faultf(protocol.BadRequest, protocol.RanNo, "%v", c.mistake)
	}
	c.Request.Meta = c.Meta
	return c.inherit(ctx)
}

// run takes the call past its breakers and its pool, and then drives it to its
// outcome. It returns a fault only if the call could not begin.
func (c *Call) run(ctx context.Context) *protocol.Fault {
	if c.Deadline.IsZero() && c.Plan != nil && c.Plan.Timeout > 0 {
		c.Deadline = c.Start.Add(min(c.Plan.Timeout, protocol.MaxTimeout))
	}
	noDeadline := c.Deadline.IsZero()
	if noDeadline {
		c.Deadline = c.Start.Add(protocol.DefaultTimeout)
	}
	c.allot(c.Deadline)
	if c.group == nil { // A member's breakers are asked when it is picked.
		if fault := c.admit(c.Start); fault != nil {
			return fault
		}
	}
	if c.Plan != nil && c.Plan.Pool != "" {
		release, fault := c.occupy(ctx, c.caller.pools.Named(c.Plan.Pool))
		if fault != nil {
			return fault
		}
		defer release()
	}
	if !noDeadline || c.learnDeadline(ctx) {
		c.Pursue(ctx)
	}
	return nil
}

// learnDeadline waits for a link, whose HELLO has the operation's timeout (spec C10).
// It reports false if the call has ended instead.
func (c *Call) learnDeadline(ctx context.Context) bool {
	if c.Plan != nil { // which may have made the deadline shorter than a dial
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.Deadline)
		defer cancel()
	}
	a := c.drive(ctx, true)
	if a.Do == fsm.End {
		return false
	}
	if a.Timeout == protocol.DefaultTimeout && c.OpenEnded > 0 {
		a.Timeout = min(c.OpenEnded, protocol.MaxTimeout)
	}
	c.allot(c.Start.Add(a.Timeout))
	return true
}

// allot sets the call's deadline from the latest that it could be.
func (c *Call) allot(latest time.Time) {
	p := c.Plan
	c.Deadline = latest
	if p == nil {
		return
	}
	left := latest.Sub(c.Start)
	if p.Share > 0 {
		left = time.Duration(float64(left) * p.Share)
	}
	if p.Timeout > 0 {
		left = min(left, p.Timeout)
	}
	c.lastChance = c.Start.Add(left)
	left -= p.keepBack(left)
	if p.Pool != "" {
		left = min(left, c.caller.pools.Named(p.Pool).Timeout)
	}
	c.Deadline = c.Start.Add(left)
}

// fail returns the error of a call that has ended in a fault, once any CANCEL has had
// its moment. It is nil if the call turns out to have succeeded meanwhile.
func (c *Call) fail(ctx context.Context) *core.Error {
	outcome, cause := c.machine.Outcome(), context.Cause(ctx)
	f := outcome.Fault
	c.releasePermit(c.judge(f))
	abandoned := fsm.Event{Kind: fsm.Abandoned, KeepRunning: c.keepsRunning(cause), RunsAgain: runsAgain(cause), Listening: c.session != nil}
	if c.step(&abandoned).Do == fsm.StartCancel {
		c.Cancel(f.Message)
	}
	if outcome.Fault == nil && !c.reader.left {
		return nil
	}
	err := c.ErrorOf(f, outcome.Ran)
	err.Message += c.keyCaveat(f, outcome.Ran)
	err.Partial = c.reader.joined
	if f.Code != protocol.Cancelled && f.Code != protocol.Deadline || outcome.Result != nil {
		cause = c.mistake
	}
	return core.Wrap(err, cause)
}

// keyCaveat explains why a keyed call that started nothing cannot say "ran no".
func (c *Call) keyCaveat(f *protocol.Fault, ran protocol.Ran) string {
	switch {
	case c.Request.Kind != protocol.KindKey, c.result() != nil, ran == protocol.RanYes:
	case f == errStepUnknown, c.Stepped && f.Code == protocol.Conflict:
	case c.machine.Sent() == 0:
		return "; this call sent nothing, but an earlier one with its key may have run"
	case c.machine.Untouched() && ran == protocol.RanUnknown:
		return "; this call started nothing, but another with its key may have run since it was refused"
	}
	return ""
}

// validate puts a reply to the application's checks, and gives the breakers their verdict.
func (c *Call) validate(reply []byte) ([]byte, *core.Error) {
	var wrong error
	if c.decode != nil {
		wrong = c.decode(reply, c.Plan == nil) // Under a plan, another reply may be returned.
	}
	if wrong == nil && c.Plan != nil && c.Plan.Check != nil {
		wrong = c.Plan.Check(reply)
	}
	if wrong == nil {
		c.releasePermit(c.judge(nil))
		return reply, nil
	}
	f := protocol.Faultf(protocol.InvalidReply, protocol.RanYes, "%v", wrong)
	c.releasePermit(c.judge(f))
	err := c.ErrorOf(f, protocol.RanYes)
	err.Partial = reply
	return nil, core.Wrap(err, wrong)
}

// release gives back all that the call holds, even if the application has panicked.
func (c *Call) release() {
	c.releasePermit(policy.Nothing, policy.Nothing)
	c.unassign()
	c.Forget()
}
