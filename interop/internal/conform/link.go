package conform

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/wilco-p2p/wilco/interop/internal/inbox"
	"github.com/wilco-p2p/wilco/interop/internal/plain"
	"github.com/wilco-p2p/wilco/protocol"
)

var errClosed = errors.New("the link closed")

// lost marks the error of a stream, which the testee may cause at any moment by closing the link.
func lost(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %q", errClosed, err.Error())
}

// A link is one connection to the testee. By itself it only answers PINGs and
// refuses other protocols; all else is up to the case.
type link struct {
	monitor
	play    *play
	name    string // in the log: the links of a case are numbered from 1
	conn    *quic.Conn
	dialled bool
	frames  inbox.Inbox[*frame]
	greeted chan struct{} // closes with the testee's first frame
	greet   sync.Once
	muted   atomic.Bool
	resumed atomic.Pointer[chan struct{}] // closes when the latest stall ends

	writing sync.Mutex // held from reading the stamp of a frame for control to writing it
	control *quic.Stream

	// Only the case's own goroutine uses these.
	held     *quic.Stream      // the newest bulk stream that was left open
	question map[string]*frame // the last that the case took, by ID
}

func (p *play) newLink(conn *quic.Conn, dialled bool) *link {
	l := &link{
		play: p, conn: conn, dialled: dialled, name: fmt.Sprint("link ", p.linkCount.Add(1)),
		greeted: make(chan struct{}), question: map[string]*frame{},
	}
	p.log.printf("%s opened", l.name)
	p.tasks.Go(l.acceptStreams)
	return l
}

func (l *link) acceptStreams() {
	defer l.close()
	for {
		stream, err := l.conn.AcceptStream(l.play.ctx)
		if err != nil {
			l.play.log.printf("%s closed: %q", l.name, err)
			l.frames.Close(errClosed)
			return
		}
		l.play.tasks.Go(func() { l.serve(stream) })
	}
}

func (l *link) close() { _ = l.conn.CloseWithError(0, "") } // It never fails.

// serve reads a stream that the testee opened.
func (l *link) serve(stream *quic.Stream) {
	defer stream.Close()
	r := bufio.NewReader(stream)
	if plain.Agree(r, stream, protocol.Name) != nil {
		return // It was for another protocol.
	}
	l.writing.Lock()
	bulk := l.dialled || l.control != nil
	if !bulk {
		l.control = stream
	}
	l.writing.Unlock()
	l.read(r, bulk)
	if !bulk {
		<-l.conn.Context().Done() // Leave it to the testee to close the link.
	}
}

// open starts a stream. Without waiting it proposes the given protocols, which
// the testee must refuse, and then Wilco.
func (l *link) open(bulk bool, others ...string) (*quic.Stream, error) {
	ctx, cancel := l.play.patiently()
	defer cancel()
	stream, err := l.conn.OpenStreamSync(ctx)
	if err != nil {
		return nil, lost(err)
	}
	proposals, answers := []string{plain.Multistream}, []string{plain.Multistream}
	for _, other := range others {
		proposals, answers = append(proposals, other), append(answers, plain.NotAvailable)
	}
	l.play.tasks.Go(func() {
		r := bufio.NewReader(stream)
		if err := plain.Expect(r, append(answers, protocol.Name)...); errors.Is(err, plain.ErrMessage) {
			l.play.fail(fmt.Errorf("M1: %w", err))
		} else if err == nil && !bulk {
			l.read(r, false)
		} else if n, _ := io.CopyN(io.Discard, r, 1); n > 0 {
			l.play.fail(errors.New("L6: it wrote to a bulk stream that it did not open"))
		}
	})
	return stream, l.write(stream, plain.Messages(append(proposals, protocol.Name)...))
}

func (l *link) read(r io.Reader, bulk bool) {
	for {
		l.awaitResume()
		f, err := readFrame(r)
		if err == nil {
			err = l.receive(f, bulk)
		} else if _, malformed := errors.AsType[*protocol.Fault](err); malformed {
			err = fmt.Errorf("F2: %w", err)
		} else {
			return
		}
		if err != nil {
			l.play.fail(err)
			return
		}
	}
}

func (l *link) receive(f *frame, bulk bool) error {
	if !l.play.tamper(f, true) {
		return nil
	}
	l.play.log.printf("%s ← %v", l.name, f)
	if err := l.received(f, bulk); err != nil {
		return err
	}
	frames, err := f.split()
	if err != nil {
		return fmt.Errorf("S1: %w", err)
	}
	for _, f := range frames {
		l.frames.Put(f)
	}
	l.greet.Do(func() {
		close(l.greeted)
		l.play.underWay()
		if !l.dialled {
			l.play.callers.Put(l)
		}
	})
	if ping, ok := f.Header.(*protocol.Ping); ok && !l.muted.Load() {
		l.answer(ping)
	}
	return nil
}

func (l *link) answer(ping *protocol.Ping) {
	l.writing.Lock()
	defer l.writing.Unlock()
	_, stamp, _ := l.latest()
	if b, err := l.encode(&frame{Header: &protocol.Pong{Nonce: ping.Nonce, Stamp: stamp}}, nil); err == nil {
		_ = l.write(l.control, b) // A link that has closed is for the case to judge.
	}
}

// encode returns the bytes of a frame that is about to be sent.
func (l *link) encode(f *frame, extra []byte) ([]byte, error) {
	l.sending(f)
	l.play.log.printf("%s → %v", l.name, f)
	if !l.play.tamper(f, false) {
		return nil, nil
	}
	return f.encode(extra)
}

func (l *link) write(stream *quic.Stream, b []byte) error {
	err := stream.SetWriteDeadline(time.Now().Add(l.play.patience))
	if l.play.drip.Load() {
		for ; len(b) > 1 && err == nil; b = b[1:] {
			_, err = stream.Write(b[:1])
			time.Sleep(time.Millisecond)
		}
	}
	if err == nil {
		_, err = stream.Write(b)
	}
	return lost(err)
}

// await waits for done, unless the link closes first.
func (l *link) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-l.conn.Context().Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case <-done:
		return nil
	default:
		return errClosed
	}
}
