package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// Requests beyond these limits pass all the same, but are not kept track of.
const (
	maxPending = 1 << 14
	maxIDSize  = 256
)

const (
	methodCancelled = "notifications/cancelled"
	// methodListen is a request that stays open for as long as its client likes.
	methodListen = "subscriptions/listen"
)

// pending is the client's requests that the server has yet to answer.
type pending struct {
	mu  sync.Mutex
	ids map[jsonrpc.ID]bool
	// fewer is signalled when one goes.
	fewer chan struct{}
}

func newPending() *pending {
	return &pending{ids: map[jsonrpc.ID]bool{}, fewer: make(chan struct{}, 1)}
}

// fromClient reads whole lines. What is not JSON-RPC is for the server to refuse.
func (p *pending) fromClient(batch []byte) {
	for message := range decode(batch) {
		switch req, ok := message.(*jsonrpc.Request); {
		case !ok || req.Method == methodListen:
		case req.IsCall():
			p.add(req.ID)
		case req.Method == methodCancelled:
			p.remove(cancelledID(req.Params))
		}
	}
}

func (p *pending) fromServer(batch []byte) {
	for message := range decode(batch) {
		if res, ok := message.(*jsonrpc.Response); ok {
			p.remove(res.ID)
		}
	}
}

// decode yields the messages in whole lines, those inside a JSON-RPC batch included.
func decode(lines []byte) iter.Seq[jsonrpc.Message] {
	return func(yield func(jsonrpc.Message) bool) {
		for line := range bytes.Lines(lines) {
			for _, text := range messagesOf(line) {
				if message, err := jsonrpc.DecodeMessage(text); err == nil && !yield(message) {
					return
				}
			}
		}
	}
}

// cancelledID is the zero ID, which no request has, if params name none.
func cancelledID(params []byte) jsonrpc.ID {
	var cancelled struct{ RequestID any }
	decoder := json.NewDecoder(bytes.NewReader(params))
	decoder.UseNumber()
	_ = decoder.Decode(&cancelled)
	id, _ := jsonrpc.MakeID(cancelled.RequestID)
	return id
}

func (p *pending) add(id jsonrpc.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if text, _ := id.Raw().(string); len(p.ids) < maxPending && len(text) <= maxIDSize {
		p.ids[id] = true
	}
}

func (p *pending) remove(id jsonrpc.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.ids, id)
	signal(p.fewer)
}

func (p *pending) list() []jsonrpc.ID {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.ids))
}

func (p *pending) empty() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.ids) == 0
}

// waitUntilEmpty waits until no request is left, or ctx ends. Calls of it must not overlap.
func (p *pending) waitUntilEmpty(ctx context.Context) {
	for !p.empty() {
		select {
		case <-p.fewer:
		case <-ctx.Done():
			return
		}
	}
}
