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
	// Small is the size up to which a reply never waits for room.
	Small = protocol.MaxSmallBody
	// medium is a little over what a caller may read before it must acknowledge.
	medium = 1 << 20

	// maxOverdrafts is how many of an owner's growing replies may pass the limit
	// at once, so that one which pauses does not stop the rest.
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
	// It is a guess, so it holds back only others of its kind.
	Expected
)

// Quota bounds the bytes that a node holds for requests and replies, for each
// owner and for all of them together. Three rules keep those who wait for room
// from waiting for each other:
//
//   - Large requests share half of a limit, and medium ones five eighths, so there
//     is always room for small ones. Replies get a quarter of the limit less,
//     because the ledger makes several copies of one while it is written.
//   - Replies have a quarter of a limit however much requests hold, because it is
//     by replying that a node gets rid of requests.
//   - When nothing more fits, one hold of each kind may still overdraw, and grow as
//     it needs until it has paid that back. So may one at each greater depth in a
//     chain of calls, because those above may be waiting for it.
type Quota struct {
	ownerLimit, nodeLimit int

	mu       sync.Mutex
	node     balance
	accounts map[string]*account   // those that hold or wait for anything
	short    map[*account]struct{} // those that wait
	spare    *account              // spares a run of single calls an allocation each
	trimmer  trimmer
}

// balance is what one owner holds, or all of them.
type balance struct {
	bytes     [Expected + 1]int
	overdrawn map[*Hold]struct{}
}

type account struct {
	balance
	owner   string
	queues  map[class]*list.List // of *claim, oldest first; none is empty
	waiting int
}

// class is what the claims in one queue have in common. No claim waits behind
// one of another class.
type class struct {
	kind          Kind
	op            string
	hops, eighths int
	growing       bool
}

// claim is a wait for a hold to grow.
type claim struct {
	hold    *Hold
	more    func() int
	class   class
	place   *list.Element // nil once it has left its queue
	granted chan struct{}
}

// NewQuota returns a quota of which nothing is held. Close must follow.
func NewQuota(ownerLimit, nodeLimit int) *Quota {
	return &Quota{
		ownerLimit: ownerLimit, nodeLimit: nodeLimit,
		accounts: make(map[string]*account), short: make(map[*account]struct{}),
	}
}

// Usage is a reading of a Quota.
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
	for a := range q.short {
		u.Waiting += a.waiting
	}
	return u
}

// held leaves out what is only expected.
func (b *balance) held() int { return b.bytes[Request] + b.bytes[Reply] }

// eighths is how much of a limit is open to holds of this size.
func eighths(size int) int {
	switch {
	case size <= Small:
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
	if h.began == Expected {
		share -= b.bytes[Expected]
	}
	return h.size+more <= Small || b.bytes[Reply]+more <= share
}

// mayOverdraw reports whether h may pass the limit.
func (b *balance) mayOverdraw(h *Hold) bool {
	rivals := 0
	for other := range b.overdrawn {
		if other.began == h.began && other.hops <= h.hops {
			rivals++
		}
	}
	return rivals == 0 || h.kind == Reply && h.size > 0 && rivals < maxOverdrafts
}

// The methods below need q.mu.

// open returns the owner's account. Unless something is then added to it, tidy must follow.
func (q *Quota) open(owner string) *account {
	a := q.accounts[owner]
	if a != nil {
		return a
	}
	if a, q.spare = q.spare, nil; a == nil {
		a = new(account)
	}
	a.owner = owner
	q.accounts[owner] = a
	return a
}

// tidy closes an account that is not in use.
func (q *Quota) tidy(a *account) {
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
	h.overdrawn, h.before = true, h.size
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

func (q *Quota) enqueue(a *account, c *claim) {
	if a.queues == nil {
		a.queues = make(map[class]*list.List)
	}
	if a.queues[c.class] == nil {
		a.queues[c.class] = list.New()
	}
	c.place = a.queues[c.class].PushBack(c)
	a.waiting++
	q.short[a] = struct{}{}
}

func (q *Quota) dequeue(a *account, c *claim) {
	queue := a.queues[c.class]
	queue.Remove(c.place)
	c.place = nil
	if queue.Len() == 0 {
		delete(a.queues, c.class)
	}
	a.waiting--
	if a.waiting == 0 {
		delete(q.short, a)
	}
}

// wake grants what now fits. Owners and their queues take turns, in no fixed order.
func (q *Quota) wake() {
	for granted := len(q.short) > 0; granted; {
		granted = false
		for a := range q.short {
			for _, queue := range a.queues {
				if c := queue.Front().Value.(*claim); q.take(a, c.hold, c.more()) {
					q.dequeue(a, c)
					close(c.granted)
					granted = true
				}
			}
			q.tidy(a)
		}
	}
}
