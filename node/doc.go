// Package node embeds a Wilco peer in a Go program.
//
//	n, err := node.New(node.Config{Dir: dir, Allow: []string{planner}})
//	n.Handle("summarize", func(ctx context.Context, req *node.Request) ([]byte, error) {
//		return n.Call(ctx, research, "search", req.Body) // inherits deadline, trace and cancel
//	})
//	err = n.Start(ctx)
//	defer n.Shutdown(ctx)
//
// # The promise
//
// A request is delivered at least once if its peer can be reached, and its
// handler starts at most once, however often the connection breaks or either
// side restarts. A silent handler may use its whole deadline, and a dead peer
// is noticed in two seconds. Every failure is an [*Error], whose Ran says
// whether the handler started: no, yes or unknown.
//
// # Calling
//
// [Node.Call] returns a whole reply and [Node.Stream] yields it as it is
// written; both work on any operation. A peer is a name from [Config.Peers], a
// peer ID, ID@host:port or a multiaddr. [Key] makes a call safe to repeat from
// another process, and [Step] does so for the calls that a handler makes.
//
// # Sending
//
// [Node.Send] queues a request on disk, and the node delivers it through
// restarts of either side. [Node.Result] and [Node.Cancel] reach a send, or a
// call on a peer. [Node.Requests] lists what is unfinished, and [Node.Resolve]
// settles what a crash interrupted.
//
// # Serving
//
// [Node.Handle] registers an operation, which nobody may call until
// [Config.Allow], [Config.Grants] or [Node.Allow] says so. A handler streams
// with [Request.Send], and declines work with [TryLater]. [HandleJSON],
// [CallJSON] and their CBOR twins take typed bodies.
//
// # Isolation
//
// Each operation has a [Pool], and each peer a [Breaker] and a [RetryBudget].
// Options such as [Through], [Share], [Check] and [Fallbacks] add to those, for
// one call or for a [Route]. A [Group] gives one name to several replicas.
package node
