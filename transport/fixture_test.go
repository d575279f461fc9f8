package transport

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport/sim"
)

const (
	ipA, ipB, ipC = "10.0.0.1", "10.0.0.2", "10.0.0.3"
	latency       = 10 * time.Millisecond
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a simulated network in a bubble, which fails the test if any goroutine
// outlives the hosts.
type world struct {
	*testing.T
	*sim.Network
}

func simulate(t *testing.T, test func(w world)) {
	synctest.Test(t, func(t *testing.T) {
		w := world{t, sim.New(1)}
		w.Set(sim.Conditions{Latency: latency})
		// Pings keep the clock running, so an endless wait is no deadlock.
		defer time.AfterFunc(2*time.Hour, func() { panic(t.Name() + " is stuck") }).Stop()
		test(w)
	})
}

// onBoth runs a test over QUIC and over TCP.
func onBoth(t *testing.T, test func(w world)) {
	for name, carried := range map[string]sim.Protocols{"quic": sim.UDP, "tcp": sim.TCP} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w world) {
				w.Carry(carried)
				test(w)
			})
		})
	}
}

// process is a host with a handler that records what it is given.
type process struct {
	*Host
	t        testing.TB
	endpoint *sim.Endpoint
	ledger   protocol.ID
	distrust atomic.Bool
	skipBody atomic.Bool
	ops      atomic.Pointer[[]protocol.Op]
	linked   chan *Link
	got      chan delivery
	closings sync.Map // *Link to error
}

type delivery struct {
	link  *Link
	frame protocol.Frame
	body  []byte
	err   error
}

type option func(*process, *Config)

func callerOnly(p *process, c *Config) { p.ledger, c.Listen = protocol.ID{}, nil }
func wary(p *process, _ *Config)       { p.distrust.Store(true) }
func as(p *process) option             { return func(_ *process, c *Config) { c.Identity = p.config.Identity } }
func on(listen ...string) option       { return func(_ *process, c *Config) { c.Listen = listen } }
func withBook(path string) option      { return func(_ *process, c *Config) { c.Book = path } }

func startProcess(t testing.TB, options ...option) *process {
	t.Helper()
	p := &process{t: t, ledger: protocol.NewID(), linked: make(chan *Link, 1024), got: make(chan delivery, 4096)}
	config := Config{Identity: must(NewIdentity()), Handler: p, Listen: []string{"127.0.0.1:0"}}
	for _, apply := range options {
		apply(p, &config)
	}
	var err error
	p.Host, err = Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(t, p.Close()) })
	return p
}

func (w world) start(ip string, options ...option) *process {
	w.Helper()
	place := func(p *process, c *Config) {
		p.endpoint = w.Endpoint(ip)
		c.Network, c.Listen = p.endpoint, []string{ip}
	}
	return startProcess(w.T, append([]option{place}, options...)...)
}

// pair returns two processes, and each one's end of a link that the first dialled.
func (w world) pair(options ...option) (a, b *process, ab, ba *Link) {
	w.Helper()
	a, b = w.start(ipA), w.start(ipB, options...)
	return a, b, a.linkTo(b), <-b.linked
}

func (p *process) Trusted(PeerID) bool { return !p.distrust.Load() }

func (p *process) Hello(id PeerID) *protocol.Hello {
	hello := &protocol.Hello{Ledger: p.ledger, Trusted: p.Trusted(id)}
	if ops := p.ops.Load(); ops != nil {
		hello.Ops = *ops
	}
	return hello
}

func (p *process) Linked(l *Link) Receiver {
	p.linked <- l
	return recorder{p, l}
}

type recorder struct {
	*process
	link *Link
}

func (r recorder) Receive(f protocol.Frame, body *Body) {
	d := delivery{link: r.link, frame: f}
	if !r.skipBody.Load() {
		d.body, d.err = body.Read()
	}
	if _, closed := r.closings.Load(r.link); closed {
		r.t.Error("Receive outlasted Closed")
	}
	r.got <- d
}

func (r recorder) Closed(err error) {
	if _, again := r.closings.LoadOrStore(r.link, err); again || err == nil {
		r.t.Errorf("Closed(%v); called before: %v", err, again)
	}
}

func (p *process) address() Address { return p.at(p.Addrs()[0]) }

func (p *process) at(hostPort string) Address {
	return must(ParseAddress(p.ID().String() + "@" + hostPort))
}

func (p *process) linkTo(other *process) *Link {
	p.t.Helper()
	l, err := p.Link(context.Background(), other.address())
	check(p.t, err)
	return l
}

func (p *process) kill() {
	p.t.Helper()
	p.endpoint.Kill()
	for _, l := range p.Links() {
		l.Close(nil)
	}
	check(p.t, p.Close())
}

func chunk(id protocol.ID, seq int) *protocol.Chunk {
	return &protocol.Chunk{ID: id, Run: 1, Seq: uint64(seq)}
}

func send(t testing.TB, l *Link, body []byte) {
	if err := l.Send(context.Background(), chunk(protocol.NewID(), 0), body); err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func pattern(size int) []byte {
	b := make([]byte, size)
	for i := 0; i < size; i += 97 {
		b[i] = byte(i / 97 % 251)
	}
	return b
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, target error, words ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got the error %v, want %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

// takes checks how much virtual time f needs.
func (w world) takes(least, most time.Duration, f func()) {
	w.Helper()
	start := time.Now()
	f()
	if took := time.Since(start); took < least || took > most {
		w.Errorf("took %v, want %v to %v", took, least, most)
	}
}

// letNetworkDrain lets everything that is under way on a healthy network finish.
func letNetworkDrain() { time.Sleep(20 * latency) }
