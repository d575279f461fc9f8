package policy

import (
	"container/list"
	"sync"

	"github.com/wilco-p2p/wilco/protocol"
)

// MessageCost is what a peer's REQUEST, ATTACH or CANCEL counts for, apart from its
// header and body. That is about its goroutine, its bookkeeping and a short reply.
const MessageCost = 4 << 10

const (
	// small is the size up to which a reply never waits for room.
	small = protocol.MaxSmallBody
	// medium is the size up to which a hold has a larger share of the limit. It is over
	// what a caller may read before it must acknowledge, so that streams keep moving.
	medium = 1 << 20

	// maxOverdrafts is how many of an owner's growing replies may pass the limit
	// at once. With only one, a stream that paused would stop all the others.
	maxOverdrafts = 3
	// maxWaiting bounds an owner's requests that wait for room before they start.
	maxWaiting = 16384
)

// Kind says what the bytes of a Hold are.
type Kind uint8

// The kinds of Hold.
const (
	Request Kind = iota
	Reply
	// Expected is room set aside for a reply that has yet to be made or fetched.
	// Its size is a guess, so it makes only other Expected holds wait.
	Expected
)

// Quota bounds the bytes that a node holds for requests and replies, for each
// owner and for all of them together. An owner is a peer, or all local clients.
// Three rules prevent a deadlock among the holds that wait for room:
//
//   - A large request fits while requests hold at most half of a limit, and a medium
//     one five eighths, so there is always room for small ones. For replies the
//     shares are a quarter and three eighths, because the ledger makes several copies
//     of a reply while it writes it.
//   - Replies may use a quarter of a limit however much requests hold, because a
//     request's memory is freed only by replying to it.
//   - When nothing more fits, one hold of each kind may still pass the limit. This is
//     an overdraft: the hold grows as it needs, until it is back within the limit.
//     One more hold may overdraw at each greater depth in a chain of calls, because
//     the calls above it may be waiting for it.
type Quota struct {
	ownerLimit, nodeLimit int

	mu       sync.Mutex
	node     balance
	accounts map[string]*account   // by owner, while it holds or waits for anything
	blocked  map[*account]struct{} // the accounts that have a hold waiting
	spare    *account              // reused, so that calls made one at a time allocate none
	trimmer  trimmer
}

// balance is what one owner holds, or all of them.
type balance struct {
	bytes     [Expected + 1]int
	overdrawn map[*Hold]struct{}
}

// account is one owner's balance, and its holds that wait for room.
type account struct {
	balance
	owner   string
	queues  map[queueKey]*list.List // of *roomWaiter, oldest first; none is empty
	waiting int
}

// queueKey is what the waiters in one queue have in common. Holds that the rules
// treat differently wait in different queues, so that none blocks another that would fit.
type queueKey struct {
	kind          Kind
	op            string
	hops, eighths int
	growing       bool
}

// roomWaiter is a hold's place in a queue for room.
type roomWaiter struct {
	hold    *Hold
	more    func() int
	key     queueKey
	place   *list.Element // nil once it has left its queue
	granted chan struct{}
}

// NewQuota returns an empty quota. Close must follow.
func NewQuota(ownerLimit, nodeLimit int) *Quota {
	return &Quota{
		ownerLimit: ownerLimit, nodeLimit: nodeLimit,
		accounts: make(map[string]*account), blocked: make(map[*account]struct{}),
	}
}

// Usage is what a Quota holds at one moment.
type Usage struct {
	// Requests, Replies and Expected are the bytes of each Kind.
	Requests, Replies, Expected int
	// Waiting counts the holds that wait for room.
	Waiting int
}

// Usage is what all owners hold now.
func (q *Quota) Usage() Usage {
	q.mu.Lock()
	defer q.mu.Unlock()
	u := Usage{Requests: q.node.bytes[Request], Replies: q.node.bytes[Reply], Expected: q.node.bytes[Expected]}
	for a := range q.blocked {
		u.Waiting += a.waiting
	}
	return u
}

// held is the bytes that are in memory, which leaves out Expected ones.
func (b *balance) held() int { return b.bytes[Request] + b.bytes[Reply] }

// eighths is the share of a limit, in eighths, that holds of this size may fill.
func eighths(size int) int {
	switch {
	case size <= small:
		return 8
	case size <= medium:
		return 5
	}
	return 4
}

// fits reports whether h may have more bytes under limit.
func (b *balance) fits(h *Hold, more, limit int) bool {
	share := limit / 8 * eighths(h.size+more)
	if h.kind == Request {
		return b.bytes[Request]+more <= share && b.held()+more <= limit
	}
	share = min(share-limit/4, max(limit-b.bytes[Request], limit/4))
	if h.initialKind == Expected {
		share -= b.bytes[Expected]
	}
	return h.size+more <= small || b.bytes[Reply]+more <= share
}

// mayOverdraw reports whether h may pass the limit. Its rivals are the overdrawn
// holds of its kind that are at least as deep in their chains of calls.
func (b *balance) mayOverdraw(h *Hold) bool {
	rivals := 0
	for other := range b.overdrawn {
		if other.initialKind == h.initialKind && other.hops <= h.hops {
			rivals++
		}
	}
	return rivals == 0 || h.kind == Reply && h.size > 0 && rivals < maxOverdrafts
}

// The methods below need q.mu.

// open returns the owner's account. Unless something is then added to it,
// closeIfUnused must follow.
func (q *Quota) open(owner string) *account {
	a := q.accounts[owner]
	if a != nil {
		return a
	}
	a, q.spare = q.spare, nil
	if a == nil {
		a = new(account)
	}
	a.owner = owner
	q.accounts[owner] = a
	return a
}

func (q *Quota) closeIfUnused(a *account) {
	if a.held()+a.bytes[Expected]+a.waiting+len(a.overdrawn) == 0 {
		delete(q.accounts, a.owner)
		q.spare = a
	}
}

// add changes h by delta, whatever the limits.
func (q *Quota) add(a *account, h *Hold, delta int) {
	h.size += delta
	a.bytes[h.kind] += delta
	q.node.bytes[h.kind] += delta
	q.trimmer.note(q)
}

func (q *Quota) fits(a *account, h *Hold, more int) bool {
	return a.fits(h, more, q.ownerLimit) && q.node.fits(h, more, q.nodeLimit)
}

// take adds to h if the rules allow it.
func (q *Quota) take(a *account, h *Hold, more int) bool {
	switch {
	case h.released:
		return true
	case h.overdrawn:
	case q.fits(a, h, more):
	case a.mayOverdraw(h) && (q.node.held()+q.node.bytes[Expected]+more <= q.nodeLimit || q.node.mayOverdraw(h)):
		q.overdraw(a, h)
	default:
		return false
	}
	q.add(a, h, more)
	return true
}

func (q *Quota) overdraw(a *account, h *Hold) {
	h.overdrawn, h.sizeBeforeOverdraft = true, h.size
	for _, b := range []*balance{&a.balance, &q.node} {
		if b.overdrawn == nil {
			b.overdrawn = make(map[*Hold]struct{})
		}
		b.overdrawn[h] = struct{}{}
	}
}

// endOverdraft lets another hold overdraw in h's place.
func (q *Quota) endOverdraft(a *account, h *Hold) {
	h.overdrawn = false
	delete(a.overdrawn, h)
	delete(q.node.overdrawn, h)
}

func (q *Quota) enqueue(a *account, w *roomWaiter) {
	if a.queues == nil {
		a.queues = make(map[queueKey]*list.List)
	}
	if a.queues[w.key] == nil {
		a.queues[w.key] = list.New()
	}
	w.place = a.queues[w.key].PushBack(w)
	a.waiting++
	q.blocked[a] = struct{}{}
}

func (q *Quota) dequeue(a *account, w *roomWaiter) {
	queue := a.queues[w.key]
	queue.Remove(w.place)
	w.place = nil
	if queue.Len() == 0 {
		delete(a.queues, w.key)
	}
	a.waiting--
	if a.waiting == 0 {
		delete(q.blocked, a)
	}
}

// wake gives room to the waiters that now fit. Owners and their queues take turns,
// in no fixed order.
func (q *Quota) wake() {
	for granted := len(q.blocked) > 0; granted; {
		granted = false
		for a := range q.blocked {
			for _, queue := range a.queues {
				if w := queue.Front().Value.(*roomWaiter); q.take(a, w.hold, w.more()) {
					q.dequeue(a, w)
					close(w.granted)
					granted = true
				}
			}
			q.closeIfUnused(a)
		}
	}
}
