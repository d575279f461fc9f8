package protocol

import (
	"errors"
	"fmt"
)

// Hello opens a link, and is sent again whenever its content changes.
type Hello struct {
	Version uint64 `cbor:"1,keyasint"`
	// Features are the extensions that the sender understands, and Requires
	// those without which it cannot work.
	Features []string `cbor:"2,keyasint,omitempty"`
	Requires []string `cbor:"3,keyasint,omitempty"`
	Stamp    uint64   `cbor:"4,keyasint,omitempty"`
	// Ledger is zero for a process that only calls.
	Ledger    ID        `cbor:"5,keyasint,omitzero"`
	Limits    Limits    `cbor:"6,keyasint,omitzero"`
	Liveness  Liveness  `cbor:"7,keyasint,omitzero"`
	Retention Retention `cbor:"8,keyasint,omitzero"`
	// Trusted says that the sender has granted the other side something, and
	// Ops are the operations that it may call.
	Trusted bool `cbor:"9,keyasint,omitempty"`
	Ops     []Op `cbor:"10,keyasint,omitempty"`
	// Addrs are multiaddrs at which the sender can be dialled.
	Addrs []string `cbor:"11,keyasint,omitempty"`
	// Observed is the multiaddr at which a relay sees the other side.
	Observed string `cbor:"12,keyasint,omitempty"`
	// Former are IDs that the ledger had before it was renewed. It still answers
	// for the records that it has from then.
	Former IDs `cbor:"13,keyasint,omitempty"`
}

// Limits are what a node accepts. An absent value is the default.
type Limits struct {
	Body      uint64 `cbor:"1,keyasint,omitempty"`
	Header    uint64 `cbor:"2,keyasint,omitempty"`
	Hops      uint64 `cbor:"3,keyasint,omitempty"`
	PeerBytes uint64 `cbor:"4,keyasint,omitempty"`
	NodeBytes uint64 `cbor:"5,keyasint,omitempty"`
}

// Liveness is how a node judges a link on which its calls wait.
type Liveness struct {
	Interval  Millis `cbor:"1,keyasint,omitempty"`
	DeadAfter Millis `cbor:"2,keyasint,omitempty"`
	// Instance is a random number that a process keeps for as long as it runs. It
	// tells a peer that was only silent from one that has restarted.
	Instance uint64 `cbor:"3,keyasint,omitempty"`
}

// Retention is how long a node's ledger remembers.
type Retention struct {
	Grace Millis `cbor:"1,keyasint,omitempty"`
	Keys  Millis `cbor:"2,keyasint,omitempty"`
}

// Op describes an operation to a caller.
type Op struct {
	Name       string `cbor:"1,keyasint"`
	Timeout    Millis `cbor:"2,keyasint,omitempty"`
	Idempotent bool   `cbor:"3,keyasint,omitempty"`
}

// Type implements Frame.
func (*Hello) Type() Type { return TypeHello }

// Op finds an advertised operation.
func (h *Hello) Op(name string) (Op, bool) {
	for _, op := range h.Ops {
		if op.Name == name {
			return op, true
		}
	}
	return Op{}, false
}

// MaxBody is the longest body that the sender accepts.
func (h *Hello) MaxBody() int {
	if h.Limits.Body == 0 {
		return DefaultMaxBody
	}
	return int(min(h.Limits.Body, maxBodyLength))
}

// Agree reports why this implementation cannot talk to the sender.
func (h *Hello) Agree() error {
	if h.Version != Version {
		return Faultf(Violation, RanNo, "the peer speaks version %d, and this node speaks %d", h.Version, Version)
	}
	if len(h.Requires) > 0 {
		return Faultf(Violation, RanNo, "the peer requires the features %q, which this node lacks", h.Requires)
	}
	return nil
}

func (h *Hello) check() error {
	if h.Version == 0 {
		return errors.New("no version")
	}
	if err := h.Former.check(); err != nil {
		return err
	}
	for _, op := range h.Ops {
		if err := CheckOp(op.Name); err != nil {
			return fmt.Errorf("advertised %w", err)
		}
	}
	return nil
}
