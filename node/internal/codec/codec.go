// Package codec turns values into bodies and back, for typed calls and streams.
package codec

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/fxamacker/cbor/v2"
)

// Codec is one encoding.
type Codec struct {
	Name      string
	Marshal   func(any) ([]byte, error)
	Unmarshal func([]byte, any) error
	// separator follows each value of a stream, which newDecoder reads.
	separator  string
	newDecoder func(io.Reader) decoder
}

type decoder interface{ Decode(any) error }

// JSON writes a stream as lines.
func JSON() Codec {
	return Codec{"JSON", json.Marshal, json.Unmarshal, "\n", func(r io.Reader) decoder { return json.NewDecoder(r) }}
}

// CBOR sorts map keys, so that equal values make equal bodies and a key that is used
// again is no conflict. It writes a stream as a sequence (RFC 8742).
func CBOR() Codec {
	return Codec{"CBOR", sortedCBOR.Marshal, cbor.Unmarshal, "", func(r io.Reader) decoder { return cbor.NewDecoder(r) }}
}

var sortedCBOR, _ = cbor.EncOptions{Sort: cbor.SortCoreDeterministic, Time: cbor.TimeRFC3339Nano}.EncMode()

// DecodeReply is Unmarshal, with an error for a caller to read.
func (c Codec) DecodeReply(reply []byte, into any) error {
	if err := c.Unmarshal(reply, into); err != nil {
		return c.unexpected(err)
	}
	return nil
}

func (c Codec) unexpected(err error) error {
	return fmt.Errorf("the reply is not the %s that was expected: %w", c.Name, err)
}
