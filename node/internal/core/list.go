package core

// List is a linked list whose items hold their own elements in it, so that joining
// it allocates nothing. The zero List is empty.
type List[T any] struct{ first, last *Element[T] }

// Element is where an item is in a list. Its zero value is nowhere.
type Element[T any] struct {
	prev, next *Element[T]
	item       *T
}

// First is the oldest item, or nil.
func (l *List[T]) First() *T {
	if l.first == nil {
		return nil
	}
	return l.first.item
}

// All yields the items, oldest first.
func (l *List[T]) All(yield func(*T) bool) {
	for p := l.first; p != nil && yield(p.item); {
		p = p.next
	}
}

// Add puts item, whose element is p, at the end.
func (l *List[T]) Add(p *Element[T], item *T) {
	*p = Element[T]{prev: l.last, item: item}
	if l.last == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	l.last = p
}

// Remove does nothing if p is nowhere.
func (l *List[T]) Remove(p *Element[T]) {
	if p.item == nil {
		return
	}
	if p.prev == nil {
		l.first = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		l.last = p.prev
	} else {
		p.next.prev = p.prev
	}
	*p = Element[T]{}
}
