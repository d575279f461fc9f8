package protocol

import (
	"fmt"
	"strings"
	"time"
)

// Sizes that the protocol fixes.
const (
	// MaxHeader is the longest CBOR header of any frame.
	MaxHeader = 64 << 10
	// MaxControlBody is the longest body that may travel on the control stream.
	MaxControlBody = 64 << 10
	// maxOpName is the longest operation name, in bytes.
	maxOpName = 128
	// maxMessage is the longest error message or cancel reason, in bytes.
	maxMessage = 4 << 10
	// maxMeta is the most that a frame's metadata may add up to, in bytes.
	maxMeta = 32 << 10
	// maxForget is the most IDs that one FORGET names.
	maxForget = 2048
	// MaxPath is the most tokens that a request's path may hold.
	MaxPath = 256
	// MaxTimeout is the longest deadline that a request may have.
	MaxTimeout = 30 * 24 * time.Hour

	// Window is the credit of a streamed reply: a handler waits while this
	// much of its output is unacknowledged.
	Window = 2 << 20
	// AckCaughtUp is how much output is worth an ACK once a caller has read all
	// that has arrived (S4).
	AckCaughtUp = MaxSmallBody / 2
	// chunkOverhead is what a chunk costs on top of its length, so that the
	// window bounds the number of chunks too.
	chunkOverhead = 16
	// MaxKeptChunks is the most chunks that a reply keeps for replay.
	MaxKeptChunks = 1 << 20
)

// MaxSmallBody is the longest body that this implementation counts as small. It
// is a choice and not a rule of the protocol, but every layer must make the same
// one, because it decides who owns a buffer. A link copies a small body into its
// next write to the control stream, so the sender may reuse the buffer at once. A
// longer body takes a bulk stream, and the link holds it until it is written.
const MaxSmallBody = 16 << 10

// Defaults, which a node may change and advertises in HELLO.
const (
	DefaultPort      = 4710
	DefaultMaxBody   = 16 << 20
	DefaultMaxHops   = 16
	DefaultPeerBytes = 256 << 20
	DefaultNodeBytes = 1 << 30

	// DefaultTimeout is the deadline of an operation that names none.
	DefaultTimeout = 10 * time.Minute
	// DefaultGrace is how long a stamp stays fresh, and how long a record
	// outlives its deadline. The two must be equal for no delayed frame to
	// outlive its record.
	DefaultGrace = time.Minute
	// DefaultKeyRetention is how long a keyed result is kept.
	DefaultKeyRetention = 24 * time.Hour

	// DefaultPingInterval is the silence after which a link with waiting calls
	// is probed, and DefaultDeadAfter the silence after which it is closed.
	DefaultPingInterval = 400 * time.Millisecond
	DefaultDeadAfter    = 1800 * time.Millisecond
	// DefaultIdleInterval is the ping interval of a link with no waiting call.
	DefaultIdleInterval = 15 * time.Second
)

// ReservedPrefix begins the names of the operations that Wilco itself defines.
const ReservedPrefix = "wilco."

// ChunkCost is how much of the window a chunk uses.
func ChunkCost(chunk []byte) int { return len(chunk) + chunkOverhead }

// CheckOp reports why name cannot name an operation.
func CheckOp(name string) error {
	if name == "" || len(name) > maxOpName {
		return fmt.Errorf("an operation's name has 1 to %d bytes, not %d", maxOpName, len(name))
	}
	if strings.ContainsFunc(name, notInOpName) {
		return fmt.Errorf("operation %q: a name may hold only . _ - / : and ASCII letters and digits", name)
	}
	return nil
}

func notInOpName(r rune) bool {
	switch {
	case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		return false
	}
	return !strings.ContainsRune("._-/:", r)
}

// Clip makes text fit to be a message: valid UTF-8, at most 4 KiB long.
func Clip(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= maxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessage-len("…")], "") + "…"
}
