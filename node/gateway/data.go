package gateway

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"unicode/utf8"
)

// Data is bytes in JSON: as text if they are UTF-8, and otherwise as base64.
type Data struct {
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
}

// DataOf chooses the form for b.
func DataOf(b []byte) Data {
	if utf8.Valid(b) {
		return Data{Text: new(string(b))}
	}
	return Data{Base64: b}
}

// Bytes is the inverse of DataOf.
func (d Data) Bytes() []byte {
	if d.Text != nil {
		return []byte(*d.Text)
	}
	return d.Base64
}

// encodeWithData writes the JSON object v, which has a field but no Data, as if
// its Data were DataOf(b). It works a piece at a time, because the JSON may be six
// times as long as b.
func encodeWithData(w io.Writer, v any, b []byte) error {
	head, err := json.Marshal(v)
	if err != nil {
		return err
	}
	key, next := `,"base64":"`, encodeBase64
	if utf8.Valid(b) {
		key, next = `,"text":"`, encodeText
	}
	out := head[:len(head)-1]
	out = append(out, key...)
	for {
		if out, b = next(out, b); len(b) == 0 {
			_, err := w.Write(append(out, `"}`...))
			return err
		}
		if _, err := w.Write(out); err != nil {
			return err
		}
		out = out[:0]
	}
}

// dataPiece is a multiple of three, so that pieces of base64 need no padding.
const dataPiece = 12 << 10

func encodeBase64(out, b []byte) (_, rest []byte) {
	n := min(len(b), dataPiece)
	return base64.StdEncoding.AppendEncode(out, b[:n]), b[n:]
}

func encodeText(out, b []byte) (_, rest []byte) {
	n := min(len(b), dataPiece)
	for n < len(b) && !utf8.RuneStart(b[n]) {
		n++
	}
	quoted, _ := json.Marshal(string(b[:n])) // any string can be written
	return append(out, quoted[1:len(quoted)-1]...), b[n:]
}
