// Package sim is an in-memory network on which real hosts run, with real QUIC and
// TLS, in the virtual time of a testing/synctest bubble. It has latency, jitter,
// loss, bandwidth, partitions and processes that die. It starts no goroutine.
//
// The seed decides the fate of the n'th packet on each path. The order in which
// goroutines send their packets is the Go scheduler's, so runs can still differ.
package sim

import (
	"hash/fnv"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"
)

const (
	minLatency    = 50 * time.Microsecond  // so that virtual time passes in any exchange
	maxQueueDelay = 250 * time.Millisecond // a slow path drops packets that would wait longer
	maxInbox      = 8192                   // packets on their way to one socket
	maxUnread     = 512 << 10              // bytes on their way along one TCP connection
	segmentSize   = 4 << 10
	firstFreePort = 32768
)

// Conditions describe a path, in each direction. The zero value is a perfect one.
type Conditions struct {
	// A packet takes Latency plus a random part of Jitter, so jitter reorders.
	Latency, Jitter time.Duration
	// Loss is the share of UDP packets that vanish, from 0 to 1.
	Loss float64
	// BitsPerSecond is unlimited if zero.
	BitsPerSecond int
}

// Protocols is a set of what a network carries.
type Protocols int

// A network drops UDP that it does not carry, and refuses such TCP.
const (
	UDP Protocols = 1 << iota
	TCP
)

// Network joins endpoints. Create it inside the bubble that uses it.
type Network struct {
	seed uint64

	mu         sync.Mutex // guards everything in the network, its sockets too
	carried    Protocols
	conditions Conditions
	paths      map[[2]netip.Addr]*path
	names      map[string][]netip.Addr
	ports      map[port]socket
	lastPort   uint16
	changed    chan struct{} // closed and replaced when a partition heals
	closed     bool
}

// path is one direction between two addresses.
type path struct {
	conditions *Conditions // nil for the network's
	cut        bool
	random     *rand.Rand
	busyUntil  time.Time
}

// New returns a perfect network that carries UDP alone, so that links use QUIC.
func New(seed uint64) *Network {
	return &Network{
		seed: seed, carried: UDP, changed: make(chan struct{}),
		paths: map[[2]netip.Addr]*path{}, names: map[string][]netip.Addr{}, ports: map[port]socket{},
	}
}

// Close stops all traffic. Each host must still be closed.
func (n *Network) Close() { n.change(func() { n.closed = true }) }

// Carry says which protocols pass from now on.
func (n *Network) Carry(p Protocols) { n.change(func() { n.carried = p }) }

// Set gives its conditions to every path that SetBetween has not.
func (n *Network) Set(c Conditions) { n.change(func() { n.conditions = c }) }

// SetBetween gives the path between two IP addresses conditions of its own.
func (n *Network) SetBetween(ipA, ipB string, c Conditions) {
	n.changePath(ipA, ipB, func(p *path) { p.conditions = &c })
}

// Partition makes everything sent between two IP addresses vanish.
func (n *Network) Partition(ipA, ipB string) { n.changePath(ipA, ipB, func(p *path) { p.cut = true }) }

// Heal undoes Partition.
func (n *Network) Heal(ipA, ipB string) { n.changePath(ipA, ipB, func(p *path) { p.cut = false }) }

// HealAll undoes every Partition.
func (n *Network) HealAll() {
	n.change(func() {
		for _, p := range n.paths {
			p.cut = false
		}
	})
}

// SetName makes a DNS name resolve to these IP addresses.
func (n *Network) SetName(name string, ips ...string) {
	var addrs []netip.Addr
	for _, ip := range ips {
		addrs = append(addrs, netip.MustParseAddr(ip))
	}
	n.change(func() { n.names[name] = addrs })
}

func (n *Network) change(apply func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	apply()
	close(n.changed)
	n.changed = make(chan struct{})
}

func (n *Network) changePath(ipA, ipB string, apply func(*path)) {
	a, b := netip.MustParseAddr(ipA), netip.MustParseAddr(ipB)
	n.change(func() {
		apply(n.path(a, b))
		apply(n.path(b, a))
	})
}

func (n *Network) path(from, to netip.Addr) *path {
	key := [2]netip.Addr{from, to}
	p := n.paths[key]
	if p == nil {
		h := fnv.New64a()
		h.Write(append(from.AsSlice(), to.AsSlice()...))
		p = &path{random: rand.New(rand.NewPCG(n.seed, h.Sum64()))}
		n.paths[key] = p
	}
	return p
}

func (n *Network) passes(from, to netip.Addr) bool { return !n.closed && !n.path(from, to).cut }

// transmit puts size bytes on a path, and returns when they arrive. Only lossy
// traffic can fail to.
func (n *Network) transmit(from, to netip.Addr, size int, lossy bool) (time.Time, bool) {
	p, c, sent := n.path(from, to), n.conditions, time.Now()
	if p.conditions != nil {
		c = *p.conditions
	}
	if c.BitsPerSecond > 0 {
		queued := max(p.busyUntil.Sub(sent), 0)
		if lossy && queued > maxQueueDelay {
			return time.Time{}, false
		}
		sent = sent.Add(queued + time.Duration(size)*8*time.Second/time.Duration(c.BitsPerSecond))
		p.busyUntil = sent
	}
	delay := max(c.Latency, minLatency) + time.Duration(p.random.Float64()*float64(c.Jitter))
	return sent.Add(delay), !lossy || p.random.Float64() >= c.Loss
}
