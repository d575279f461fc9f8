package node

// list is a linked list whose items hold their own places in it, so that joining
// it allocates nothing. The zero list is empty.
type list[T any] struct{ first, last *place[T] }

// place is where an item is in a list. Its zero value is nowhere.
type place[T any] struct {
	prev, next *place[T]
	item       *T
}

func (l *list[T]) add(p *place[T], item *T) {
	if *p = (place[T]{prev: l.last, item: item}); l.last == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	l.last = p
}

// remove does nothing if p is nowhere.
func (l *list[T]) remove(p *place[T]) {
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
	*p = place[T]{}
}
