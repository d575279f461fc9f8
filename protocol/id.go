package protocol

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
)

// ID names a request or a ledger. The zero ID names nothing.
type ID [16]byte

// NewID returns a random ID.
func NewID() ID {
	var id ID
	rand.Read(id[:])
	return id
}

// KeyID is the ID of a request that its caller keyed.
func KeyID(op, key string) ID {
	sum := hash("wilco/1 key", op, key)
	return ID(sum[:len(ID{})])
}

// StepID is the ID of the named step of a running request. caller is the text
// form of the peer ID of that request's caller.
func StepID(caller string, parent ID, name string) ID {
	sum := hash("wilco/1 step", caller, string(parent[:]), name)
	return ID(sum[:len(ID{})])
}

// GlobalID names a request among those of all callers. caller is the text form of
// its caller's peer ID.
func GlobalID(caller string, id ID) ID {
	sum := hash("wilco/1 global", caller, string(id[:]))
	return ID(sum[:len(ID{})])
}

// Fingerprint tells a duplicate from another request under the same ID.
type Fingerprint [sha256.Size]byte

// Conflicts reports whether f and g are both known, and differ. A zero
// fingerprint is one that was not recorded or not given.
func (f Fingerprint) Conflicts(g Fingerprint) bool {
	return f != g && f != Fingerprint{} && g != Fingerprint{}
}

// NewFingerprint hashes an operation and a body.
func NewFingerprint(op string, body []byte) Fingerprint {
	var sum Fingerprint
	h := sha256.New()
	h.Write(appendFields(make([]byte, 0, 64), "wilco/1 request", op))
	h.Write(body)
	h.Sum(sum[:0])
	return sum
}

func hash(fields ...string) [sha256.Size]byte {
	return sha256.Sum256(appendFields(nil, fields...))
}

// appendFields prefixes each field with its length, so that no two lists of
// fields hash alike.
func appendFields(b []byte, fields ...string) []byte {
	for _, f := range fields {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(f))), f...)
	}
	return b
}

// ParseID reads the 32 hexadecimal digits that String writes, in either case.
func ParseID(s string) (ID, error) {
	b, err := hex.DecodeString(strings.TrimSpace(s))
	if err != nil || len(b) != len(ID{}) {
		return ID{}, fmt.Errorf("%q is not a request ID, which is 32 hexadecimal digits", s)
	}
	return ID(b), nil
}

// IsZero reports whether id names nothing.
func (id ID) IsZero() bool { return id == ID{} }

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

// MarshalBinary spares the CBOR library the reflection on each byte of an array.
// The result shares id's memory.
func (id *ID) MarshalBinary() ([]byte, error) { return id[:], nil }

// UnmarshalBinary refuses a byte string of another length, which the CBOR
// library would otherwise pad or cut.
func (id *ID) UnmarshalBinary(b []byte) error {
	if len(b) != len(id) {
		return fmt.Errorf("an ID has %d bytes, not %d", len(id), len(b))
	}
	*id = ID(b)
	return nil
}
