package protocol

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/fxamacker/cbor/v2"
)

// PrefixSize is the length of a frame's prefix: one byte of type, three of
// header length and four of body length, big-endian.
const PrefixSize = 8

const (
	maxBodyLength = math.MaxInt32
	maxNesting    = 16
	maxMapPairs   = 1024
	maxArrayItems = 4096
)

// The modes are immutable, and their constant options cannot be refused.
var (
	encoder, _ = cbor.EncOptions{Sort: cbor.SortCoreDeterministic}.UserBufferEncMode()
	decoder, _ = cbor.DecOptions{
		DupMapKey:         cbor.DupMapKeyEnforcedAPF,
		IndefLength:       cbor.IndefLengthForbidden,
		TagsMd:            cbor.TagsForbidden,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		MaxNestedLevels:   maxNesting,
		MaxMapPairs:       maxMapPairs,
		MaxArrayElements:  maxArrayItems,
	}.DecMode()
)

// Prefix says what follows it, so that limits are checked before allocating.
type Prefix struct {
	Type   Type
	Header int
	Body   int
}

// ParsePrefix reads a prefix and holds it to MaxHeader and maxBody.
func ParsePrefix(b [PrefixSize]byte, maxBody int) (Prefix, error) {
	t := Type(b[0])
	header := binary.BigEndian.Uint32(b[:4]) & 0xffffff
	body := binary.BigEndian.Uint32(b[4:])
	if header > MaxHeader {
		return Prefix{}, Faultf(TooLarge, RanNo, "%v has a header of %d bytes; the limit is %d", t, header, MaxHeader)
	}
	if int64(body) > int64(maxBody) {
		return Prefix{}, Faultf(TooLarge, RanNo, "%v has a body of %d bytes; the limit is %d", t, body, maxBody)
	}
	return Prefix{Type: t, Header: int(header), Body: int(body)}, nil
}

// Encode appends f's prefix and header to buf. The caller appends the body,
// which is bodyLen long. On error buf is unchanged.
func Encode(buf *bytes.Buffer, f Frame, bodyLen int) error {
	start := buf.Len()
	var prefix [PrefixSize]byte
	buf.Write(prefix[:])
	err := encoder.MarshalToBuffer(f, buf)
	header := buf.Len() - start - PrefixSize
	if err == nil && (header > MaxHeader || bodyLen > maxBodyLength) {
		err = Faultf(TooLarge, RanNo, "%v has a header of %d bytes and a body of %d; the limits are %d and %d",
			f.Type(), header, bodyLen, MaxHeader, maxBodyLength)
	}
	if err != nil {
		buf.Truncate(start)
		return err
	}
	b := buf.Bytes()[start:]
	binary.BigEndian.PutUint32(b, uint32(f.Type())<<24|uint32(header))
	binary.BigEndian.PutUint32(b[4:], uint32(bodyLen))
	return nil
}

// Decode fills f, which must be empty, from its CBOR header. It keeps no
// reference to header.
func Decode(header []byte, f Frame) error {
	err := decoder.Unmarshal(header, f)
	if err == nil {
		_, err = shapes[f.Type()].match(header)
	}
	if err == nil {
		err = f.check()
	}
	if err != nil {
		return Faultf(Violation, RanNo, "malformed %v: %v", f.Type(), err)
	}
	return nil
}
