package protocol

import "errors"

// Accepted says that a request is queued or running and its RESULT will follow.
type Accepted struct {
	ID    ID     `cbor:"1,keyasint"`
	Asker uint64 `cbor:"2,keyasint,omitempty"`
	// Running means that the handler has started.
	Running bool `cbor:"3,keyasint,omitempty"`
}

// Type implements Frame.
func (*Accepted) Type() Type { return TypeAccepted }

func (a *Accepted) check() error { return checkID(a.ID) }

// Chunk is a numbered piece of a streamed reply.
type Chunk struct {
	ID    ID     `cbor:"1,keyasint"`
	Asker uint64 `cbor:"2,keyasint,omitempty"`
	// Run is a random, nonzero name for the run that wrote the chunk, so that
	// two runs of an idempotent request are never spliced.
	Run uint32 `cbor:"3,keyasint"`
	Seq uint64 `cbor:"4,keyasint,omitempty"`
	// Cuts lets one frame carry several chunks, numbered from Seq. It gives the
	// length of each but the last, which is the rest of the body.
	Cuts []uint32 `cbor:"5,keyasint,omitempty"`
}

// Split cuts the frame's body into its chunks.
func (c *Chunk) Split(body []byte) ([][]byte, error) {
	chunks := make([][]byte, 0, len(c.Cuts)+1)
	for _, cut := range c.Cuts {
		if cut == 0 || uint64(cut) >= uint64(len(body)) {
			return nil, Faultf(Violation, RanNo, "malformed CHUNK: its cuts do not fit its body")
		}
		chunks, body = append(chunks, body[:cut:cut]), body[cut:]
	}
	if len(body) == 0 {
		return nil, Faultf(Violation, RanNo, "malformed CHUNK: it is empty")
	}
	return append(chunks, body), nil
}

// Type implements Frame.
func (*Chunk) Type() Type { return TypeChunk }

func (c *Chunk) check() error { return errors.Join(checkID(c.ID), checkRun(c.Run)) }

// Ack says that the application has read every chunk before Next.
type Ack struct {
	ID   ID     `cbor:"1,keyasint"`
	Run  uint32 `cbor:"3,keyasint"`
	Next uint64 `cbor:"4,keyasint"`
}

// Type implements Frame.
func (*Ack) Type() Type { return TypeAck }

func (a *Ack) check() error { return errors.Join(checkID(a.ID), checkRun(a.Run)) }

// Result ends a request or refuses an attempt. The reply is the request's
// chunks followed by this frame's body.
type Result struct {
	ID    ID     `cbor:"1,keyasint"`
	Asker uint64 `cbor:"2,keyasint,omitempty"`
	// Attempt is the REQUEST that this answers; zero answers an ATTACH or CANCEL.
	Attempt  uint64 `cbor:"3,keyasint,omitempty"`
	Fault    *Fault `cbor:"4,keyasint,omitempty"`
	Replayed bool   `cbor:"5,keyasint,omitempty"`
	Queued   Micros `cbor:"6,keyasint,omitempty"`
	Worked   Micros `cbor:"7,keyasint,omitempty"`
	// Chunks is how many chunks the run named Run wrote.
	Chunks uint64 `cbor:"8,keyasint,omitempty"`
	Run    uint32 `cbor:"9,keyasint,omitempty"`
	Meta   Meta   `cbor:"10,keyasint,omitempty"`
}

// Type implements Frame.
func (*Result) Type() Type { return TypeResult }

func (r *Result) check() error {
	err := checkID(r.ID)
	if r.Chunks > 0 {
		err = errors.Join(err, checkRun(r.Run))
	}
	if r.Fault != nil {
		err = errors.Join(err, r.Fault.check())
	}
	return err
}

func checkRun(run uint32) error {
	if run == 0 {
		return errors.New("no run")
	}
	return nil
}
