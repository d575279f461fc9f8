package transport

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/sec"

	"github.com/wilco-p2p/wilco/protocol"
)

// errNoAnswer marks an address that neither answered nor refused.
var errNoAnswer = errors.New("no answer")

// target is an address as it was given, and as it is tried once it is resolved.
type target struct {
	given, at endpoint
	relayAt   []endpoint // all the addresses of at's relay, which is tried only once
	begun     time.Time
	overdue   bool // it has outlasted the dial limit, and has been reported as failed
}

// targetsOf puts endpoints in the order in which to try them.
func targetsOf(endpoints []endpoint) (quic, later []target) {
	var relayed, tcp []target
	for _, e := range endpoints {
		t := target{given: e, at: e, begun: time.Now()}
		switch e.kind() {
		case OverRelay:
			i := slices.IndexFunc(relayed, func(t target) bool { return t.at.relay == e.relay })
			if i < 0 {
				i, relayed = len(relayed), append(relayed, t)
			}
			relayed[i].relayAt = append(relayed[i].relayAt, e.through(""))
		case OverTCP:
			tcp = append(tcp, t)
		case OverQUIC:
			quic = append(quic, t)
		}
	}
	return quic, append(relayed, tcp...)
}

func (t target) String() string {
	if t.given == onLAN {
		return t.at.String()
	}
	if t.given != t.at {
		return t.given.String() + " (" + t.at.host + ")"
	}
	return t.at.String()
}

// resolvedTo returns the targets for the addresses that t's name resolved to.
func (t target) resolvedTo(endpoints []endpoint) []target {
	var targets []target
	for _, t.at = range endpoints {
		targets = append(targets, t)
	}
	return targets
}

// attempt is a target that a race is trying.
type attempt struct {
	target
	cancel  context.CancelFunc
	outcome // set when the attempt is sent to the race
}

// outcome is the result of trying a target: a connection, its IP addresses or an error.
type outcome struct {
	conn     conn
	resolved []endpoint
	err      error
}

// try dials or resolves one target. It allows for a slow path, and records the time taken.
func (h *Host) try(ctx context.Context, t target, id PeerID) (o outcome) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	first, cancelFirst := context.WithTimeout(ctx, h.firstAnswerLimit(id))
	defer cancelFirst()
	switch {
	case t.at == onLAN:
		o.resolved, o.err = h.lan.find(first, id)
	case t.at.relayed():
		o.conn, o.err = h.dialCircuit(ctx, Address{t.at.relay, toMultiaddrs(t.relayAt)}, id)
	case !t.at.ip().IsValid():
		o.resolved, o.err = resolve(first, h.config.Network, t.at)
	case t.at.tcp:
		var raw net.Conn
		connecting := time.Now()
		raw, o.err = h.config.Network.DialTCP(first, t.at.addrPort())
		if o.err == nil {
			h.history.expectDial(id, time.Since(t.begun)+upgradeTrips*time.Since(connecting))
			o.conn, o.err = h.tcp.dial(ctx, raw, id)
		}
	default:
		o.conn, o.err = h.quic.dial(ctx, t.at, id)
	}
	took := time.Since(t.begun)
	o.err = explain(o.err, took)
	switch {
	case o.conn != nil:
		h.history.dialled(id, took)
	case errors.Is(o.err, protocol.WrongPeer):
		h.history.expectDial(id, took)
	}
	return o
}

// firstAnswerLimit is how long an attempt goes on with no sign of life at all.
func (h *Host) firstAnswerLimit(id PeerID) time.Duration {
	return max(firstAnswerTimeout, 2*h.dialLimit(id))
}

// explain rewords the common failures of a dial so that a person can read them.
func explain(err error, took time.Duration) error {
	if mismatch, ok := errors.AsType[sec.ErrPeerIDMismatch](err); ok {
		return errorf(protocol.WrongPeer, "the peer there is %s", mismatch.Actual)
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() && !errors.As(err, new(*net.DNSError)) {
		return noAnswer(took)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

func noAnswer(in time.Duration) error {
	return errorf(protocol.Unreachable, "%w in %v", errNoAnswer, in.Round(100*time.Millisecond))
}
