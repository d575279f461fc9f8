// Package dedup is the ledger: a receiver's memory of the requests that it has
// started, by which a handler starts at most once per (caller, request ID).
//
// A record is claimed before its handler starts and finished with the outcome,
// which duplicates replay until the caller forgets it or its time is up:
//
//	absent ─Claim→ Running ─Finish→ Done ─Forget→ Buried, or absent
//	                  └─a crash→ Interrupted ─Resolve→ Done, or absent
//
// Every such decision is a [Change], a function of one record with no I/O and no
// clock. A [Store] only applies changes atomically. [NewMemory] keeps records in
// memory, [Open] on disk, and package postgres in a database that replicas share.
// Rules such as R6 are those of the specification.
package dedup
