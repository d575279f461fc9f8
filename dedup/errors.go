package dedup

import "errors"

var (
	// ErrFull means that there is no record of the request and no room for one:
	// a quota is used up, or the disk is.
	ErrFull = errors.New("the ledger is full")
	// ErrLost means that a claim no longer holds: the record was decided
	// without it, and Lookup says how.
	ErrLost = errors.New("the claim on the request is lost")
	// ErrNotInterrupted is Resolve's answer for any other record, or for none.
	ErrNotInterrupted = errors.New("the request is not interrupted")
	// ErrRolledBack means that a transaction did not commit, and that its claim
	// still holds.
	ErrRolledBack = errors.New("the transaction was rolled back")
	// ErrClosed is the answer to every call after Close.
	ErrClosed = errors.New("the ledger is closed")
)
