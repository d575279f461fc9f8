// Package node embeds a Wilco peer in a Go program.
//
//	n, err := node.New(node.Config{Dir: dir, Allow: []string{planner}})
//	n.Handle("summarize", func(ctx context.Context, req *node.Request) ([]byte, error) {
//		return n.Call(ctx, research, "search", req.Body) // inherits deadline, trace and cancel
//	})
//	err = n.Start(ctx)
//	defer n.Shutdown(ctx) // lets running work finish, where Close would not
//
// # The promise
//
// A request is delivered at least once if its peer can be reached. Its handler
// starts at most once, however often the connection breaks or either side
// restarts, unless the operation is [Idempotent] or [Transactional] and a crash
// cut it short. A silent handler may use its whole deadline, and on an
// ordinary path a dead peer is noticed in two seconds.
//
// Every failure is an [*Error], whose Ran says whether the handler started.
// After [RanNo] it is safe to call again or elsewhere, and after [RanYes] the
// work was at least begun. After [RanUnknown], call again with the same [Key], or ask
// with [Node.Result].
//
// # Peers
//
// A node keeps its identity and ledger in [Config.Dir]. Without one it has a new
// identity at each start, and remembers nothing. Others know it by [Node.ID], and
// reach it at one of [Node.Addrs], on port 4710 by default. Wherever a peer is
// asked for, it may be such an ID@host:port, a multiaddr, a bare ID or a name
// from [Config.Peers]. [Node.Invite] and [Node.Join] pair two nodes by a ticket.
// A node behind NAT needs [Config.Connect] or [Config.Via].
//
// # Calling
//
// [Node.Call] returns a whole reply, of up to 16 MiB, and [Node.Stream] yields one
// of any length as it is written; both work on any operation. A call with no
// deadline gets the operation's, which is 10 minutes by default. [Key] makes a
// call safe to repeat, from any process, for 24 hours, and [Step] does so for the
// calls that a handler makes.
//
// # Sending
//
// [Node.Send] queues a request on disk, and the node delivers it through
// restarts of either side. [Node.Result] and [Node.Cancel] reach a send, a call
// of this node's, or a request on a peer or group. [Node.Requests] lists what is
// unfinished, and [Node.Resolve] closes or retries what a crash interrupted.
//
// # Serving
//
// [Node.Handle] registers an operation, which nobody may call until it is allowed:
// by [Config.Allow], [Config.Grants] or [Node.Allow] for this run, or by
// [Node.Grant], which is saved. A handler streams with [Request.Send], and
// declines work with [TryLater]. [HandleJSON], [CallJSON], [StreamJSON] and their
// CBOR twins take typed bodies. A [HandlerInterceptor] runs around every handler, and
// a [CallInterceptor] around every call.
//
// # Isolation
//
// Each operation has a [Pool], and each peer a [Breaker] and a [RetryBudget].
// Options such as [Through], [Share] and [Check] add to those, for one call or for
// a [Route]. [Fallbacks] stand in for a failed call that has [AcceptDegraded].
// A [Group] gives one name to several replicas.
//
// # Beyond this package
//
// [Node.Observe] and [Node.Status] show what a node does, and package monitor
// makes metrics, traces and a dashboard of that. Package config reads wilco.toml,
// gateway serves the local HTTP API, the packages in bridge serve commands, HTTP
// services and MCP servers as operations, and nodetest runs real nodes in virtual
// time, with faults.
package node
