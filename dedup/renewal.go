package dedup

// RenewingStore is a store whose ID may change while it is open, because its
// database was restored or failed over. ID and Former change before any Update
// sees the database as it is after that.
type RenewingStore interface {
	Store
	// OnRenewal sets the function that is called after each change of ID.
	OnRenewal(f func())
}

// OnRenewal has f called, on another goroutine, whenever the ledger has taken a
// new ID while open. It replaces any earlier function, and f must not block.
// Only a ledger in PostgreSQL does so; others are renewed as they open.
func (l *Ledger) OnRenewal(f func()) {
	if store, ok := l.store.(RenewingStore); ok {
		store.OnRenewal(f)
	}
}
