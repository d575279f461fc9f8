package mcp

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"
)

func FuzzLines(f *testing.F) {
	f.Add([]byte("one\r\n\ntwo\nno end"), uint8(2))
	f.Fuzz(func(t *testing.T, text []byte, size uint8) {
		var batches [][]byte
		l := &lines{emit: func(batch []byte) error { batches = append(batches, batch); return nil }}
		for piece := range slices.Chunk(text, int(size)+1) {
			if n, err := l.Write(piece); n != len(piece) || bytes.Contains(l.partial, []byte("\n")) {
				t.Fatalf("it took %d bytes of %q and holds back %q: %v", n, piece, l.partial, err)
			}
		}
		if slices.ContainsFunc(batches, func(batch []byte) bool { return !bytes.HasSuffix(batch, []byte("\n")) }) {
			t.Errorf("a line is split in %q", batches)
		}
		if err := l.flush(); err != nil || !bytes.Equal(slices.Concat(batches...), text) {
			t.Errorf("%q came out as %q, %v", text, batches, err)
		}
	})
}

func FuzzGreeting(f *testing.F) {
	f.Add([]byte("wilco-mcp/1 17 300000\n{}\n"))
	f.Add([]byte("wilco-mcp/1 17 0"))
	f.Add([]byte("hello\n"))
	f.Fuzz(func(t *testing.T, batch []byte) {
		var out bytes.Buffer
		c := &client{out: &out, pending: newPending(), greeted: make(chan struct{})}
		_, rest, _ := bytes.Cut(batch, []byte("\n"))
		switch err := c.receive(batch); {
		case err != nil && (out.Len() > 0 || !errors.Is(err, errNotMCP)):
			t.Errorf("%q passed on %q, and failed with %v", batch, out.Bytes(), err)
		case err == nil && (c.id == "" || c.lease < time.Second || !bytes.Equal(out.Bytes(), rest)):
			t.Errorf("%q opened session %q for %v, and passed on %q", batch, c.id, c.lease, out.Bytes())
		}
	})
}

func FuzzALostSessionAnswersEachRequestOnce(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":9007199254740993,"method":"a"}
{"jsonrpc":"2.0","id":"\u0000","method":"b"}
{"jsonrpc":"2.0","id":1.5,"method":"c"}
{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`))
	f.Fuzz(func(t *testing.T, batch []byte) {
		var out bytes.Buffer
		c := &client{out: &out, pending: newPending()}
		c.pending.fromClient(batch)
		waiting := len(c.pending.list())
		c.failPending(errEnded)
		if c.pending.fromServer(out.Bytes()); !c.pending.empty() || bytes.Count(out.Bytes(), []byte("\n")) != waiting {
			t.Errorf("%q left %v after the answers %q", batch, c.pending.list(), out.Bytes())
		}
	})
}
