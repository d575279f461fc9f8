package dedup

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/wilco-p2p/wilco/protocol"
)

// recordFormat is the version of storedRecord.
const recordFormat = 1

// The modes are immutable, and their constant options cannot be refused.
// Whatever was stored must be readable, so the decoder takes any text and length.
var (
	encoder, _ = cbor.EncOptions{}.UserBufferEncMode()
	decoder, _ = cbor.DecOptions{
		UTF8:             cbor.UTF8DecodeInvalid,
		MaxArrayElements: math.MaxInt32,
		MaxMapPairs:      math.MaxInt32,
	}.DecMode()
)

// storedRecord is a Record without its key.
type storedRecord struct {
	Format        uint64          `cbor:"0,keyasint"`
	State         State           `cbor:"1,keyasint"`
	Fence         uint64          `cbor:"2,keyasint"`
	Expires       Instant         `cbor:"3,keyasint"`
	Started       int64           `cbor:"4,keyasint"`
	Op            string          `cbor:"5,keyasint,omitempty"`
	Fingerprint   []byte          `cbor:"6,keyasint"`
	Kind          protocol.Kind   `cbor:"7,keyasint,omitempty"`
	Idempotent    bool            `cbor:"8,keyasint,omitempty"`
	Transactional bool            `cbor:"9,keyasint,omitempty"`
	Fault         *protocol.Fault `cbor:"10,keyasint,omitempty"`
	Body          []byte          `cbor:"11,keyasint,omitempty"`
	Meta          protocol.Meta   `cbor:"12,keyasint,omitempty"`
	Run           uint32          `cbor:"13,keyasint,omitempty"`
	First         uint64          `cbor:"14,keyasint,omitempty"`
	Chunks        [][]byte        `cbor:"15,keyasint,omitempty"`
	Queued        time.Duration   `cbor:"16,keyasint,omitempty"`
	Worked        time.Duration   `cbor:"17,keyasint,omitempty"`
	// MetaFingerprint is optional, so versions with and without it read each other's records.
	MetaFingerprint []byte `cbor:"18,keyasint,omitempty"`
}

// Encode appends the record's stored form, which leaves out its key, to buf.
func (r *Record) Encode(buf *bytes.Buffer) error {
	return encoder.MarshalToBuffer(new(r.stored()), buf)
}

func (r *Record) stored() storedRecord {
	o := &r.Outcome
	var meta []byte
	if r.MetaFingerprint != (protocol.Fingerprint{}) {
		meta = r.MetaFingerprint[:]
	}
	return storedRecord{
		Format: recordFormat, State: r.State, Fence: r.Fence, Expires: r.Expires, Started: r.Started.UnixNano(),
		Op: r.Op, Fingerprint: r.Fingerprint[:], Kind: r.Kind, Idempotent: r.Idempotent, Transactional: r.Transactional,
		Fault: o.Fault, Body: o.Body, Meta: o.Meta, Run: o.Run, First: o.First, Chunks: o.Chunks,
		Queued: o.Queued, Worked: o.Worked, MetaFingerprint: meta,
	}
}

// Decode reads what [Record.Encode] wrote. It keeps no reference to data.
func Decode(key Key, data []byte) (rec *Record, err error) {
	var s storedRecord
	if err = decoder.Unmarshal(data, &s); err == nil || s.Format > recordFormat {
		rec, err = s.record(key)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the record of %v from %s: %w", key.ID, key.Caller, err)
	}
	return rec, nil
}

func (s *storedRecord) record(key Key) (*Record, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	var meta protocol.Fingerprint
	copy(meta[:], s.MetaFingerprint)
	return &Record{
		Key: key, State: s.State, Fence: s.Fence, Expires: s.Expires, Started: time.Unix(0, s.Started),
		Op: s.Op, Fingerprint: protocol.Fingerprint(s.Fingerprint), MetaFingerprint: meta, Kind: s.Kind,
		Idempotent: s.Idempotent, Transactional: s.Transactional,
		Outcome: Outcome{
			Fault: s.Fault, Body: s.Body, Meta: s.Meta, Run: s.Run, First: s.First, Chunks: s.Chunks,
			Queued: s.Queued, Worked: s.Worked,
		},
	}, nil
}

func (s *storedRecord) check() error {
	switch {
	case s.Format != recordFormat:
		return fmt.Errorf("it has format %d, and this version of Wilco reads format %d", s.Format, recordFormat)
	case s.State == Absent || s.State > Interrupted || s.Kind > protocol.KindSend:
		return fmt.Errorf("it is of kind %d and %v", s.Kind, s.State)
	case len(s.Fingerprint) != len(protocol.Fingerprint{}):
		return fmt.Errorf("its fingerprint has %d bytes", len(s.Fingerprint))
	case len(s.MetaFingerprint) != 0 && len(s.MetaFingerprint) != len(protocol.Fingerprint{}):
		return fmt.Errorf("the fingerprint of its metadata has %d bytes", len(s.MetaFingerprint))
	case s.Expires < 0:
		return fmt.Errorf("it expires at %d", s.Expires)
	}
	return nil
}

// storedNote is a note on disk.
type storedNote struct {
	_      struct{} `cbor:",toarray"`
	Name   []byte
	Record *storedRecord
}

func encodePage(buf *bytes.Buffer, entries []walEntry) error {
	var stored storedNote
	var record storedRecord
	for _, n := range entries {
		stored.Name, stored.Record = appendName(stored.Name[:0], n.key), nil
		if n.record != nil {
			record, stored.Record = n.record.stored(), &record
		}
		if err := encoder.MarshalToBuffer(&stored, buf); err != nil {
			return err
		}
	}
	return nil
}

func parsePage(b []byte) (entries []walEntry, err error) {
	for len(b) > 0 {
		var stored storedNote
		var n walEntry
		if b, err = decoder.UnmarshalFirst(b, &stored); err == nil {
			n.key, err = parseName(stored.Name)
		}
		if err == nil && stored.Record != nil {
			n.record, err = stored.Record.record(n.key)
		}
		if err != nil {
			return nil, fmt.Errorf("a page of the write-ahead log: %w", err)
		}
		entries = append(entries, n)
	}
	return entries, nil
}
