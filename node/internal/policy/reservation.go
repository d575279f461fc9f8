package policy

import "context"

// Reservation is what a node holds for one request of a local client.
type Reservation struct{ Request, Reply Hold }

type reservationKey struct{}

// Context makes the replies to calls that are made with it count against r.Reply.
func (r *Reservation) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, reservationKey{}, r)
}

// ReservationOf is the reservation that made ctx, or nil.
func ReservationOf(ctx context.Context) *Reservation {
	r, _ := ctx.Value(reservationKey{}).(*Reservation)
	return r
}

// Reserve returns an empty reservation. All local clients together count as one
// owner, whose name no peer can have.
func (q *Quota) Reserve(hops int) *Reservation {
	const local = ""
	return &Reservation{q.Hold(local, Request, hops), q.Hold(local, Reply, hops)}
}

// Size is what the reservation has now.
func (r *Reservation) Size() int {
	r.Request.quota.mu.Lock()
	defer r.Request.quota.mu.Unlock()
	return r.Request.size + r.Reply.size
}

// Wanted reports whether anyone waits for room that the reservation has.
func (r *Reservation) Wanted() bool { return r.Request.Wanted() || r.Reply.Wanted() }

// Release gives back everything.
func (r *Reservation) Release() {
	r.Request.Release()
	r.Reply.Release()
}
