package protocol

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func (v frameVector) header() []byte { return v.Hex[PrefixSize : len(v.Hex)-len(v.Body)] }

func TestEveryTruncatedHeaderIsRefused(t *testing.T) {
	for _, v := range readVectors[frameVectors](t, "frames.json").Valid {
		for n := range len(v.header()) {
			if err := Decode(v.header()[:n], New(v.Type)); !errors.Is(err, Violation) {
				t.Errorf("%s, cut to %d bytes: %v", v.Name, n, err)
			}
		}
	}
}

func TestDecodeKeepsNoReferenceToItsInput(t *testing.T) {
	for _, v := range readVectors[frameVectors](t, "frames.json").Valid {
		f := New(v.Type)
		if err := Decode(v.header(), f); err != nil {
			t.Fatal(err)
		}
		before := encode(t, f, nil)
		clear(v.Hex)
		if !bytes.Equal(encode(t, f, nil), before) {
			t.Errorf("%s changed with the buffer that it came from", v.Name)
		}
	}
}

func TestSplitKeepsChunkBoundaries(t *testing.T) {
	got, err := (&Chunk{Cuts: []uint32{3, 1}}).Split([]byte("pieces"))
	if err != nil || string(bytes.Join(got, []byte("|"))) != "pie|c|es" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestLengthsAtTheLimitPass(t *testing.T) {
	got, err := ParsePrefix([PrefixSize]byte{2, 1, 0, 0, 0, 0, 4, 0}, 1024)
	if want := (Prefix{Type: TypeRequest, Header: MaxHeader, Body: 1024}); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestEncodeAppendsOrLeavesTheBufferAlone(t *testing.T) {
	buf := bytes.NewBufferString("before")
	err := Encode(buf, &GoAway{Code: Draining, Message: strings.Repeat("x", MaxHeader)}, 0)
	if !errors.Is(err, TooLarge) || buf.String() != "before" {
		t.Errorf("got %v and a buffer of %d bytes", err, buf.Len())
	}
	if err := Encode(buf, &Ping{}, 3); err != nil || buf.String() != "before\x0a\x00\x00\x01\x00\x00\x00\x03\xa0" {
		t.Errorf("got %q, %v", buf, err)
	}
}

func TestTheLargestThatASenderAllowsIsReadBack(t *testing.T) {
	meta := Meta{}
	for i := range maxMapPairs {
		key := strconv.Itoa(i)
		meta[key] = strings.Repeat("v", maxMeta/maxMapPairs-len(key))
	}
	if err := meta.Check(); err != nil {
		t.Fatal(err)
	}
	for _, f := range []Frame{
		&Result{ID: NewID(), Meta: meta, Fault: Faultf(Failed, RanYes, "%s", strings.Repeat("é\xff", maxMessage))},
		&Forget{Drop: make(IDs, maxForget*len(ID{}))},
	} {
		if _, _, err := parse(encode(t, f, nil)); err != nil {
			t.Error(err)
		}
	}
}

// FuzzDecode gives each input to every frame's decoder. What one accepts must
// encode to something that it accepts again, with the same meaning.
func FuzzDecode(f *testing.F) {
	vectors := readVectors[frameVectors](f, "frames.json")
	for _, v := range slices.Concat(vectors.Valid, vectors.Invalid) {
		f.Add([]byte(v.Hex[min(PrefixSize, len(v.Hex)) : len(v.Hex)-len(v.Body)]))
	}
	f.Fuzz(func(t *testing.T, header []byte) {
		for typ := TypeHello; typ <= TypeGoAway; typ++ {
			frame := New(typ)
			if err := Decode(header, frame); err != nil {
				if !errors.Is(err, Violation) {
					t.Fatalf("%v: refused with %v", typ, err)
				}
				continue
			}
			first, again := encode(t, frame, nil), New(typ)
			err := Decode(first[PrefixSize:], again)
			if err != nil || !bytes.Equal(encode(t, again, nil), first) {
				t.Fatalf("%+v came back as %+v, %v", frame, again, err)
			}
		}
	})
}

func BenchmarkDecodeRequest(b *testing.B) {
	var buf bytes.Buffer
	req := Request{ID: NewID(), Ledger: NewID(), Op: "echo", Remaining: 30000, Attempt: 1, Stamp: 12, Hops: 16}
	if err := Encode(&buf, &req, 0); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		req = Request{}
		if err := Decode(buf.Bytes()[PrefixSize:], &req); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkEncodeRequest(b *testing.B) {
	var buf bytes.Buffer
	req := Request{ID: NewID(), Ledger: NewID(), Op: "echo", Remaining: 30000, Attempt: 1, Stamp: 12, Hops: 16}
	for b.Loop() {
		buf.Reset()
		if err := Encode(&buf, &req, 0); err != nil {
			b.Fatal(err)
		}
	}
}
