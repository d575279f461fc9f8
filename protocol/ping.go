package protocol

// PingPadding is the length of a PING's body. A shorter packet draws no
// stateless reset from a peer that has restarted.
const PingPadding = 64

// Ping asks for a Pong.
type Ping struct {
	Nonce uint64 `cbor:"1,keyasint,omitempty"`
	Stamp uint64 `cbor:"2,keyasint,omitempty"`
}

// Type implements Frame.
func (*Ping) Type() Type { return TypePing }

func (*Ping) check() error { return nil }

// Pong answers a Ping. With no Nonce it is unprompted: the sender is alive and
// taking in a large body.
type Pong struct {
	Nonce uint64 `cbor:"1,keyasint,omitempty"`
	Stamp uint64 `cbor:"2,keyasint,omitempty"`
}

// Type implements Frame.
func (*Pong) Type() Type { return TypePong }

func (*Pong) check() error { return nil }

// GoAway with the code Draining says: start nothing new here. With any other
// code it gives the reason for which the sender is closing the link.
type GoAway struct {
	Code    Code   `cbor:"1,keyasint"`
	Message string `cbor:"2,keyasint,omitempty"`
}

// Type implements Frame.
func (*GoAway) Type() Type { return TypeGoAway }

func (g *GoAway) check() error { return g.Code.check() }
