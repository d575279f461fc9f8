package transport

import (
	"bytes"
	"context"
	"io"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/pb"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/util"
)

// maxHopMessage is the limit of libp2p's relay client.
const maxHopMessage = 4 << 10

// hopRequest is one request to a relay, for a reservation or a circuit, that
// libp2p's client makes through facade. It belongs to one goroutine.
type hopRequest struct {
	facade *facade
	link   *Link           // to the relay
	ctx    context.Context // resets the stream, where libp2p would wait a minute
	stop   func() bool
	// status is the relay's answer, if one came. libp2p reports the refusal of a
	// circuit only as text, so the answer is decoded here on its way.
	status pb.Status
}

// newHopRequest holds l until the request is closed.
func (l *Link) newHopRequest(ctx context.Context) *hopRequest {
	r := &hopRequest{facade: l.host.facade(), link: l, ctx: ctx, stop: func() bool { return false }}
	r.facade.open = r.open
	l.Hold()
	return r
}

func (r *hopRequest) open(_ context.Context, _ PeerID, protocol string) (network.Stream, error) {
	s, err := r.link.openFor(r.ctx, protocol)
	if err != nil {
		return nil, err
	}
	r.stop = context.AfterFunc(r.ctx, func() { _ = s.Reset() })
	return &hopStream{Stream: s, status: &r.status}, nil
}

// close leaves the stream open, since it may have become a circuit.
func (r *hopRequest) close() {
	r.stop()
	r.link.Release()
}

// hopStream notes the status in a relay's first message, and passes every byte on.
type hopStream struct {
	network.Stream
	status *pb.Status
	reader io.Reader // nil until that message has been read
}

func (s *hopStream) Read(p []byte) (int, error) {
	if s.reader == nil {
		var seen bytes.Buffer
		var answer pb.HopMessage
		messages := util.NewDelimitedReader(io.TeeReader(s.Stream, &seen), maxHopMessage)
		defer messages.Close()
		if err := messages.ReadMsg(&answer); err != nil {
			return 0, err
		}
		*s.status, s.reader = answer.GetStatus(), io.MultiReader(&seen, s.Stream)
	}
	return s.reader.Read(p)
}
