// Package policy holds the rules that keep one slow agent from stalling the rest.
// Each is a small type that knows nothing of the network. The caller and the
// receiver apply them, and node.Config sets them.
//
//   - [Pool] is a bulkhead: a limit on concurrency, behind a fair queue.
//   - [Breaker] is a circuit breaker, and [Budget] a retry budget.
//   - [Replies] is the cache from which a fallback takes the last good reply.
//   - [Quota] bounds the memory of requests and replies, each of which has a [Hold].
//   - [Forecast] and [Trial] tell how much room a reply needs before it is made.
//
// Each type has one mutex, and none takes another's while it holds its own, so
// any of them may be called with other locks held. The function given to
// [Hold.GrowBy] runs under the quota's mutex, and so must take no lock.
package policy
