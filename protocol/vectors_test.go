package protocol

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

type frameVector struct {
	Name      string
	Hex, Body hexBytes
	Type      Type
	Header    json.RawMessage
	Canonical bool
	Code      Code
}

type frameVectors struct{ Valid, Skipped, Invalid []frameVector }

func readVectors[T any](t testing.TB, name string) (vectors T) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "spec", "vectors", name))
	if err == nil {
		err = json.Unmarshal(text, &vectors)
	}
	if err != nil {
		t.Fatal(err)
	}
	return vectors
}

// frame is the header that the vector spells out in JSON.
func (v frameVector) frame(t *testing.T) Frame {
	t.Helper()
	f := New(v.Type)
	inHex := jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(
		jsonv2.UnmarshalFunc(func(text []byte, b *IDs) error { return json.Unmarshal(text, (*hexBytes)(b)) }),
		jsonv2.UnmarshalFunc(func(text []byte, b *[]byte) error { return json.Unmarshal(text, (*hexBytes)(b)) }),
	))
	if err := jsonv2.Unmarshal(v.Header, f, inHex, jsonv2.MatchCaseInsensitiveNames(true), jsonv2.RejectUnknownMembers(true)); err != nil {
		t.Fatal(err)
	}
	return f
}

// parse reads the one frame of a stream, as a link does.
func parse(stream []byte) (Frame, []byte, error) {
	if len(stream) < PrefixSize {
		return nil, nil, Violation
	}
	p, err := ParsePrefix([PrefixSize]byte(stream), DefaultMaxBody)
	if err != nil {
		return nil, nil, err
	}
	rest := stream[PrefixSize:]
	if len(rest) != p.Header+p.Body {
		return nil, nil, Violation
	}
	f := New(p.Type)
	if f == nil {
		return nil, nil, nil
	}
	body := rest[p.Header:]
	err = Decode(rest[:p.Header], f)
	if chunk, ok := f.(*Chunk); ok && err == nil {
		_, err = chunk.Split(body)
	}
	return f, body, err
}

func encode(t *testing.T, f Frame, body []byte) []byte {
	t.Helper()
	var buf bytes.Buffer
	if err := Encode(&buf, f, len(body)); err != nil {
		t.Fatal(err)
	}
	return append(buf.Bytes(), body...)
}

func TestValidVectorsDecodeAndEncode(t *testing.T) {
	seen := map[Type]bool{}
	for _, v := range readVectors[frameVectors](t, "frames.json").Valid {
		seen[v.Type] = true
		t.Run(v.Name, func(t *testing.T) {
			got, body, err := parse(v.Hex)
			if err != nil {
				t.Fatal(err)
			}
			want := v.frame(t)
			if v.Canonical && (!reflect.DeepEqual(got, want) || !bytes.Equal(encode(t, want, body), v.Hex)) {
				t.Errorf("decoded %+v, want %+v, which encodes as %x", got, want, encode(t, want, body))
			}
			// Compared as bytes, an empty list equals an absent one.
			if !bytes.Equal(encode(t, got, body), encode(t, want, v.Body)) {
				t.Errorf("decoded %+v and %x, want %+v and %x", got, body, want, v.Body)
			}
		})
	}
	for typ := TypeHello; typ <= TypeGoAway; typ++ {
		if !seen[typ] {
			t.Errorf("no vector has a %v", typ)
		}
	}
}

func TestUnknownTypesAreSkipped(t *testing.T) {
	for _, v := range readVectors[frameVectors](t, "frames.json").Skipped {
		if f, _, err := parse(v.Hex); f != nil || err != nil {
			t.Errorf("%s: got %+v, %v", v.Name, f, err)
		}
	}
}

func TestInvalidVectorsAreRefused(t *testing.T) {
	for _, v := range readVectors[frameVectors](t, "frames.json").Invalid {
		if f, _, err := parse(v.Hex); !errors.Is(err, v.Code) {
			t.Errorf("%s: got %+v and the error %v, want %v", v.Name, f, err, v.Code)
		}
	}
}

func TestHashesMatchTheVectors(t *testing.T) {
	vectors := readVectors[map[string][]struct {
		Op, Key, Caller, Name string
		ID, Parent, Global    ID
		Meta                  Meta
		Body, Fingerprint     hexBytes
	}](t, "hashes.json")
	for _, v := range vectors["keys"] {
		if got := KeyID(v.Op, v.Key); got != v.ID {
			t.Errorf("KeyID(%q, %q) = %v, want %v", v.Op, v.Key, got, v.ID)
		}
	}
	for _, v := range vectors["steps"] {
		if got := StepID(v.Caller, v.Parent, v.Name); got != v.ID {
			t.Errorf("StepID(%s, %v, %q) = %v, want %v", v.Caller, v.Parent, v.Name, got, v.ID)
		}
	}
	for _, v := range vectors["global_ids"] {
		if got := GlobalID(v.Caller, v.ID); got != v.Global {
			t.Errorf("GlobalID(%s, %v) = %v, want %v", v.Caller, v.ID, got, v.Global)
		}
	}
	for _, v := range vectors["metadata"] {
		if got := NewMetaFingerprint(v.ID, v.Meta); got != Fingerprint(v.Fingerprint) {
			t.Errorf("NewMetaFingerprint(%v, %v) = %x, want %x", v.ID, v.Meta, got, v.Fingerprint)
		}
	}
	for _, v := range vectors["fingerprints"] {
		if got := NewFingerprint(v.Op, v.Body); got != Fingerprint(v.Fingerprint) {
			t.Errorf("NewFingerprint(%q, %x) = %x, want %x", v.Op, v.Body, got, v.Fingerprint)
		}
	}
}
