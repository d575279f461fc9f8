package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// The local clients of a tight rig have room for four bodies, and one more may overdraw.
const (
	tightBody  = 64 << 10
	tightLimit = 7 * tightBody
)

func withTightRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	withLimitedRig(t, node.Limits{Body: 2 * tightBody, PeerBytes: tightLimit}, node.Limits{}, test)
}

func (r *rig) wantNothingHeld() {
	r.Helper()
	time.Sleep(time.Second)
	if held := r.near.Usage(); held != (node.Usage{}) {
		r.Errorf("the node still holds %+v", held)
	}
}

// open makes a request, and leaves its response unread.
func (r *rig) open(path string, body io.Reader, header ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(r.Context(), http.MethodPost, "http://wilco"+path, body)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	return r.client.transport.RoundTrip(req)
}

func (r *rig) wantReply(path string, body io.Reader, want string, header ...string) {
	res, err := r.open(path, body, header...)
	if err != nil {
		r.Error(err)
		return
	}
	defer res.Body.Close()
	if got, err := io.ReadAll(res.Body); err != nil || string(got) != want {
		r.Errorf("got %.200q (%d bytes) and %v, want %.20q", got, len(got), err, want)
	}
}

func (r *rig) handleHeld(op string) (started *atomic.Int64, release chan struct{}) {
	started, release = new(atomic.Int64), make(chan struct{})
	r.far.Handle(op, func(_ context.Context, req *node.Request) ([]byte, error) {
		started.Add(1)
		<-release
		return fmt.Append(nil, len(req.Body)), nil
	})
	return started, release
}

func TestUploadsWaitForRoom(t *testing.T) {
	body := strings.Repeat("x", tightBody)
	for name, reader := range map[string]func() io.Reader{
		"of known length":   func() io.Reader { return strings.NewReader(body) },
		"of unknown length": func() io.Reader { return io.MultiReader(strings.NewReader(body)) },
	} {
		t.Run(name, func(t *testing.T) {
			withTightRig(t, func(t *testing.T, r *rig) {
				const uploads = 20
				started, release := r.handleHeld("count")
				var clients sync.WaitGroup
				for range uploads {
					clients.Go(func() { r.wantReply("/v1/call/far/count", reader(), fmt.Sprint(tightBody)) })
				}
				time.Sleep(time.Minute)
				held, running := r.near.Usage(), int(started.Load())
				if running < 3 || running > 5 || held.Waiting != uploads-running || held.Requests != running*(tightBody+requestCost) {
					t.Errorf("%d handlers have started, and the node holds %+v", running, held)
				}
				r.wantReply("/v1/call/far/echo", strings.NewReader("small"), "small")
				close(release)
				clients.Wait()
				r.wantNothingHeld()
			})
		})
	}
}

func TestAnUploadThatFindsNoRoomInTimeIsBusy(t *testing.T) {
	withTightRig(t, func(t *testing.T, r *rig) {
		started, release := r.handleHeld("count")
		body := strings.Repeat("x", tightBody)
		var clients sync.WaitGroup
		for range 5 {
			clients.Go(func() { r.wantReply("/v1/call/far/count", strings.NewReader(body), fmt.Sprint(tightBody)) })
		}
		time.Sleep(time.Second)
		r.wantProblem(r.ask("POST /v1/call/far/count", body, HeaderTimeout, "3s"), http.StatusTooManyRequests, node.ErrBusy, node.RanNo)
		close(release)
		if clients.Wait(); started.Load() != 5 {
			t.Errorf("%d handlers started, want 5", started.Load())
		}
		r.wantNothingHeld()
	})
}

func TestNestedUploadsGetPastTheirParents(t *testing.T) {
	withTightRig(t, func(_ *testing.T, r *rig) {
		r.far.Handle("outer", func(ctx context.Context, _ *node.Request) ([]byte, error) {
			time.Sleep(time.Second) // until the parents have taken all the room
			return r.far.Call(ctx, "near", "middle", nil)
		})
		body := strings.Repeat("x", tightBody)
		r.near.Handle("middle", func(_ context.Context, req *node.Request) ([]byte, error) {
			r.wantReply("/v1/call/far/echo", strings.NewReader(body), body, HeaderContext, req.Handoff(), HeaderTimeout, "1m")
			return []byte("done"), nil
		})
		var clients sync.WaitGroup
		for range 12 {
			clients.Go(func() { r.wantReply("/v1/call/far/outer", strings.NewReader(body), "done") })
		}
		clients.Wait()
		r.wantNothingHeld()
	})
}

func TestRepliesWaitAtThePeerForSlowClients(t *testing.T) {
	reply := bytes.Repeat([]byte("0123456789abcdef"), tightBody/16)
	handlers := map[string]node.Handler{
		"whole": func(context.Context, *node.Request) ([]byte, error) { return reply, nil },
		"chunks": func(_ context.Context, req *node.Request) ([]byte, error) {
			for at := 0; at < len(reply); at += 8 << 10 {
				if err := req.Send(reply[at : at+8<<10]); err != nil {
					return nil, err
				}
			}
			return nil, nil
		},
	}
	for _, path := range []string{"call/far/whole", "call/far/chunks", "stream/far/whole", "stream/far/chunks"} {
		for _, keyed := range []bool{false, true} {
			t.Run(fmt.Sprint(path, " keyed ", keyed), func(t *testing.T) {
				withTightRig(t, func(t *testing.T, r *rig) {
					const calls = 24
					var runs atomic.Int64
					for op, h := range handlers {
						r.far.Handle(op, func(ctx context.Context, req *node.Request) ([]byte, error) { runs.Add(1); return h(ctx, req) })
					}
					read := make(chan struct{})
					var clients sync.WaitGroup
					for i := range calls {
						clients.Go(func() { r.readSlowly(path, i, keyed, read, reply) })
					}
					time.Sleep(maxStall / 2)
					// Beside what fits, three replies may overdraw, and each has a small part that never waits.
					if held := r.near.Usage(); held.Waiting == 0 || held.Replies > tightLimit*5/8+3*tightBody+calls*(16<<10)/2 {
						t.Errorf("the node holds %+v for %d replies of %d bytes", held, calls, len(reply))
					}
					close(read)
					if clients.Wait(); runs.Load() != calls {
						t.Errorf("%d handlers ran, want %d", runs.Load(), calls)
					}
					r.wantNothingHeld()
				})
			})
		}
	}
}

func (r *rig) readSlowly(path string, i int, keyed bool, read <-chan struct{}, want []byte) {
	var header []string
	if keyed {
		header = []string{HeaderKey, fmt.Sprint(i)}
	}
	res, err := r.open("/v1/"+path, nil, header...)
	if err != nil {
		r.Error(err)
		return
	}
	defer res.Body.Close()
	<-read
	if got, err := io.ReadAll(res.Body); err != nil || !bytes.Equal(got, want) || res.Header.Get("Wilco-Replayed") == "true" {
		r.Errorf("got %.100q (%d bytes) and %v, with %v", got, len(got), err, res.Header)
	}
}

func TestJoinedStreamsFinishWhenBothNodesAreShortOfRoom(t *testing.T) {
	const pieces, piece = 8, 32 << 10
	limits := node.Limits{Body: pieces * piece, PeerBytes: 8 * pieces * piece}
	withLimitedRig(t, limits, limits, func(_ *testing.T, r *rig) {
		r.far.Handle("chunks", func(_ context.Context, req *node.Request) (_ []byte, err error) {
			for i := 0; i < pieces && err == nil; i++ {
				time.Sleep(10 * time.Millisecond)
				err = req.Send(make([]byte, piece))
			}
			return nil, err
		})
		var clients sync.WaitGroup
		for range 40 {
			clients.Go(func() {
				r.wantReply("/v1/call/far/chunks", nil, string(make([]byte, pieces*piece)), HeaderTimeout, "1m")
			})
		}
		clients.Wait()
		r.wantNothingHeld()
	})
}

func TestAStalledClientIsCutOffOnlyIfOthersWait(t *testing.T) {
	withTightRig(t, func(t *testing.T, r *rig) {
		body := strings.Repeat("x", tightBody)
		for i := range 5 {
			conn, err := r.listener.dial(t.Context())
			r.must(err)
			defer conn.Close()
			sent := body // and it reads nothing
			if i%2 == 0 {
				sent = "x"
			}
			fmt.Fprintf(conn, "POST /v1/call/far/echo HTTP/1.1\r\nHost: wilco\r\nContent-Length: %d\r\n\r\n%s", len(body), sent)
		}
		time.Sleep(5 * time.Minute)
		if held := r.near.Usage(); held.Requests != 5*(tightBody+requestCost) {
			t.Errorf("the node holds %+v, want all five requests", held)
		}
		started, release := r.handleHeld("count")
		var clients sync.WaitGroup
		for range 6 {
			clients.Go(func() { r.wantReply("/v1/call/far/count", strings.NewReader(body), fmt.Sprint(tightBody)) })
		}
		if time.Sleep(5 * time.Second); started.Load() < 4 || r.near.Usage().Replies > 0 {
			t.Errorf("%d uploads got in, and the node holds %+v", started.Load(), r.near.Usage())
		}
		close(release)
		clients.Wait()
	})
}

func TestDataIsWrittenInPiecesAsItIsWhole(t *testing.T) {
	for _, unit := range []string{"", "a", "é\"<\x01", "a😀", "\xff\x00"} {
		for _, count := range []int{1, dataPiece, dataPiece + 1} {
			b := bytes.Repeat([]byte(unit), count)
			want, _ := json.Marshal(Event{Kind: eventData, Data: DataOf(b)})
			var got bytes.Buffer
			if err := encodeWithData(&got, Event{Kind: eventData}, b); err != nil || !bytes.Equal(got.Bytes(), want) {
				t.Errorf("%d of %q: got %.60s and %v, want %.60s", count, unit, got.Bytes(), err, want)
			}
		}
	}
}
