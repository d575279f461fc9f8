package policy

import (
	"bytes"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// The bounds of Replies.
const (
	MaxReplies    = 4096
	MaxReplyBytes = 64 << 20
)

// Replies keeps the last good reply to each request, by the request's hash, and
// drops the least recently used. Its zero value is empty.
type Replies struct {
	mu    sync.Mutex
	kept  *simplelru.LRU[[32]byte, reply]
	bytes int
}

type reply struct {
	body []byte
	at   time.Time
}

// Put keeps a copy of body.
func (r *Replies) Put(request [32]byte, body []byte, now time.Time) {
	body = bytes.Clone(body)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kept == nil {
		// It fails only for a size below 1.
		r.kept, _ = simplelru.NewLRU(MaxReplies, func(_ [32]byte, old reply) { r.bytes -= len(old.body) })
	}
	r.kept.Remove(request)
	if len(body) > MaxReplyBytes {
		return
	}
	r.kept.Add(request, reply{body, now})
	r.bytes += len(body)
	for r.bytes > MaxReplyBytes {
		r.kept.RemoveOldest()
	}
}

// Get returns a copy of the reply, and its age.
func (r *Replies) Get(request [32]byte, now time.Time) (body []byte, age time.Duration, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kept == nil {
		return nil, 0, false
	}
	found, ok := r.kept.Get(request)
	return bytes.Clone(found.body), now.Sub(found.at), ok
}
