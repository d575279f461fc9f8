package transport

import (
	"bytes"
	"testing"

	"github.com/wilco-p2p/wilco/protocol"
)

func TestBodiesOfEverySizeCrossBothWays(t *testing.T) {
	onBoth(t, func(w world) {
		a, b, ab, ba := w.pair()
		for _, size := range []int{0, 1, maxSmallBody, maxSmallBody + 1, protocol.MaxControlBody + 1, firstAllocation + 1} {
			body := pattern(size)
			send(w, ab, body)
			send(w, ba, body)
			for _, d := range []delivery{<-a.got, <-b.got} {
				if d.err != nil || !bytes.Equal(d.body, body) || size == 0 && d.body != nil {
					w.Errorf("sent %d bytes, got %d and %v", size, len(d.body), d.err)
				}
			}
		}
	})
}

func TestRealSocketsLinkOverQUIC(t *testing.T) {
	a, b := startProcess(t, callerOnly), startProcess(t)
	l, err := a.Link(t.Context(), Address{b.ID(), b.address().Addrs[:1]})
	check(t, err)
	send(t, l, []byte("over"))
	if d := <-b.got; string(d.body) != "over" || l.Addr() != "quic "+b.Addrs()[0] {
		t.Errorf("got %q by %s", d.body, l.Addr())
	}
}
