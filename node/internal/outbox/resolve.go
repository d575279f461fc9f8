package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// Resolve records what a person has decided about a send that is over.
func (d *Dispatcher) Resolve(ctx context.Context, id protocol.ID, decision core.Decision) error {
	return d.withStore(ctx, false, func(store *Store) error {
		_, err := store.Update(ctx, id, func(e *Entry, now time.Time) error { return e.resolve(decision, now) })
		return err
	})
}

func (e *Entry) resolve(decision core.Decision, now time.Time) error {
	send := fmt.Sprintf("the send %v", e.ID)
	switch {
	case !e.Exists():
		return ErrNoSend
	case !e.Over():
		return core.Unsuitable("%s is still under way; wait for it, or cancel it", send)
	case decision == core.ResolveDismiss:
		e.Remove()
	case decision != core.ResolveRetry:
		return core.Unsuitable("only its receiver, %s, can close %s as %s; here it can be retried or dismissed", e.Peer, send, decision)
	case e.NeverRan() && e.Open:
		return core.Unsuitable("%s never ran, and its peer has promised that it never will; make a new send", send)
	case e.NeverRan(), e.Untraced():
		e.Restart(now)
	case e.Succeeded() || e.Fault.Ran == protocol.RanYes && e.Fault.Code != protocol.Interrupted && !e.Queued():
		return core.Unsuitable("%s has run; to run it again, make a new send", send)
	default:
		e.Queue()
	}
	return nil
}
