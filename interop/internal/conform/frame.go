package conform

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

type frame struct {
	Header protocol.Frame
	Body   []byte
	at     time.Time // when it arrived
}

func newFrame(name string) (*frame, error) {
	for t := protocol.TypeHello; t <= protocol.TypeGoAway; t++ {
		if t.String() == name {
			return &frame{Header: protocol.New(t)}, nil
		}
	}
	return nil, fmt.Errorf("there is no frame %q", name)
}

func (f *frame) String() string {
	text := f.Header.Type().String() + describe(f.Header)
	if len(f.Body) > 0 {
		text += " body=" + abridge(string(f.Body))
	}
	return text
}

// encode returns the frame's bytes, with extra as one more key and value in its header.
func (f *frame) encode(extra []byte) ([]byte, error) {
	var buf bytes.Buffer
	if err := protocol.Encode(&buf, f.Header, len(f.Body)); err != nil {
		return nil, err
	}
	b := append(buf.Bytes(), extra...)
	if len(extra) > 0 {
		binary.BigEndian.PutUint32(b, binary.BigEndian.Uint32(b)+uint32(len(extra)))
		b[protocol.PrefixSize]++ // No header has so many keys that their count needs a second byte.
	}
	return append(b, f.Body...), nil
}

// readFrame skips frames of unknown type. It returns io.EOF only between frames.
func readFrame(r io.Reader) (*frame, error) {
	for {
		var prefix [protocol.PrefixSize]byte
		if _, err := io.ReadFull(r, prefix[:]); err != nil {
			return nil, err
		}
		p, err := protocol.ParsePrefix(prefix, protocol.DefaultMaxBody)
		if err != nil {
			return nil, err
		}
		rest := make([]byte, p.Header+p.Body)
		if _, err := io.ReadFull(r, rest); err != nil {
			return nil, io.ErrUnexpectedEOF
		}
		if header := protocol.New(p.Type); header != nil {
			return &frame{header, rest[p.Header:], time.Now()}, protocol.Decode(rest[:p.Header], header)
		}
	}
}

// split makes one frame of each chunk in a CHUNK, so that cases need not care
// how they were packed.
func (f *frame) split() ([]*frame, error) {
	c, ok := f.Header.(*protocol.Chunk)
	if !ok {
		return []*frame{f}, nil
	}
	chunks, err := c.Split(f.Body)
	frames := make([]*frame, len(chunks))
	for i, chunk := range chunks {
		frames[i] = &frame{&protocol.Chunk{ID: c.ID, Asker: c.Asker, Run: c.Run, Seq: c.Seq + uint64(i)}, chunk, f.at}
	}
	return frames, err
}

func isQuestion(t protocol.Type) bool {
	return t == protocol.TypeRequest || t == protocol.TypeAttach || t == protocol.TypeCancel
}

func isAnswer(t protocol.Type) bool {
	return t == protocol.TypeAccepted || t == protocol.TypeChunk || t == protocol.TypeResult
}

// asking is what an answer echoes of its question.
type asking struct{ id, asker string }

// asking is for questions and answers, which all have these fields.
func (f *frame) asking() (a asking) {
	a.id, _ = get(f, "id")
	a.asker, _ = get(f, "asker")
	return a
}
