package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

const (
	methodRootsChanged = "notifications/roots/list_changed"
	metaCapabilities   = "io.modelcontextprotocol/clientCapabilities"

	rootsRefusal = `{"code":-32601,"message":"wilco: a remote client's roots do not reach this server without --client-roots"}`
)

var errHiddenRoots = errors.New("the client sent a line that is not JSON, so a message that may hold its roots cannot be checked; send one JSON value on each line")

// rootsFilter makes a client look like one that has no roots. They name the
// client's own disk, and a file server takes them in place of the directories
// that its operator chose.
//
// The server's parser may be more lenient than ours. So a name matches in any case
// and however often it occurs, and nothing that mentions roots passes once a line
// was not JSON, because it could be the middle of a longer message.
type rootsFilter struct{ malformed bool }

// apply takes whole lines. Those that carry no roots are not changed.
func (f *rootsFilter) apply(batch []byte) ([]byte, error) {
	out := make([]byte, 0, len(batch))
	for line := range bytes.Lines(batch) {
		message := bytes.Trim(line, " \t\r\n")
		f.malformed = f.malformed || len(message) > 0 && !json.Valid(message)
		if !mayMentionRoots(message) {
			out = append(out, line...)
			continue
		}
		if f.malformed {
			return nil, errHiddenRoots
		}
		// Some servers end a line at a carriage return, which to JSON is a space.
		switch kept := withoutRoots(bytes.ReplaceAll(message, []byte("\r"), []byte(" "))); {
		case bytes.Equal(kept, message):
			out = append(out, line...)
		case kept != nil:
			out = append(append(out, kept...), '\n')
		}
	}
	return out, nil
}

var escapedLetter = regexp.MustCompile(`\\u(00[4-7]|017[fF])`)

func mayMentionRoots(message []byte) bool {
	return bytes.Contains(bytes.ToUpper(message), []byte("ROOTS")) || escapedLetter.Match(message)
}

// withoutRoots returns nil for a message that is to be dropped.
func withoutRoots(message []byte) []byte {
	if message[0] == '[' {
		return batchWithoutRoots(message)
	}
	var announces bool
	message = editMembers(message, func(name string, value []byte) (string, []byte) {
		switch {
		case strings.EqualFold(name, "method"):
			var method string
			announces = announces || json.Unmarshal(value, &method) == nil && method == methodRootsChanged
		case strings.EqualFold(name, "result") && !bytes.Equal(replace(value, nil, "roots"), value):
			return "error", []byte(rootsRefusal)
		case strings.EqualFold(name, "params"):
			value = replace(value, nil, "capabilities", "roots")
			value = replace(value, nil, "_meta", metaCapabilities, "roots")
			value = replace(value, []byte("[]"), "inputResponses", anyName, "roots")
		}
		return name, value
	})
	if announces {
		return nil
	}
	return message
}

func batchWithoutRoots(batch []byte) []byte {
	var kept [][]byte
	changed := false
	for _, message := range messagesOf(batch) {
		edited := []byte(message)
		if message[0] == '{' {
			edited = withoutRoots(message)
		}
		if changed = changed || !bytes.Equal(edited, message); edited != nil {
			kept = append(kept, edited)
		}
	}
	switch {
	case !changed:
		return batch
	case len(kept) == 0:
		return nil
	}
	return enclose('[', kept, ']')
}
