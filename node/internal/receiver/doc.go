// Package receiver answers what peers ask of a node (spec §5 and §7). It owns the
// node's operations, the runs that are queued or running, and their output.
// Frames come in through a [Session]. An [Authorizer] says who may call what, and
// the ledger has the last word on every request.
//
// A new request passes through these files:
//
//	session.go    on the link's reader: check it, count its bytes, read its body
//	message.go    on a worker: authorize it, and find or create its run
//	admission.go  take a slot in its pool, and room for its reply
//	serve.go      claim its record in the ledger, and call the handler
//	outcome.go    turn what the handler returned into a reply or a fault
//	deliver.go    record that, and give it to each follower
//	follower.go   send the frames
//
// A duplicate follows the run that is under way (run.go), or is answered from the
// ledger (replay.go). A streamed reply is in output.go, backpressure.go and feed.go.
//
// # Locks
//
// A run's mutex comes first, and no goroutine holds those of two runs. Under it, code
// may lock the quota, a pool, core.Pools, the runtime's tasks, or a link to post a
// frame, and may ask the Authorizer, or the ledger for its ID. None of those calls back.
//
// The mutexes of the run table, of the workers and of the operation table are never
// held together with any other. No lock is held while a handler, a [Gate] or an
// observer runs, nor while the ledger reads or writes a record. The ledger may
// therefore call [Run.Stop] from any goroutine.
package receiver
