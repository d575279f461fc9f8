package a2a

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
)

// codeVersionNotSupported is the JSON-RPC code of VersionNotSupportedError.
const codeVersionNotSupported = -32009

// RefusesVersion reports whether the body of an answer is VersionNotSupportedError,
// in either binding. Of a stream of events it reads only the first.
func RefusesVersion(body *bufio.Reader, events bool) bool {
	var text []byte
	if events {
		text = firstData(body)
	} else {
		text, _ = io.ReadAll(body) // what broke off is no JSON
	}
	type detail struct{ Reason string }
	var answer struct {
		Type  string // of problem+json
		Error struct {
			Code    int
			Details []detail // of google.rpc.Status
		}
	}
	_ = json.Unmarshal(text, &answer) // members of other types are skipped
	return answer.Error.Code == codeVersionNotSupported ||
		slices.Contains(answer.Error.Details, detail{"VERSION_NOT_SUPPORTED"}) ||
		strings.HasSuffix(answer.Type, "/version-not-supported")
}

func firstData(stream *bufio.Reader) (data []byte) {
	for {
		line, err := stream.ReadBytes('\n')
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			data = append(data, value...)
		}
		if err != nil || data != nil && len(bytes.TrimSpace(line)) == 0 {
			return data
		}
	}
}
