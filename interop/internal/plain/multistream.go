package plain

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// The fixed messages of multistream-select.
const (
	Multistream  = "/multistream/1.0.0"
	NotAvailable = "na"
)

const maxMessage = 1024

// ErrMessage marks a fault in what the peer wrote, rather than the loss of the stream.
var ErrMessage = errors.New("bad multistream-select message")

// Messages encodes multistream-select messages.
func Messages(texts ...string) (b []byte) {
	for _, text := range texts {
		b = append(binary.AppendUvarint(b, uint64(len(text)+1)), text+"\n"...)
	}
	return b
}

// Expect reads the given messages.
func Expect(r *bufio.Reader, texts ...string) error {
	for _, want := range texts {
		got, err := readMessage(r)
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("%w: %q, not %q", ErrMessage, got, want)
		}
	}
	return nil
}

// Agree answers an opener's proposals until it proposes protocol.
func Agree(r *bufio.Reader, w io.Writer, protocol string) error {
	_, err := w.Write(Messages(Multistream))
	if err == nil {
		err = Expect(r, Multistream)
	}
	for err == nil {
		var proposal string
		if proposal, err = readMessage(r); err != nil {
			break
		}
		if proposal == protocol {
			_, err = w.Write(Messages(protocol))
			break
		}
		_, err = w.Write(Messages(NotAvailable))
	}
	return err
}

func readMessage(r *bufio.Reader) (string, error) {
	n, err := binary.ReadUvarint(r)
	if err != nil {
		return "", err
	}
	if n > maxMessage {
		return "", fmt.Errorf("%w: it has %d bytes; the limit is %d", ErrMessage, n, maxMessage)
	}
	b := make([]byte, n)
	if _, err := io.ReadFull(r, b); err != nil {
		return "", err
	}
	text, ok := strings.CutSuffix(string(b), "\n")
	if !ok {
		return "", fmt.Errorf("%w: %q lacks its newline", ErrMessage, b)
	}
	return text, nil
}
