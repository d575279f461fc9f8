package a2a

import (
	"bytes"
	"encoding/json"
	"slices"
)

// maxDepth bounds how often a byte is moved. Protobuf parses nothing deeper.
const maxDepth = 100

// canonical is valid JSON with no spaces, and with each object's members in the
// order of their names. A protobuf map has no order, so a client that has been
// restarted writes the same message differently. Every string and number stays as
// it was written.
func canonical(text []byte) []byte {
	var compact bytes.Buffer
	if json.Compact(&compact, text) != nil {
		return text
	}
	sortValue(compact.Bytes(), 0)
	return compact.Bytes()
}

// sortValue sorts, in place, the compact value with which text begins, and
// returns its length.
func sortValue(text []byte, depth int) int {
	switch text[0] {
	case '"':
		return stringLength(text)
	case '{', '[':
	default:
		if end := bytes.IndexAny(text, ",]}"); end >= 0 {
			return end
		}
		return len(text)
	}
	var members [][]byte
	end := 1
	for text[end] != '}' && text[end] != ']' {
		if text[end] == ',' {
			end++
		}
		start := end
		if text[0] == '{' {
			end += stringLength(text[end:]) + len(":")
		}
		if end += sortValue(text[end:], depth+1); text[0] == '{' && depth < maxDepth {
			members = append(members, text[start:end])
		}
	}
	if !slices.IsSortedFunc(members, byName) {
		slices.SortStableFunc(members, byName)
		copy(text[1:], bytes.Join(members, []byte(",")))
	}
	return end + 1
}

func byName(a, b []byte) int { return bytes.Compare(a[:stringLength(a)], b[:stringLength(b)]) }

func stringLength(text []byte) int {
	end := 1
	for ; text[end] != '"'; end++ {
		if text[end] == '\\' {
			end++
		}
	}
	return end + 1
}
