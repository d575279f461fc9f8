package receiver

import (
	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// setFingerprints takes those that an ATTACH or a CANCEL may give.
func (m *message) setFingerprints(c *protocol.Content) {
	if c != nil {
		copy(m.fingerprint[:], c.Body)
		copy(m.metaFingerprint[:], c.Meta)
	}
}

// checkRecord returns the reason, if any, why the message may neither read nor
// change a record, which may be nil.
func (m *message) checkRecord(record *dedup.Record) *protocol.Fault {
	switch {
	case (record == nil || record.Rerunnable()) && !m.namesCurrentLedger():
		return errLedgerChanged
	case record == nil:
		return nil
	}
	return m.checkSameRequest(record.Op, record.Fingerprint, record.MetaFingerprint)
}

// checkSameRequest returns the reason, if any, why the message may not share the run
// or the record of a request that has this operation and these fingerprints.
func (m *message) checkSameRequest(op string, body, meta protocol.Fingerprint) *protocol.Fault {
	if f := m.conflictWith(body, meta); f != nil {
		return f
	}
	if op != "" && !m.from.session.mayCall(op) {
		return m.denial(m.ranWithoutLookup())
	}
	return nil
}

// conflictWith compares the message's fingerprints with another request's (spec R4).
func (m *message) conflictWith(body, meta protocol.Fingerprint) *protocol.Fault {
	switch {
	case body.Conflicts(m.fingerprint) && m.request != nil && m.namesCurrentLedger():
		return errOtherBody
	case body.Conflicts(m.fingerprint):
		return withRan(errOtherBody, protocol.RanUnknown)
	case meta.Conflicts(m.metaFingerprint):
		return errOtherMeta
	}
	return nil
}
