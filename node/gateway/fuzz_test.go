package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

// readHead reads a call from header lines, as they are on the wire.
func readHead(lines string) (*Request, error) {
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader("POST / HTTP/1.1\r\n" + lines + "\r\n")))
	if err != nil {
		return nil, err
	}
	q := &Request{Peer: "peer", Op: "op"}
	return q, q.readHeader(r)
}

func writeHead(q *Request) string {
	var lines strings.Builder
	_ = q.header().Write(&lines)
	return lines.String()
}

func FuzzHeaders(f *testing.F) {
	f.Add("Idempotency-Key: \"a \\\"b\\\\\"\r\nWilco-Timeout: 1.5\r\nWilco-Meta: a+b=%26&c\r\n")
	f.Add("Wilco-Step: s\u00a0\r\nWilco-Context: wilco1.e30\r\ntraceparent: 00\r\ntracestate: a=b\r\n")
	f.Fuzz(func(t *testing.T, lines string) {
		q, err := readHead(lines)
		if err != nil {
			return
		}
		// The node trims these too.
		q.Context, q.TraceParent, q.TraceState = strings.TrimSpace(q.Context), strings.TrimSpace(q.TraceParent), strings.TrimSpace(q.TraceState)
		if again, err := readHead(writeHead(q)); q.Check() == nil && !reflect.DeepEqual(q, again) {
			t.Errorf("%#v came back as %#v, %v", q, again, err)
		}
	})
}

// A name that changed on its way would be another request's.
func FuzzKeysAndStepsSurviveHTTP(f *testing.F) {
	for _, name := range []string{"k", `"k"`, `\"`, "\u0085k\u00a0", "\xff", " k"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		for _, q := range []*Request{{Peer: "peer", Op: "op", Key: name}, {Peer: "peer", Op: "op", Step: name, Context: "c"}} {
			if got, err := readHead(writeHead(q)); q.Check() == nil && (err != nil || got.Key != q.Key || got.Step != q.Step) {
				t.Errorf("%#v arrived as %#v, %v", q, got, err)
			}
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("{\"event\":\"running\"}\n{\"event\":\"data\",\"size\":2}\nab{\"event\":\"done\",\"info\":{}}\n"), uint(9))
	f.Add([]byte("{\"event\":\"data\",\"size\":4611686018427387904}\n"), uint(0))
	f.Add([]byte("{\"event\":\"error\",\"error\":{\"code\":\"busy\"}}\n"), uint(70))
	f.Fuzz(func(t *testing.T, data []byte, cut uint) {
		read := func(stream []byte) (reply []byte, err error) {
			_, err = readEvents(t.Context(), bytes.NewReader(stream), func(chunk []byte) error {
				reply = append(reply, chunk...)
				return nil
			}, nil)
			if _, ok := errors.AsType[*node.Error](err); err != nil && !ok || len(reply) > len(stream) {
				t.Errorf("%q gave %q, %v", stream, reply, err)
			}
			return reply, err
		}
		_, _ = read(data)

		w := httptest.NewRecorder()
		out := newEventWriter(w, framesType)
		_ = errors.Join(out.writeData(node.ID{}, data), out.write(Event{Kind: eventDone}))
		stream := w.Body.Bytes()
		if reply, err := read(stream); err != nil || !bytes.Equal(reply, data) {
			t.Errorf("%q came back as %q, %v", data, reply, err)
		}
		if _, err := read(stream[:cut%uint(len(stream))]); err == nil {
			t.Errorf("a part of %q passed for all of it", stream)
		}
	})
}
