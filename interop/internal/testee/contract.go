// Package testee drives an implementation through the contract in interop/README.md.
package testee

import "time"

// Settings is the first line to a testee.
type Settings struct {
	Allow      []string `json:"allow,omitempty"`
	GraceMS    int      `json:"grace_ms,omitempty"`
	MaxRecords int      `json:"max_records,omitempty"`
	MaxBody    int      `json:"max_body,omitempty"`
}

// Command is any later line to a testee.
type Command struct {
	Do          string `json:"do"`
	ID          string `json:"id"`
	To          string `json:"to,omitempty"`
	Op          string `json:"op,omitempty"`
	Body        []byte `json:"body,omitempty"`
	TimeoutMS   int    `json:"timeout_ms,omitempty"`
	Key         string `json:"key,omitempty"`
	TraceParent string `json:"traceparent,omitempty"`
	Pause       bool   `json:"pause,omitempty"`
	Reason      string `json:"reason,omitempty"`
}

// Event is a line from a testee.
type Event struct {
	Event       string  `json:"event"`
	ID          string  `json:"id,omitempty"`
	Peer        string  `json:"peer,omitempty"`
	Addr        string  `json:"addr,omitempty"`
	Data        []byte  `json:"data,omitempty"`
	Code        string  `json:"code,omitempty"`
	Ran         string  `json:"ran,omitempty"`
	Message     string  `json:"message,omitempty"`
	Op          string  `json:"op,omitempty"`
	RemainingMS float64 `json:"remaining_ms,omitempty"`
	Hops        int     `json:"hops,omitempty"`
	TraceParent string  `json:"traceparent,omitempty"`
	Reason      string  `json:"reason,omitempty"`

	// At is when the line was read.
	At time.Time `json:"-"`
}

// Stream is the body of the operation "stream".
type Stream struct {
	Count int    `json:"count"`
	Size  int    `json:"size"`
	Then  string `json:"then,omitempty"`
}

// Forward is the body of the operation "forward".
type Forward struct {
	To    string `json:"to"`
	Op    string `json:"op"`
	Body  string `json:"body"`
	Step  string `json:"step,omitempty"`
	Times int    `json:"times,omitempty"`
	Then  string `json:"then,omitempty"`
}
