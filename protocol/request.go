package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"unicode/utf8"
)

// Kind is the origin of a request's ID, which decides how long its record lasts.
type Kind uint8

const (
	// KindCall is a generated ID, remembered until FORGET or its deadline plus the grace.
	KindCall Kind = iota
	// KindKey is a key or a named step, remembered for the key retention after it ends.
	KindKey
	// KindSend is a generated ID that outlives its caller's process. It is
	// remembered until FORGET, or for the key retention past its deadline.
	KindSend
)

func (k Kind) check() error {
	if k > KindSend {
		return fmt.Errorf("unknown kind %d", k)
	}
	return nil
}

// Request asks for a run. It is safe to send any number of times.
type Request struct {
	ID ID `cbor:"1,keyasint"`
	// Asker tells apart callers that follow one ID over one link. Every answer
	// echoes it.
	Asker     uint64 `cbor:"2,keyasint,omitempty"`
	Ledger    ID     `cbor:"3,keyasint"`
	Op        string `cbor:"4,keyasint"`
	Remaining Millis `cbor:"5,keyasint"`
	Attempt   uint64 `cbor:"6,keyasint"`
	Stamp     uint64 `cbor:"7,keyasint"`
	// Hops is how many receivers, this one included, the chain may still reach.
	Hops        uint64 `cbor:"8,keyasint"`
	Kind        Kind   `cbor:"9,keyasint,omitempty"`
	TraceParent string `cbor:"10,keyasint,omitempty"`
	TraceState  string `cbor:"11,keyasint,omitempty"`
	// Path holds a random token for each run above this request in its chain,
	// by which a node knows its own ancestors.
	Path []uint64 `cbor:"12,keyasint,omitempty"`
	Meta Meta     `cbor:"13,keyasint,omitempty"`
	// Elsewhere says that the same work may have started at another peer, whose
	// steps this receiver's ledger does not show.
	Elsewhere bool `cbor:"14,keyasint,omitempty"`
}

// Type implements Frame.
func (*Request) Type() Type { return TypeRequest }

func (r *Request) check() error {
	if r.Attempt == 0 {
		return errors.New("no attempt number")
	}
	return errors.Join(checkAddress(r.ID, r.Ledger), r.Kind.check())
}

// Meta is application metadata, which the protocol carries and never reads.
type Meta map[string]string

// Check reports why m cannot be sent.
func (m Meta) Check() error {
	size := 0
	for k, v := range m {
		if !utf8.ValidString(k) || !utf8.ValidString(v) {
			return fmt.Errorf("metadata %q is not valid UTF-8", k)
		}
		size += len(k) + len(v)
	}
	if size > maxMeta || len(m) > maxMapPairs {
		return fmt.Errorf("metadata has %d entries and %d bytes; the limits are %d and %d", len(m), size, maxMapPairs, maxMeta)
	}
	return nil
}

// Attach asks for the state of a request, and follows it if it is under way. It starts nothing.
type Attach struct {
	ID     ID     `cbor:"1,keyasint"`
	Asker  uint64 `cbor:"2,keyasint,omitempty"`
	Ledger ID     `cbor:"3,keyasint"`
	// Next is the first chunk that the caller lacks, of the run named Run.
	Next uint64 `cbor:"4,keyasint,omitempty"`
	Run  uint32 `cbor:"5,keyasint,omitempty"`
	// Content is given by the caller of a keyed request.
	Content *Content `cbor:"7,keyasint,omitempty"`
}

// Content is the fingerprints of the request that a caller sent under a key. A
// record of another request is a conflict. An absent one matches any.
type Content struct {
	Body []byte `cbor:"1,keyasint,omitempty"`
	Meta []byte `cbor:"2,keyasint,omitempty"`
}

func (c *Content) check() error {
	const size = len(Fingerprint{})
	if c != nil && (c.Body != nil && len(c.Body) != size || c.Meta != nil && len(c.Meta) != size) {
		return fmt.Errorf("a fingerprint has %d bytes", size)
	}
	return nil
}

// Type implements Frame.
func (*Attach) Type() Type { return TypeAttach }

func (a *Attach) check() error { return errors.Join(checkAddress(a.ID, a.Ledger), a.Content.check()) }

// Cancel asks for a request to stop, and is answered with its state.
type Cancel struct {
	ID     ID     `cbor:"1,keyasint"`
	Asker  uint64 `cbor:"2,keyasint,omitempty"`
	Ledger ID     `cbor:"3,keyasint"`
	Reason string `cbor:"4,keyasint,omitempty"`
	// Remaining and Kind are the request's. They size the tombstone that stops
	// a REQUEST which the CANCEL overtook. With no Remaining, no tombstone is left.
	Remaining Millis `cbor:"5,keyasint,omitempty"`
	Kind      Kind   `cbor:"6,keyasint,omitempty"`
	// Content is as in Attach.
	Content *Content `cbor:"7,keyasint,omitempty"`
}

// Type implements Frame.
func (*Cancel) Type() Type { return TypeCancel }

func (c *Cancel) check() error {
	return errors.Join(checkAddress(c.ID, c.Ledger), c.Kind.check(), c.Content.check())
}

// Forget says that the caller has these results and will never ask again.
type Forget struct {
	// Drop are requests of which no frame can still be in flight.
	Drop IDs `cbor:"1,keyasint,omitempty"`
	// Bury are the others, which must leave a tombstone.
	Bury IDs `cbor:"2,keyasint,omitempty"`
}

// Type implements Frame.
func (*Forget) Type() Type { return TypeForget }

func (f *Forget) check() error { return cmp.Or(f.Drop.check(), f.Bury.check()) }

// IDs is a list of IDs, packed end to end.
type IDs []byte

// Append adds id to the list.
func (l IDs) Append(id ID) IDs { return append(l, id[:]...) }

// Len is the number of IDs.
func (l IDs) Len() int { return len(l) / len(ID{}) }

// At is the i'th ID.
func (l IDs) At(i int) ID { return ID(l[i*len(ID{}):]) }

// Contains reports whether id is in the list.
func (l IDs) Contains(id ID) bool {
	for i := range l.Len() {
		if l.At(i) == id {
			return true
		}
	}
	return false
}

func (l IDs) check() error {
	if len(l)%len(ID{}) != 0 {
		return errors.New("a list of IDs is not a multiple of 16 bytes long")
	}
	return nil
}
