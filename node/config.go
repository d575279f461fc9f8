package node

import (
	"cmp"
	"crypto/ed25519"
	"log/slog"
	"maps"
	"path/filepath"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/env"
	"github.com/wilco-p2p/wilco/protocol"
)

// Config describes a node. The zero Config is a node with a throwaway identity
// and a memory ledger, which can call others and which nobody may call.
type Config struct {
	// Dir holds the node's identity, ledger, outbox and address book, and is
	// created if need be. One process serves from it at a time.
	Dir string
	// KeyFile is an identity kept elsewhere. It needs an explicit Ledger,
	// because a lasting identity on a ledger that is lost forgets its keys.
	KeyFile string
	// Identity is the node's key, for a program that keeps it somewhere other than
	// a file. Like KeyFile, it needs an explicit Ledger.
	Identity ed25519.PrivateKey
	// Ledger replaces the one in Dir. The node closes it.
	Ledger *dedup.Ledger
	// CallOnly makes a node that calls under Dir's identity and serves nothing.
	// Any number may run at once, also beside the node that holds Dir.
	CallOnly bool

	// Listen are HOST:PORT addresses, each for both QUIC and TCP, or multiaddrs.
	// The default is port 4710 on every interface if the node has operations
	// when it starts, or is a relay; otherwise it only dials.
	Listen []string
	// Announce are HOST:PORT addresses at which peers can reach this node although
	// it cannot see them, such as a cloud machine's public address.
	Announce []string
	// Connect are peers to which the node keeps a link, redialling for ever, so
	// that they can call it by its ID alone even if it is behind NAT.
	Connect []string
	// Via are relays, as ID@host:port. The node looks for peers behind them, and
	// unless it is CallOnly it stays reachable there wherever it moves.
	Via []string
	// StayRelayed keeps relayed links from being replaced by direct ones.
	StayRelayed bool
	// Relay makes the node a relay between the peers that it has granted anything.
	Relay bool
	// LAN finds peers by mDNS, and lets them find this node. It grants nothing.
	LAN bool
	// DeadAfter is how long a peer may stay silent, while calls wait on it, before
	// its link is closed and dialled again. It is from 1 s to 30 s, and 1.8 s by
	// default. This is the least: the node allows more on a slow path, and after it
	// has given up on a peer that was alive.
	DeadAfter time.Duration
	// DialTimeout is how long one attempt of a call waits for a peer to answer a
	// dial. It is from 1 s to 1 min, and 3 s by default. It too grows on a slow path.
	DialTimeout time.Duration
	// Peers gives names to addresses.
	Peers map[string]string
	// Allow are the peers and groups that may call every operation.
	Allow []string
	// Grants gives other peers and groups particular operations.
	Grants map[string][]string

	// Groups give one name to several peers.
	Groups map[string]Group
	// Pools are the bulkheads, for inbound work and outbound calls.
	Pools map[string]Pool
	// Routes give options, such as fallbacks, to calls by their peer and operation.
	Routes []Route
	// Breaker and RetryBudget apply to each peer that the node calls.
	Breaker     Breaker
	RetryBudget RetryBudget
	// Limits bound what peers may ask.
	Limits Limits
	// DrainTimeout is how long Shutdown lets running work go on. The default is 30 s.
	DrainTimeout time.Duration

	// HandlerInterceptors wrap the handler of each of the program's own operations,
	// the first outermost. They are not applied to Wilco's own, such as OpInspect.
	HandlerInterceptors []HandlerInterceptor
	// CallInterceptors wrap each of the program's calls, streams and sends, likewise.
	CallInterceptors []CallInterceptor

	// Logger gets request and trace IDs, and never a body. The default is slog.Default.
	Logger *slog.Logger
	// Env is set by package nodetest.
	Env env.Env
}

// Limits bound what peers may ask of a node. Zero is the default.
type Limits struct {
	// Body is the longest request, whole reply or chunk: 16 MiB.
	Body int
	// Hops is the longest chain of calls: 16.
	Hops int
	// PeerBytes and NodeBytes bound the requests and replies that the node holds
	// for one peer (256 MiB) and for all (1 GiB). Its local clients count as one
	// peer. Beyond them a request is busy, and a reply waits. What a handler
	// allocates for itself is not counted.
	PeerBytes, NodeBytes int
	// Timeout caps the deadline that a caller may set. By default there is no cap.
	Timeout time.Duration
	// KeyRetention is how long the node's own ledger keeps a keyed result: 24 h.
	KeyRetention time.Duration
	// Sends bounds the node's own sends that are undelivered or have failed
	// (1,000,000), and OutboxBytes their bodies and the kept replies (64 GiB).
	Sends       int
	OutboxBytes int64
}

const (
	defaultDrainTimeout = 30 * time.Second
	defaultSends        = 1_000_000
	defaultOutboxBytes  = 64 << 30
)

// prepare validates c, and fills in its defaults.
func (c *Config) prepare() (err error) {
	var saved map[string]string
	if c.Dir != "" {
		if saved, err = SavedNames(c.Dir); err != nil {
			return err
		}
	}
	if err := (&validator{Config: c, laterPeers: true}).run(saved); err != nil {
		return err
	}
	c.Groups = maps.Clone(c.Groups) // Status reads it, and the program may reuse its own.
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.DrainTimeout = cmp.Or(c.DrainTimeout, defaultDrainTimeout)
	c.Limits = c.Limits.withDefaults()
	if c.Dir != "" && c.Env.FS == nil { // The program may change its working directory.
		c.Dir, err = filepath.Abs(c.Dir)
	}
	return err
}

func (l Limits) withDefaults() Limits {
	l.Body = cmp.Or(l.Body, protocol.DefaultMaxBody)
	l.Hops = cmp.Or(l.Hops, protocol.DefaultMaxHops)
	l.PeerBytes = cmp.Or(l.PeerBytes, protocol.DefaultPeerBytes)
	l.NodeBytes = cmp.Or(l.NodeBytes, protocol.DefaultNodeBytes)
	l.Sends = cmp.Or(l.Sends, defaultSends)
	l.OutboxBytes = cmp.Or(l.OutboxBytes, defaultOutboxBytes)
	l.Timeout = cmp.Or(l.Timeout, protocol.MaxTimeout)
	return l
}
