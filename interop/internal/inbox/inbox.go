// Package inbox is a queue from which readers pick the items that they wait for.
package inbox

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

const maxItems = 1 << 16

// Inbox holds items in their order of arrival. The zero Inbox is empty and open.
type Inbox[T any] struct {
	mu      sync.Mutex
	items   []T
	err     error
	changed chan struct{} // nil while nobody waits
}

// Put adds an item. An Inbox that overflows closes.
func (b *Inbox[T]) Put(item T) {
	b.change(func() {
		if len(b.items) < maxItems {
			b.items = append(b.items, item)
		} else if b.err == nil {
			b.err = fmt.Errorf("over %d items arrived that nobody wanted", maxItems)
		}
	})
}

// Close makes Take fail with err, where it would otherwise wait.
func (b *Inbox[T]) Close(err error) {
	b.change(func() {
		if b.err == nil {
			b.err = err
		}
	})
}

func (b *Inbox[T]) change(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// Take removes the first item that is wanted. It waits for one until ctx ends.
func (b *Inbox[T]) Take(ctx context.Context, wanted func(T) bool) (item T, err error) {
	for {
		b.mu.Lock()
		if i := slices.IndexFunc(b.items, wanted); i >= 0 {
			item = b.items[i]
			b.items = slices.Delete(b.items, i, i+1)
			b.mu.Unlock()
			return item, nil
		}
		if b.changed == nil {
			b.changed = make(chan struct{})
		}
		changed, err := b.changed, b.err
		b.mu.Unlock()
		if err != nil {
			return item, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return item, context.Cause(ctx)
		}
	}
}
