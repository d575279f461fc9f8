package main

import (
	"strings"

	"github.com/wilco-p2p/wilco/node"
)

// adviceOn says, a line each, how to mend the cause of e and how to learn what
// became of the request.
func (a *app) adviceOn(e *node.Error) string {
	advice := a.remedy(e)
	if e.Ran == node.RanUnknown && e.Op != "" {
		advice += "\nIt may have run, so check before you repeat it. With --key, a call is always safe to repeat."
		if !e.ID.IsZero() && e.Code != node.ErrLedgerChanged {
			advice += "\nAsk the peer what became of it: " + a.resultLine(e.ID, e.Peer)
		}
	}
	if e.Origin != nil {
		advice += "\nSee where down the chain it began: " + a.commandLine("trace", e.ID.String())
	}
	return strings.TrimSpace(advice)
}

func (a *app) remedy(e *node.Error) string {
	switch e.Code {
	case node.ErrUnreachable, node.ErrCircuitOpen, node.ErrStale:
		return "Check that the peer is serving at that address: " + a.commandLine("ping", e.Peer)
	case node.ErrWrongPeer:
		return "Check the peer's ID: run wilco id there."
	case node.ErrDenied:
		return "See what this node may call: " + a.commandLine("ops", e.Peer) +
			"\nThe peer's operator can allow this node: " + a.allowLine(e.Op)
	case node.ErrUnknownOp:
		return "See what the peer offers: " + a.commandLine("ops", e.Peer)
	case node.ErrConflict:
		return "Send the body that this key was first used with, or choose a new --key."
	case node.ErrDeadline:
		if e.Attempts == 0 && e.Ran != node.RanYes && e.Peer != "" {
			return "Give it longer with --timeout, or see whether the peer is up: " + a.commandLine("doctor", e.Peer)
		}
		return "Give it longer with --timeout."
	case node.ErrBusy, node.ErrDraining:
		return "Try again later."
	case node.ErrTooLarge:
		return "Send the data in pieces, or send where to fetch it."
	case node.ErrFailed, node.ErrPanic:
		return "The peer's log has more, under the request's ID."
	case node.ErrInterrupted:
		return "The peer's operator can check the work's effects, and settle it there: wilco resolve " + e.ID.String()
	case node.ErrLedgerChanged:
		return "The peer's operator can tell from the work's effects whether it finished."
	case node.ErrGone:
		return "The work was done. To do it again, choose a new --key."
	case node.ErrHopLimit, node.ErrDeadlock:
		return "Look for operations that call each other in a loop."
	case node.ErrProtocol:
		return "Compare wilco version on both sides."
	}
	return ""
}

// allowLine grants this node op, or with none everything, on a peer that need not restart.
func (a *app) allowLine(op string) string {
	line := "wilco peers allow " + a.ownID()
	if op != "" {
		line += " " + shellQuote(op)
	}
	return line
}

// ownID is for advice, so it does not fail.
func (a *app) ownID() string {
	id, err := a.identify()
	if err != nil {
		return "ID"
	}
	return id
}

// resultLine is the command that waits for a request. peer is empty for a send.
func (a *app) resultLine(id node.ID, peer string) string {
	if peer == "" {
		return a.commandLine("result", id.String(), "--wait")
	}
	return a.commandLine("result", id.String(), "--peer", peer, "--wait")
}
