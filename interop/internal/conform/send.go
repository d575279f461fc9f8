package conform

import (
	"bufio"
	"cmp"
	"encoding/hex"
	"errors"
	"strconv"
	"time"

	"github.com/wilco-p2p/wilco/interop/internal/plain"
	"github.com/wilco-p2p/wilco/protocol"
)

// offered are the operations in the runner's HELLO.
const offered = `[{"name":"work"},{"name":"charge"},{"name":"brief","timeout":30000}]`

// defaults fills in what a step leaves unsaid, as a correct peer would.
func (l *link) defaults(t protocol.Type, list args) args {
	ledger, ourStamp, theirStamp := l.latest()
	switch t {
	case protocol.TypeHello:
		if !l.dialled {
			list = list.or("ledger=$ledger trusted=true ops=%s", offered)
		}
		return list.or("version=1 stamp=%d", cmp.Or(ourStamp, 1000+uint64(l.play.linkCount.Load())))
	case protocol.TypePing, protocol.TypePong:
		return list.or("stamp=%d", ourStamp)
	case protocol.TypeRequest:
		return list.or("id=$x ledger=%v op=echo remaining=60000 attempt=1 stamp=%d hops=16", ledger, theirStamp)
	case protocol.TypeAttach:
		return list.or("id=$x ledger=%v", ledger)
	case protocol.TypeCancel:
		return list.or("id=$x ledger=%v remaining=60000", ledger)
	case protocol.TypeAck:
		return list.or("id=$x")
	case protocol.TypeAccepted, protocol.TypeChunk, protocol.TypeResult:
		return l.echoQuestion(t, list.or("id=$x"))
	default:
		return list
	}
}

func (l *link) echoQuestion(t protocol.Type, list args) args {
	id := l.play.vars.expand(list.take("id"))
	list = list.or("id=%s", id)
	q := l.question[id]
	if q == nil {
		return list
	}
	if req, ok := q.Header.(*protocol.Request); ok && t == protocol.TypeResult {
		list = list.or("attempt=%d", req.Attempt)
	}
	return list.or("asker=%s", q.asking().asker)
}

// build returns the bytes that a step sends.
func (l *link) build(name string, list args) ([]byte, error) {
	if name == "raw" {
		l.play.log.printf("%s → %v", l.name, list[0].value)
		l.sendingRaw()
		return hex.DecodeString(list.take("hex"))
	}
	extra, err := hex.DecodeString(list.take("extra"))
	if err != nil {
		return nil, err
	}
	cut, err := strconv.Atoi(cmp.Or(list.take("cut"), "0"))
	if err != nil {
		return nil, err
	}
	f, err := newFrame(name)
	if err != nil {
		return nil, err
	}
	if err := l.play.vars.fill(f, l.defaults(f.Header.Type(), list)); err != nil {
		return nil, err
	}
	b, err := l.encode(f, extra)
	return b[:max(len(b)-cut, 0)], err
}

func (l *link) send(name string, list args) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	b, err := l.build(name, list)
	if err != nil {
		return err
	}
	l.play.acted = time.Now()
	return l.write(l.control, b)
}

// bulk sends a frame on a stream of its own.
func (l *link) bulk(name string, list args) error {
	hold := list.take("hold") == "true"
	b, err := l.build(name, list)
	if err != nil {
		return err
	}
	l.play.acted = time.Now()
	stream, err := l.open(true)
	if err == nil {
		err = l.write(stream, b)
	}
	if hold {
		l.held = stream
	} else if err == nil {
		_ = stream.Close() // The testee may have closed the link already, and rightly.
	}
	return err
}

func (l *link) openControl(others ...string) (err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.control, err = l.open(false, others...)
	return err
}

// hello sends HELLO, and waits for the testee's.
func (l *link) hello(list args) error {
	if err := l.send("HELLO", list); err != nil {
		return err
	}
	ctx, cancel := l.play.patiently()
	defer cancel()
	return l.await(ctx, l.greeted)
}

// sync waits until the testee has read all that was sent on the control stream.
func (l *link) sync() error {
	nonce := args{}.or("nonce=%d", time.Now().UnixNano())
	if err := l.send("PING", nonce); err != nil {
		return err
	}
	return l.expect("await", "PONG", nonce)
}

// propose asks for a protocol that the testee cannot know, and resets the stream.
func (l *link) propose(other string) error {
	stream, err := l.conn.OpenStream()
	if err != nil {
		return lost(err)
	}
	defer stream.CancelRead(0)
	defer stream.CancelWrite(0)
	if err = stream.SetDeadline(time.Now().Add(l.play.patience)); err == nil {
		err = l.write(stream, plain.Messages(plain.Multistream, other))
	}
	if err == nil {
		err = plain.Expect(bufio.NewReader(stream), plain.Multistream, plain.NotAvailable)
	}
	if errors.Is(err, plain.ErrMessage) {
		return err
	}
	return lost(err)
}
