package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

func (r *rig) handleHalf() {
	r.far.Handle("half", func(_ context.Context, req *node.Request) ([]byte, error) {
		return nil, errors.Join(req.Send([]byte("one\n")), req.Send([]byte{0xff}), errors.New("broke"))
	})
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestACutStreamNeverLooksWhole(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.handleHalf()
		if a := r.ask("POST /v1/stream/far/half", ""); a.body != "one\n\xff" || !errors.Is(a.cut, io.ErrUnexpectedEOF) {
			t.Errorf("plain bytes: %q, %v", a.body, a.cut)
		}
		r.wantProblem(r.ask("POST /v1/call/far/half", ""), 502, node.ErrFailed, node.RanYes)

		var partial bytes.Buffer
		_, err := r.client.Call(t.Context(), Request{Peer: "far", Op: "half"}, &partial, nil)
		if r.wantError(err, node.ErrFailed, node.RanYes); partial.String() != "one\n\xff" {
			t.Errorf("Call wrote %q", partial.String())
		}

		conn, err := r.listener.dial(t.Context())
		r.must(err)
		defer conn.Close()
		_, err = io.WriteString(conn, "POST /v1/stream/far/half HTTP/1.0\r\nContent-Length: 0\r\n\r\n")
		r.must(err)
		if text, _ := io.ReadAll(conn); !bytes.HasPrefix(text, []byte("HTTP/1.0 502")) {
			t.Errorf("HTTP/1.0: %q", text)
		}
	})
}

func TestFramedStreamsEndWithTheOutcome(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.handleHalf()
		for framing, prefix := range map[string]string{ndjsonType: "", sseType: "data: "} {
			a := r.ask("POST /v1/stream/far/half", "", "Accept", framing)
			var events []Event
			for line := range strings.Lines(a.body) {
				var e Event
				if text, ok := strings.CutPrefix(line, prefix); ok {
					r.must(json.Unmarshal([]byte(text), &e))
				}
				if e.Kind == eventData || e.Kind == eventError || e.Kind == eventDone {
					events = append(events, e)
				}
			}
			if len(events) != 3 || *events[0].Text != "one\n" || string(events[1].Base64) != "\xff" || events[2].Error.Ran != node.RanYes || a.cut != nil {
				t.Errorf("%s: %s", framing, a.body)
			}
		}
	})
}

func TestChunksArriveWhileTheHandlerRuns(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		heard := make(chan struct{}, 2)
		r.far.Handle("talk", func(_ context.Context, req *node.Request) ([]byte, error) {
			err := req.Send([]byte("a"))
			<-heard
			return []byte("b"), err
		})
		_, err := r.client.Call(t.Context(), Request{Peer: "far", Op: "talk"}, writerFunc(func([]byte) { heard <- struct{}{} }), nil)
		r.must(err)

		<-heard
		res, err := r.client.do(t.Context(), "POST", "/v1/stream/far/talk", nil, nil)
		r.must(err)
		defer res.Body.Close()
		_, err = res.Body.Read(make([]byte, 1))
		r.must(err)
		heard <- struct{}{}
	})
}

func TestTheHandlerStaysCloseToItsReader(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const piece, total, lead = 64 << 10, 24 << 20, 8 << 20
		var written atomic.Int64
		r.far.Handle("flood", func(_ context.Context, req *node.Request) (_ []byte, err error) {
			for err == nil && written.Add(piece) <= total {
				err = req.Send(make([]byte, piece))
			}
			return nil, err
		})
		var read, most int64
		_, err := r.client.Call(t.Context(), Request{Peer: "far", Op: "flood"}, writerFunc(func(p []byte) {
			time.Sleep(10 * time.Millisecond) // slower than the link
			read += int64(len(p))
			most = max(most, written.Load()-read)
		}), nil)
		if err != nil || read != total || most > lead {
			t.Errorf("read %d bytes, at worst %d behind: %v", read, most, err)
		}
	})
}

func TestCancellingACallStopsKeyedWorkAndSaysThatItRan(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		j := r.handleJob(r.far, "job")
		inProcess := New(Config{Node: r.near}).Client()
		defer inProcess.Close()
		for key, client := range map[string]*Client{"": r.client, "socket": r.client, "pipe": inProcess} {
			ctx, cancel := context.WithCancelCause(t.Context())
			_, err := client.Call(ctx, Request{Peer: "far", Op: "job", Key: key}, io.Discard, func(e Event) {
				if e.Kind == EventRunning {
					cancel(errors.New("enough"))
				}
			})
			cancel(nil)
			r.wantError(err, node.ErrCancelled, node.RanYes)
			if cause := <-j.ended; !strings.Contains(cause.Error(), "enough") {
				t.Errorf("key %q: the handler ended with %v", key, cause)
			}
		}
	})
}

func TestRetriesAreReported(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var asked atomic.Bool
		r.far.Handle("later", func(context.Context, *node.Request) ([]byte, error) {
			if !asked.Swap(true) {
				return nil, node.TryLater(0)
			}
			return nil, nil
		})
		busy := false
		_, err := r.client.Call(t.Context(), Request{Peer: "far", Op: "later"}, io.Discard, func(e Event) {
			busy = busy || e.Kind == EventRetry && e.Error.Code == node.ErrBusy
		})
		if err != nil || !busy {
			t.Errorf("heard of the retry: %v; %v", busy, err)
		}
	})
}

func TestALocalNodeThatDiesLeavesOnlyItsCallsUnknown(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		j := r.handleJob(r.far, "job")
		q := Request{Peer: "far", Op: "job"}
		_, err := r.client.Call(t.Context(), q, io.Discard, func(Event) { r.server.Close() })
		if e := r.wantError(err, node.ErrClosed, node.RanUnknown); e.ID.IsZero() || e.Peer != "far" {
			t.Errorf("the error does not name the request: %v", e)
		}
		close(j.release)

		_, err = r.client.Call(t.Context(), q, io.Discard, nil)
		r.wantError(err, node.ErrClosed, node.RanNo)
		q.Key = "k"
		_, err = r.client.Call(t.Context(), q, io.Discard, nil)
		r.wantError(err, node.ErrClosed, node.RanUnknown)
	})
}
