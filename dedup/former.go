package dedup

import (
	"slices"

	"github.com/wilco-p2p/wilco/protocol"
)

// MaxFormer is how many of its former IDs a ledger remembers.
const MaxFormer = 16

// RenewableStore is a store that can get a new ID and keep its records.
type RenewableStore interface {
	Store
	// Former lists up to [MaxFormer] IDs that the store had before, newest
	// first. It does no I/O, and nobody may change the list.
	Former() []protocol.ID
}

// Former lists the IDs that the ledger had before it was renewed, newest first.
// It may have lost any record that was made under one of them, so for a request
// that names one, a record is an answer but the lack of one proves nothing.
// The caller must not change the list.
func (l *Ledger) Former() []protocol.ID {
	if s, ok := l.store.(RenewableStore); ok {
		return s.Former()
	}
	return nil
}

// Retire returns a store's former IDs once id has become one of them.
func Retire(id protocol.ID, former []protocol.ID) []protocol.ID {
	return slices.Concat([]protocol.ID{id}, former[:min(len(former), MaxFormer-1)])
}
