// Package outbox keeps a node's sends on disk, and delivers them. A [Store] holds each
// send's request, what is known of its attempts, and its result. The [Dispatcher]
// loads sends from it as memory allows, and makes each one's calls through package caller.
//
// The Dispatcher owns the store, a goroutine for each lane that is being loaded, and
// one for each delivery. Its openMu is taken before its mu. The store's writer takes mu
// to announce a change, so nothing waits for the store while it holds mu.
package outbox
