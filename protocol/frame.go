package protocol

import (
	"errors"
	"fmt"
)

// Type is a frame's first byte.
type Type uint8

// The frame types of version 1.
const (
	TypeHello Type = iota + 1
	TypeRequest
	TypeAccepted
	TypeChunk
	TypeAck
	TypeResult
	TypeAttach
	TypeCancel
	TypeForget
	TypePing
	TypePong
	TypeGoAway
)

// Frame is the header of a frame. Its body travels beside it, as plain bytes.
type Frame interface {
	Type() Type
	check() error
}

// New returns an empty frame of type t, or nil for a type that this version
// does not know and so ignores.
func New(t Type) Frame {
	switch t {
	case TypeHello:
		return new(Hello)
	case TypeRequest:
		return new(Request)
	case TypeAccepted:
		return new(Accepted)
	case TypeChunk:
		return new(Chunk)
	case TypeAck:
		return new(Ack)
	case TypeResult:
		return new(Result)
	case TypeAttach:
		return new(Attach)
	case TypeCancel:
		return new(Cancel)
	case TypeForget:
		return new(Forget)
	case TypePing:
		return new(Ping)
	case TypePong:
		return new(Pong)
	case TypeGoAway:
		return new(GoAway)
	}
	return nil
}

func (t Type) String() string {
	names := [...]string{
		"HELLO", "REQUEST", "ACCEPTED", "CHUNK", "ACK", "RESULT",
		"ATTACH", "CANCEL", "FORGET", "PING", "PONG", "GOAWAY",
	}
	if t < TypeHello || t > TypeGoAway {
		return fmt.Sprintf("frame type %d", uint8(t))
	}
	return names[t-TypeHello]
}

func checkID(id ID) error {
	if id.IsZero() {
		return errors.New("no request ID")
	}
	return nil
}

// checkAddress checks the fields that every frame from a caller to a receiver carries.
func checkAddress(id, ledger ID) error {
	if ledger.IsZero() {
		return errors.New("no ledger ID")
	}
	return checkID(id)
}
