// Package mcp carries a stdio session of the Model Context Protocol between two
// nodes. [Handler] offers a server as an operation, and [Connect] stands in for
// that server beside its client. Messages pass byte for byte and in order,
// except for the client's roots; see [Config.ClientRoots].
//
// A session is one streamed call, which runs a server of its own and whose reply
// is a greeting and then that server's output. The client's messages follow in
// further calls, one at a time. They are numbered, so that one may be made again
// after the engine has given up on it, and they renew the session's lease.
package mcp

import "time"

// protocolName is what a session expects of its operation; see protocol.MetaProtocol.
const protocolName = "mcp"

// The metadata of a call.
const (
	metaVerb    = "mcp"
	metaSession = "mcp.session"
	metaNumber  = "mcp.number"
	metaProbes  = "mcp.probes" // on verbOpen: the client answers probes
)

// The verbs.
const (
	verbOpen  = "open"
	verbSend  = "send"  // the body is for the server's stdin
	verbClose = "close" // of the server's stdin
	verbRenew = "renew" // takes no number
)

// replyFull asks for a numbered call again, because the server is not reading.
// The reply is otherwise empty.
const replyFull = "full"

// greeting holds the session's ID and its lease in milliseconds.
const greeting = "wilco-mcp/1 %s %d\n"

// probe holds the session's ID. It is a line among the server's output, which the
// client takes out, and answers by renewing the lease.
const probe = "wilco-mcp/1 probe %s\n"

const (
	// MaxMessage is the longest message, in bytes, in either direction.
	MaxMessage = 64 << 20
	// maxPiece is the most that one call carries.
	maxPiece = 1 << 20

	defaultLease     = 5 * time.Minute
	renewalsPerLease = 10
)
