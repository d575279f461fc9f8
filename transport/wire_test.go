package transport

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	"github.com/quic-go/quic-go"

	"github.com/wilco-p2p/wilco/protocol"
)

const preamble = "\x13/multistream/1.0.0\n\x09/wilco/1\n"

func encode(f protocol.Frame, bodyLen int) []byte {
	var b bytes.Buffer
	if err := protocol.Encode(&b, f, bodyLen); err != nil {
		panic(err)
	}
	return b.Bytes()
}

func plainHello() []byte { return encode(&protocol.Hello{Version: protocol.Version}, 0) }

// rawConn connects to p without making a link, so that a test writes the bytes.
func (w world) rawConn(p *process) conn {
	h, e := w.start(ipC, callerOnly), endpointsOf(p.address().Addrs)[0]
	var c conn
	if raw, err := h.config.Network.DialTCP(w.Context(), e.addrPort()); err == nil {
		c = must(h.tcp.dial(w.Context(), raw, p.ID()))
	} else {
		c = must(h.quic.dial(w.Context(), e, p.ID()))
	}
	w.Cleanup(func() { _ = c.Close() })
	return c
}

func (w world) rawStream(c conn, parts ...[]byte) network.MuxedStream {
	s := must(c.OpenStream(w.Context()))
	must(s.Write(append([]byte(preamble), slices.Concat(parts...)...)))
	return s
}

// readUntil reads a stream from its start to the first frame of type want.
func readUntil(t testing.TB, r io.Reader, want protocol.Type) protocol.Frame {
	t.Helper()
	read := func(n int) []byte {
		b := make([]byte, n)
		_, err := io.ReadFull(r, b)
		check(t, err)
		return b
	}
	if got := read(len(preamble)); string(got) != preamble {
		t.Fatalf("the stream begins with %q", got)
	}
	for {
		prefix := must(protocol.ParsePrefix([protocol.PrefixSize]byte(read(protocol.PrefixSize)), protocol.MaxControlBody))
		f := protocol.New(prefix.Type)
		check(t, protocol.Decode(read(prefix.Header + prefix.Body)[:prefix.Header], f))
		if prefix.Type == want {
			return f
		}
	}
}

func TestBrokenFramesCloseOnlyTheirOwnLink(t *testing.T) {
	hello, ping := plainHello(), encode(&protocol.Ping{Nonce: 1}, 0)
	cases := map[string]struct {
		bytes [][]byte
		ends  bool
		want  protocol.Code
	}{
		"not CBOR":         {[][]byte{hello, {10, 0, 0, 1, 0, 0, 0, 0, 0xff}}, false, protocol.Violation},
		"duplicate key":    {[][]byte{hello, {10, 0, 0, 5, 0, 0, 0, 0, 0xa2, 1, 1, 1, 1}}, false, protocol.Violation},
		"long header":      {[][]byte{hello, {2, 1, 0, 1, 0, 0, 0, 0}}, false, protocol.TooLarge},
		"long body":        {[][]byte{hello, {2, 0, 0, 1, 0xff, 0xff, 0xff, 0xff}}, false, protocol.TooLarge},
		"cut in prefix":    {[][]byte{hello, ping[:3]}, true, protocol.Violation},
		"cut in header":    {[][]byte{hello, ping[:len(ping)-1]}, true, protocol.Violation},
		"cut in body":      {[][]byte{hello, encode(chunk(protocol.NewID(), 0), 9), {1}}, true, protocol.Violation},
		"cut in padding":   {[][]byte{hello, encode(&protocol.Forget{}, 9), {1}}, true, protocol.Violation},
		"no HELLO":         {[][]byte{ping}, false, protocol.Violation},
		"other version":    {[][]byte{encode(&protocol.Hello{Version: 2}, 0)}, false, protocol.Violation},
		"required feature": {[][]byte{encode(&protocol.Hello{Version: 1, Requires: []string{"x"}}, 0)}, false, protocol.Violation},
		"changed ledger":   {[][]byte{hello, encode(&protocol.Hello{Version: 1, Ledger: protocol.NewID()}, 0)}, false, protocol.Violation},
	}
	onBoth(t, func(w world) {
		_, b, ab, _ := w.pair()
		for name, c := range cases {
			raw := w.rawConn(b)
			s := w.rawStream(raw, c.bytes...)
			if c.ends {
				check(w, s.CloseWrite())
			}
			if got := readUntil(w, s, protocol.TypeGoAway).(*protocol.GoAway); got.Code != c.want {
				w.Errorf("%s: GOAWAY %v, want %v", name, got, c.want)
			}
			time.Sleep(goAwayLinger + 2*latency)
			if !raw.IsClosed() {
				w.Errorf("%s: the connection is still open", name)
			}
			for len(b.got) > 0 {
				if d := <-b.got; d.err == nil {
					w.Errorf("%s: %v was delivered", name, d.frame.Type())
				}
			}
		}
		must(ab.Ping(w.Context()))
	})
}

func TestLossInTheMiddleOfAFrameIsNoViolation(t *testing.T) {
	onBoth(t, func(w world) {
		b := w.start(ipB)
		for _, reset := range []bool{true, false} {
			raw := w.rawConn(b)
			w.rawStream(raw, plainHello())
			l := <-b.linked
			bulk := w.rawStream(raw, encode(chunk(protocol.NewID(), 0), 1<<20), pattern(100))
			letNetworkDrain()
			if reset {
				check(w, bulk.Reset())
			} else {
				check(w, raw.Close())
			}
			wantError(w, (<-b.got).err, protocol.Unreachable)
			wantError(w, l.Err(), protocol.Unreachable)
		}
	})
}

func TestUnknownFramesAndOtherProtocolsAreHarmless(t *testing.T) {
	onBoth(t, func(w world) {
		raw := w.rawConn(w.start(ipB))
		identify := must(raw.OpenStream(w.Context()))
		must(identify.Write([]byte("\x13/multistream/1.0.0\n\x0f/ipfs/id/1.0.0\n")))
		const refusal = "\x13/multistream/1.0.0\n\x03na\n"
		if answer := must(io.ReadAll(io.LimitReader(identify, int64(len(refusal))))); string(answer) != refusal {
			w.Errorf("identify was answered %q", answer)
		}
		check(w, identify.Reset())
		s := w.rawStream(raw, plainHello(), []byte{200, 0, 0, 1, 0, 0, 0, 2, 0xff, 1, 2}, encode(&protocol.Ping{Nonce: 7}, 0))
		if pong := readUntil(w, s, protocol.TypePong).(*protocol.Pong); pong.Nonce != 7 {
			w.Errorf("got %+v", pong)
		}
	})
}

func TestBulkStreamThatOvertakesHelloWaitsForIt(t *testing.T) {
	simulate(t, func(w world) {
		b := w.start(ipB)
		raw := w.rawConn(b)
		control := w.rawStream(raw)
		letNetworkDrain()
		w.rawStream(raw, encode(chunk(protocol.NewID(), 0), 1), []byte("x"))
		letNetworkDrain()
		must(control.Write(plainHello()))
		check(w, (<-b.got).err)
	})
}

func TestDeclaredLengthCommitsLittleMemory(t *testing.T) {
	simulate(t, func(w world) {
		raw := w.rawConn(w.start(ipB))
		w.rawStream(raw, plainHello())
		letNetworkDrain()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		const streams = 32
		for range streams {
			w.rawStream(raw, encode(chunk(protocol.NewID(), 0), protocol.DefaultMaxBody), []byte("x"))
		}
		letNetworkDrain()
		runtime.ReadMemStats(&after)
		if each := (after.TotalAlloc - before.TotalAlloc) / streams; each < firstAllocation || each > 2*firstAllocation {
			w.Errorf("%d bytes for each body", each)
		}
	})
}

func TestConnectionWithoutHelloIsDropped(t *testing.T) {
	onBoth(t, func(w world) {
		b := w.start(ipB)
		for limit, stranger := range map[time.Duration]bool{acceptTimeout: true, handshakeTimeout: false} {
			b.distrust.Store(stranger)
			raw := w.rawConn(b)
			w.takes(limit, limit+time.Second, func() {
				_, err := raw.AcceptStream()
				wantError(w, err, nil)
			})
		}
	})
}

// plainQUIC is a peer that takes nothing from libp2p but its certificate.
func (w world) plainQUIC() (*quic.Transport, *tls.Config, Address) {
	identity := must(NewIdentity())
	config, _ := must(libp2ptls.NewIdentity(identity.key)).ConfigForPeer("")
	transport := &quic.Transport{Conn: must(w.Endpoint(ipC).ListenUDP(netip.MustParseAddrPort(ipC + ":4710")))}
	w.Cleanup(func() { _ = transport.Close() })
	return transport, config, must(ParseAddress(identity.String() + "@" + ipC))
}

func TestPlainQUICClientLinksWithoutDelay(t *testing.T) {
	simulate(t, func(w world) {
		b := w.start(ipB)
		transport, config, _ := w.plainQUIC()
		w.takes(0, 4*latency+time.Millisecond, func() {
			c := must(transport.Dial(w.Context(), net.UDPAddrFromAddrPort(netip.MustParseAddrPort(b.Addrs()[0])), config, nil))
			s := must(c.OpenStream())
			must(s.Write(append([]byte(preamble), plainHello()...)))
			readUntil(w, s, protocol.TypeHello)
			<-b.linked
		})
	})
}

func TestPlainQUICServerIsLinkedWithoutDelayOrNamedAsForeign(t *testing.T) {
	for answer, want := range map[string]error{
		preamble + string(plainHello()):    nil,
		"\x13/multistream/1.0.0\n\x03na\n": protocol.Violation,
	} {
		simulate(t, func(w world) {
			a := w.start(ipA)
			transport, config, address := w.plainQUIC()
			listener := must(transport.Listen(config, nil))
			go func() {
				s := must(must(listener.Accept(w.Context())).AcceptStream(w.Context()))
				must(s.Write([]byte(answer)))
			}()
			w.takes(0, 4*latency+time.Millisecond, func() {
				if _, err := a.Link(w.Context(), address); want != nil || err != nil {
					wantError(w, err, want, "does not speak /wilco/1")
				}
			})
		})
	}
}
