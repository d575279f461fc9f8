package conform

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/spec"
)

// vectorCases writes a transcript for each frame vector that must be skipped
// or refused. Those that only a receiver reads are sent to it as a receiver.
func vectorCases() (string, error) {
	var vectors struct{ Skipped, Invalid []struct{ Name, Hex string } }
	text, err := spec.Files.ReadFile("vectors/frames.json")
	if err == nil {
		err = json.Unmarshal(text, &vectors)
	}
	if err != nil {
		return "", err
	}
	const asCaller, asReceiver = "app send call\n a accept\n a expect REQUEST\n a send ACCEPTED", "a dial"
	var b strings.Builder
	for _, v := range vectors.Skipped {
		fmt.Fprintf(&b, "case F1: skips %s\n %s\n a send raw hex=%s\n a sync\n", v.Name, asCaller, v.Hex)
	}
	for _, v := range vectors.Invalid {
		stream, err := hex.DecodeString(v.Hex)
		if err != nil {
			return "", err
		}
		var prefix [protocol.PrefixSize]byte
		copy(prefix[:], stream)
		rule, opening, verb := "F2", asCaller, "send"
		switch p, err := protocol.ParsePrefix(prefix, protocol.DefaultMaxBody); {
		case err != nil:
			// A caller would close the link in any case, when the frame swallowed its PONGs.
			rule, opening = "F3", asReceiver
		case len(stream) < protocol.PrefixSize+p.Header+p.Body:
			rule, opening, verb = "", asReceiver, "bulk"
		case p.Type == protocol.TypeChunk && protocol.Decode(stream[protocol.PrefixSize:][:p.Header], new(protocol.Chunk)) == nil:
			continue // The fault is in the body, which only the call that awaits it need read.
		case isQuestion(p.Type) || p.Type == protocol.TypeAck || p.Type == protocol.TypeForget:
			opening = asReceiver
		}
		fmt.Fprintf(&b, "case %s F4: closes the link on: %s\n %s\n a %s raw hex=%s\n a closed\n", rule, v.Name, opening, verb, v.Hex)
	}
	return b.String(), nil
}
