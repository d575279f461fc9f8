package main

import (
	"slices"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// adviceOn says, a line each, how to mend the cause of e and how to learn what
// became of the request.
func (a *app) adviceOn(e *node.Error) string {
	advice := a.remedy(e)
	// Asking the peer is useless after a change of ledger, when it has no result, and
	// after a conflict, when it has another request's. remedy warns in those cases.
	if e.Ran == node.RanUnknown && e.Op != "" && e.Code != node.ErrLedgerChanged && e.Code != node.ErrConflict {
		advice += "\nIt may have run, so check before you repeat it. A call with --key runs once for as long as the peer remembers that key."
		if !e.ID.IsZero() && e.Code != node.ErrDenied {
			advice += "\nAsk the peer what became of it: " + a.resultLine(e.ID, e.Peer)
		}
	}
	if e.Origin != nil {
		advice += "\nSee where down the chain it began: " + a.discoveryLine("trace", e.ID.String())
	}
	return strings.TrimSpace(advice)
}

// adviceOnStep is adviceOn for a request that --step named.
func (a *app) adviceOnStep(e *node.Error) string {
	switch {
	case e.Code == node.ErrConflict:
		return "A --step name stands for one call, which is the same in every run. In a loop, number the names, as in --step pay-$i."
	case e.Code == node.ErrInterrupted && e.Ran == node.RanUnknown && e.Attempts == 0:
		// Another replica sent it, so the peer has nothing under this identity to show or resolve.
		return "It may have run. The peer's operator can tell from the work's effects whether it finished."
	}
	return a.adviceOn(e)
}

// remedy says how to mend the cause of e. It never suggests a plain repeat of a
// request that has started.
func (a *app) remedy(e *node.Error) string {
	switch started := e.Ran == node.RanYes; e.Code {
	case node.ErrUnreachable, node.ErrStale:
		return a.suggestFor(e.Peer, "Check that the peer is serving at that address", "ping")
	case node.ErrCircuitOpen:
		return tryLater(e.RetryAfter) + "\n" + a.suggestFor(e.Peer, "See whether the peer is up", "ping")
	case node.ErrWrongPeer:
		return "Check the peer's ID: run wilco id there."
	case node.ErrDenied:
		allow := "The peer's operator can allow this node: " + a.allowLine(e.Op)
		if e.Op == "" {
			return allow
		}
		return a.suggestFor(e.Peer, "See what this node may call", "ops") + "\n" + allow
	case node.ErrUnknownOp:
		return a.suggestFor(e.Peer, "See what the peer offers", "ops")
	case node.ErrConflict:
		return "To get this key's result, send the body and the metadata that it was first used with.\n" +
			"Choose a new --key only for new work, because the first request may have run."
	case node.ErrDeadline:
		switch {
		case started:
			return "It had started, so check its effects. To run it again, give it longer with --timeout, and a new --key if it had one."
		case e.Attempts == 0 && e.Peer != "":
			return "Give it longer with --timeout, or see whether the peer is up: " + a.discoveryLine("doctor", e.Peer)
		}
		return "Give it longer with --timeout."
	case node.ErrBusy, node.ErrDraining:
		if started {
			return "It had started, so check its effects before you repeat it."
		}
		return tryLater(e.RetryAfter)
	case node.ErrTooLarge:
		if started {
			return "It ran, and its reply was too large. Have the operation stream its reply, or say where to fetch it."
		}
		return "Send the data in pieces, or send where to fetch it."
	case node.ErrFailed, node.ErrPanic:
		return "The peer's log has more, under the request's ID."
	case node.ErrInterrupted:
		if started {
			return "The reply was cut short, and what came of it is not whole. Check the work's effects before you repeat it."
		}
		return "If the work took effect, the peer's operator can record that: wilco resolve " + e.ID.String() + " --done\n" +
			"If it had no effect, they can let it run again: wilco resolve " + e.ID.String() + " --retry"
	case node.ErrLedgerChanged:
		return "It may have run, and the peer no longer knows. Repeating it can do the work twice, even with the same --key.\n" +
			"The peer's operator can tell from the work's effects whether it finished."
	case node.ErrGone:
		return "It has run. A new call, with a new --key if it had one, would do the work again."
	case node.ErrHopLimit, node.ErrDeadlock:
		return "Look for operations that call each other in a loop."
	case node.ErrProtocol:
		return "Compare wilco version on both sides."
	}
	return ""
}

func tryLater(after time.Duration) string {
	if after < time.Second {
		return "Try again later."
	}
	return "Try again in " + after.Round(time.Second).String() + "."
}

// suggestFor is a line of advice with a command that takes one peer. If peer is a group,
// it suggests doctor in place of ping, and runs any other command on the first member.
func (a *app) suggestFor(peer, purpose, command string) string {
	switch members := a.membersOf(peer); {
	case peer == "":
		return purpose + "."
	case len(members) > 0 && command == "ping":
		command = "doctor"
	case len(members) > 0:
		peer = members[0]
	}
	return purpose + ": " + a.discoveryLine(command, peer)
}

// discoveryLine is commandLine for a command that looks for peers where this one did.
func (a *app) discoveryLine(command string, args ...string) string {
	return a.commandLine(command, slices.Concat(args, a.discovery.args())...)
}

// allowLine is the command with which a peer's operator lets this node call op, or
// every operation if op is empty. It needs no restart.
func (a *app) allowLine(op string) string {
	line := "wilco peers allow " + a.ownID()
	if op != "" {
		line += " " + shellQuote(op)
	}
	return line
}

// ownID returns this node's ID for use in advice, or a placeholder if it cannot be read.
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
