package transport

import (
	"reflect"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// Announce sends HELLO again on each link where it has changed (L4), and asks the
// handler anew who is trusted.
func (h *Host) Announce() {
	for _, l := range h.Links() {
		l.announce()
		l.remember()
	}
}

// announce sends our HELLO, unless the peer has the same one.
func (l *Link) announce() {
	l.announcing.Lock()
	defer l.announcing.Unlock()
	hello := l.host.config.Handler.Hello(l.peer)
	if l.announced != nil && l.announced.Ledger != hello.Ledger {
		l.Close(errorf(protocol.Unreachable, "this node's ledger has a new ID")) // A link's ledger never changes (L4).
		return
	}
	hello.Version, hello.Stamp, hello.Addrs = protocol.Version, 0, nil
	hello.Liveness = protocol.Liveness{
		Interval:  protocol.ToMillis(protocol.DefaultPingInterval),
		DeadAfter: protocol.ToMillis(l.host.config.DeadAfter),
		Instance:  l.host.instance,
	}
	if !l.reviewTrust() {
		hello.Addrs = multiaddrs(l.usable(l.host.reachableAt()))
	}
	if l.host.relay != nil {
		hello.Observed = l.whereNow().multiaddr()
		if l.announced != nil && l.announced.Trusted && !hello.Trusted {
			l.Close(errorf(protocol.Unreachable, "the peer may no longer use this relay")) // Its circuits end too.
		}
	}
	if reflect.DeepEqual(hello, l.announced) {
		return
	}
	l.announced = hello
	stamped := *hello
	stamped.Stamp = l.newStamp()
	l.Post(&stamped)
}

// usable keeps the addresses that can mean the same at both ends of the link.
func (l *Link) usable(endpoints []endpoint) []endpoint {
	endpoints = slices.DeleteFunc(endpoints, func(e endpoint) bool {
		ip := e.ip()
		return ip.IsUnspecified() || ip.IsMulticast() || ip.IsLinkLocalUnicast() ||
			ip.IsLoopback() && !l.remote.ip().IsLoopback()
	})
	return endpoints[:min(len(endpoints), maxHelloAddrs)]
}

// announceMove tells a relay's client when its packets come from a new address.
func (l *Link) announceMove() {
	l.announcing.Lock()
	moved := l.announced != nil && l.announced.Observed != l.whereNow().multiaddr()
	l.announcing.Unlock()
	if moved {
		l.announce()
	}
}

// setupLimit is how long a step of setting up a link or a stream may take. It is
// generous to any peer but a stranger, because the delay may be that of a process
// whose cores are all busy, and starting again would only add to its work.
func (l *Link) setupLimit() time.Duration {
	if l.isStranger() {
		return max(acceptTimeout, l.DeadAfter())
	}
	return handshakeTimeout
}

// awaitHello reports whether the link came up.
func (l *Link) awaitHello() bool {
	timeout := l.setupLimit()
	select {
	case <-l.ready:
		return true
	case <-l.Done():
	case <-time.After(timeout):
		l.Close(noHello(timeout))
	}
	return false
}

func noHello(in time.Duration) error {
	return errorf(protocol.Unreachable, "connected, but no HELLO came in %v", in.Round(100*time.Millisecond))
}

func (l *Link) onHello(hello *protocol.Hello) error {
	if err := hello.Agree(); err != nil {
		return err
	}
	previous := l.Hello()
	if previous != nil && previous.Ledger != hello.Ledger {
		return errorf(protocol.Violation, "a HELLO changed the ledger from %v to %v", previous.Ledger, hello.Ledger)
	}
	l.noteStamp(hello.Stamp)
	l.hello.Store(hello)
	l.remember() // Before the link is published: whoever is given the link may close it, and dial again by ID.
	if previous == nil {
		l.establish()
	}
	return nil
}

func (l *Link) establish() {
	l.seedRTT() // QUIC has had more samples by now.
	if len(l.dialled) > 0 {
		// HELLO answers our opening of the stream, so it shows how busy the peer is too.
		l.restartRTT(max(l.RTT(), l.now()))
		l.host.history.expectDial(l.peer, l.now())
	}
	l.raised.Store(l.host.history.relinked(l.peer, l.Hello().Liveness.Instance, l.remote.host))
	l.receiver = l.host.config.Handler.Linked(l)
	l.host.publish(l)
	close(l.ready)
	l.announce() // Host.Announce skipped this link until it was published.
	l.host.config.Logger.Debug("link open", "peer", l.peer, "addr", l.Addr())
}

// remember enters a serving peer in the book. The addresses that it reports for
// itself are entered only if it is trusted.
func (l *Link) remember() {
	if !l.serves() || l.isStranger() {
		return
	}
	endpoints := slices.Clone(l.dialled)
	if len(endpoints) == 0 && !l.remote.tcp && !l.Relayed() {
		endpoints = append(endpoints, l.remote) // QUIC dials from the port on which it listens.
	}
	if l.host.config.Handler.Trusted(l.peer) {
		endpoints = append(endpoints, l.usable(parseEndpoints(l.Hello().Addrs))...)
	}
	l.host.book.learn(l.peer, endpoints, time.Now())
}
