package mcp

import (
	"bytes"
	"encoding/json"
	"strings"
)

// anyName in a path matches every member.
const anyName = "*"

// replace gives the members at path a new value, or removes them if that is nil.
// Names match in any case.
func replace(object, with []byte, path ...string) []byte {
	if len(path) == 0 {
		return with
	}
	return editMembers(object, func(name string, value []byte) (string, []byte) {
		if path[0] == anyName || strings.EqualFold(name, path[0]) {
			value = replace(value, with, path[1:]...)
		}
		return name, value
	})
}

// editMembers passes each member of a valid JSON object through edit, and leaves
// out those whose value becomes nil. Unlike a round trip through a map, it keeps
// their order, their repeated names and the text of their values. It returns
// object itself if nothing changed, or if that is some other kind of value.
func editMembers(object []byte, edit func(name string, value []byte) (string, []byte)) []byte {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return object
	}
	var members [][]byte
	changed := false
	for decoder.More() {
		token, _ := decoder.Token()
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return object
		}
		name, _ := token.(string)
		newName, newValue := edit(name, value)
		if changed = changed || newName != name || !bytes.Equal(newValue, value); newValue != nil {
			quoted, _ := json.Marshal(newName) // a string can always be written
			members = append(members, append(append(quoted, ':'), newValue...))
		}
	}
	if !changed {
		return object
	}
	return enclose('{', members, '}')
}

func enclose(open byte, items [][]byte, end byte) []byte {
	return append(append([]byte{open}, bytes.Join(items, []byte(","))...), end)
}

// messagesOf returns the members of a JSON-RPC batch, or else the line itself.
func messagesOf(line []byte) []json.RawMessage {
	var batch []json.RawMessage
	if bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")) && json.Unmarshal(line, &batch) == nil {
		return batch
	}
	return []json.RawMessage{line}
}
