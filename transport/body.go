package transport

import (
	"io"

	"github.com/wilco-p2p/wilco/protocol"
)

// Body is a frame's body, which may still be on its way. It is valid only during
// Receiver.Receive.
type Body struct {
	reader   *reader
	length   int
	consumed bool
	data     []byte
	err      error
}

// Len is the length that the frame declares.
func (b *Body) Len() int { return b.length }

// Read waits for the whole body, and returns it in a new slice that the caller
// owns, or nil if it is empty. An error means that the link is closing. So does
// reading more than 1 KiB from a stranger.
func (b *Body) Read() ([]byte, error) {
	if b.consumed || b.length == 0 {
		return b.data, b.err
	}
	b.consumed = true
	b.data, b.err = b.read()
	if b.err != nil {
		b.reader.link.Close(b.err)
	}
	return b.data, b.err
}

func (b *Body) read() ([]byte, error) {
	if b.length > maxStrangerBody && b.reader.link.isStranger() {
		return nil, errorf(protocol.TooLarge, "a body has %d bytes; the limit for a stranger is %d", b.length, maxStrangerBody)
	}
	var data []byte
	for len(data) < b.length {
		arrived := data
		data = make([]byte, min(b.length, max(firstAllocation, allocationGrowth*len(arrived))))
		if _, err := io.ReadFull(b.reader.buffer, data[copy(data, arrived):]); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// discard skips the body if it was not read, and lets go of it if it was.
func (b *Body) discard() error {
	if !b.consumed {
		b.consumed = true
		_, b.err = b.reader.buffer.Discard(b.length)
	}
	b.data = nil
	return b.err
}
