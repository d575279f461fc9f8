package web

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

const (
	key        = "Idempotency-Key: k"
	a2aMessage = `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m"}}}`
)

// obliging answers with the status that the request's X-Status names, and with its X-Answer.
func obliging(w http.ResponseWriter, req *http.Request) {
	status, _ := strconv.Atoi(cmp.Or(req.Header.Get("X-Status"), "200"))
	w.Header().Set("Location", "/next")
	w.Header().Set("X-Seen", req.Header.Get("Idempotency-Key"))
	w.Header()["Wilco-Ran"] = req.Header["X-Ran"]
	w.WriteHeader(status)
	fmt.Fprint(w, req.Header.Get("X-Answer"))
}

func (r *rig) wantConflict(a answer) {
	r.Helper()
	if a.status != http.StatusConflict || !strings.Contains(a.body, `"code":"conflict"`) {
		r.Fatalf("got %d %.300s, want a conflict", a.status, a.body)
	}
}

func TestAReplayGoesOnlyToTheSameCredentials(t *testing.T) {
	eachCaller(t, func(t *testing.T, rigOf func(http.HandlerFunc) *rig) {
		r := rigOf(obliging)
		names := []string{"Authorization", "Cookie", "X-Api-Key", "X-Auth-Token", "Mcp-Session-Id", "X-User"}
		for _, name := range names {
			for body, keying := range map[string]string{"{}": key + name, strings.Replace(a2aMessage, `"m"`, `"`+name+`"`, 1): "X-Keyed: by its ID"} {
				r.want(r.ask("POST", "/", body, keying, name+": alice", "X-Answer: private"), http.StatusOK, "private")
				for _, other := range []string{name + ": bob", "X-Anonymous: 1"} {
					a := r.ask("POST", "/", body, keying, other)
					if r.wantConflict(a); strings.Contains(a.body, "private") || strings.Contains(a.body, `"ran":"no"`) {
						t.Errorf("%s got %s", other, a.body)
					}
				}
				r.want(r.ask("POST", "/", body, keying, name+": alice"), http.StatusOK, "private")
			}
		}
		r.wantServed(int32(2 * len(names)))
	})
}

func TestAResendReachesTheServiceAfterAnAnswerThatAsksForOne(t *testing.T) {
	const versionError = `X-Answer: {"error":{"code":-32009}}`
	eachCaller(t, func(t *testing.T, rigOf func(http.HandlerFunc) *rig) {
		r := rigOf(obliging)
		for i, c := range []struct {
			first         []string
			message, asks bool
		}{
			{[]string{"X-Status: 401"}, false, true},
			{[]string{"X-Status: 429"}, false, true},
			{[]string{"X-Status: 301"}, false, true},
			{[]string{"X-Status: 307"}, false, true},
			{[]string{"X-Status: 308"}, false, true},
			{[]string{"X-Status: 500", "X-Ran: no"}, false, true},
			{[]string{"X-Status: 403"}, true, true},
			{[]string{"X-Status: 503"}, true, true},
			{[]string{versionError}, true, true},
			{[]string{versionError}, false, false},
			{[]string{"X-Status: 403"}, false, false},
			{[]string{"X-Status: 503"}, false, false},
			{[]string{"X-Status: 500"}, true, false},
			{[]string{"X-Status: 302"}, false, false},
			{[]string{"X-Status: 303"}, false, false},
			{[]string{"X-Status: 200", "X-Ran: no"}, false, false},
		} {
			for _, credentials := range []string{"X-Same: 1", "Authorization: new"} {
				r.served.Store(0)
				keying, body := fmt.Sprint(key, i, credentials), map[bool]string{true: a2aMessage}[c.message]
				first := r.ask("POST", "/", body, append(c.first, keying)...)
				for range 2 {
					switch a := r.ask("POST", "/", body, keying, credentials, "X-Answer: done"); {
					case c.asks:
						if r.want(a, http.StatusOK, "done"); a.header.Get("X-Seen") != first.header.Get("X-Seen") {
							t.Errorf("after %q the service was given another key", c.first)
						}
					case credentials == "X-Same: 1":
						r.want(a, first.status, first.body)
					default:
						r.wantConflict(a)
					}
				}
				r.wantServed(map[bool]int32{true: 2, false: 1}[c.asks])
			}
		}
	})
}

func TestAnAnswerThatAsksForAResendArrivesWholeAfterOneRequest(t *testing.T) {
	long := strings.Repeat("x", 5000)
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("X-Should-Retry", "caf\xe9"+long)
		w.Header().Set("Retry-After", "0")
		obliging(w, req)
		size, _ := strconv.Atoi(req.Header.Get("X-Size"))
		fmt.Fprint(w, strings.Repeat("y", size))
	})
	r.offer("idempotent", ServiceConfig{URL: r.service.URL}, node.Idempotent())
	r.forward(&Forwarder{Caller: r.api, Op: "idempotent"})
	var asked int32
	for _, keying := range []string{key, "X-Keyed: no"} {
		for _, status := range []int{401, 429} {
			for _, size := range []int{0, 100 << 10, maxHeld + 100} {
				a := r.ask("POST", "/", "", keying, fmt.Sprint("X-Status: ", status), fmt.Sprint("X-Size: ", size))
				if r.want(a, status, strings.Repeat("y", size)); a.header.Get("X-Should-Retry") != "caf\xe9"+long {
					t.Errorf("the %d has %.300v", status, a.header)
				}
				asked++
				r.wantServed(asked)
			}
		}
	}
}

func TestARedirectIsFollowedUnderItsKeyAndTheWorkDoneOnce(t *testing.T) {
	for status, method := range map[int]string{301: "GET", 302: "GET", 303: "GET", 307: "POST", 308: "POST"} {
		var work atomic.Int32
		r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodPost && (req.URL.Path == "/next" || status == 302 || status == 303) {
				work.Add(1)
			}
			if req.URL.Path != "/next" {
				http.Redirect(w, req, "/next", status)
			}
		})
		for range 3 { // a client that missed the end starts over
			r.want(r.ask("POST", "/orders", "{}", key), status, "")
			r.want(r.ask(method, "/next", "", key), http.StatusOK, "")
		}
		if want := map[bool]int32{true: 0, false: 1}[status == 301]; work.Load() != want {
			t.Errorf("with %d the work was done %d times", status, work.Load())
		}
	}
}

// counting is a Caller that counts its questions to the peer.
type counting struct {
	Caller
	questions atomic.Int32
}

func (c *counting) Call(ctx context.Context, q gateway.Request, w io.Writer, progress func(gateway.Event)) (gateway.Info, error) {
	c.questions.Add(1)
	return c.Caller.Call(ctx, q, w, progress)
}

func (c *counting) Result(ctx context.Context, q node.Query) (gateway.RequestStatus, error) {
	c.questions.Add(1)
	return c.Caller.Result(ctx, q)
}

func TestAKeyThatWasResentManyTimesStillRunsOnceAndIsFoundQuickly(t *testing.T) {
	const refusals = 60
	r := newRig(t, "", obliging)
	for range refusals {
		r.want(r.ask("POST", "/", "", key, "X-Status: 429"), http.StatusTooManyRequests, "")
	}
	r.want(r.ask("POST", "/", "", key, "X-Answer: first"), http.StatusOK, "first")
	another := &counting{Caller: r.api}
	r.forward(&Forwarder{Caller: another, Op: "web"})
	r.want(r.ask("POST", "/", "", key, "X-Answer: second"), http.StatusOK, "first")
	if r.wantServed(refusals + 1); another.questions.Load() > refusals/2 {
		t.Errorf("the replay took %d questions", another.questions.Load())
	}
}

// forgetful is a Caller whose every answer is lost once, as with its link.
type forgetful struct{ Caller }

func (c forgetful) Call(ctx context.Context, q gateway.Request, w io.Writer, progress func(gateway.Event)) (gateway.Info, error) {
	_, _ = c.Caller.Call(ctx, q, io.Discard, nil)
	return c.Caller.Call(ctx, q, w, progress)
}

func TestALostAnswerNeverMakesTheServiceSeeARequestTwice(t *testing.T) {
	r := newRig(t, "", obliging)
	r.forward(&Forwarder{Caller: forgetful{r.api}, Op: "web"})
	for i, status := range []int{401, 429, 307, 200} {
		r.want(r.ask("POST", "/", "", key, fmt.Sprint("X-Status: ", status)), status, "")
		r.wantServed(int32(i + 1))
	}
}

// accepting is a Caller that tells of each call that the peer is running.
type accepting struct {
	Caller
	running chan<- struct{}
}

func (c accepting) Call(ctx context.Context, q gateway.Request, w io.Writer, progress func(gateway.Event)) (gateway.Info, error) {
	return c.Caller.Call(ctx, q, w, func(e gateway.Event) {
		if progress(e); e.Kind == gateway.EventRunning {
			c.running <- struct{}{}
		}
	})
}

func TestConcurrentDuplicatesShareAnAnswerThatAsksForAResend(t *testing.T) {
	const clients = 4
	running, release := make(chan struct{}, 4*clients), make(chan struct{}, 4*clients)
	r := newRig(t, "", func(w http.ResponseWriter, _ *http.Request) {
		<-release
		w.WriteHeader(http.StatusTooManyRequests)
	})
	defer close(release)
	r.forward(&Forwarder{Caller: accepting{r.api, running}, Op: "web"})
	for round := range int32(2) {
		var asking sync.WaitGroup
		for range clients {
			asking.Go(func() { r.want(r.ask("POST", "/", "", key), http.StatusTooManyRequests, "") })
			<-running
		}
		release <- struct{}{}
		asking.Wait()
		r.wantServed(round + 1)
	}
}

func TestAStepGetsPastA401(t *testing.T) {
	r := newRig(t, "", obliging)
	r.near.Handle("parent", func(_ context.Context, req *node.Request) ([]byte, error) {
		step := []string{"Wilco-Step: pay", "Wilco-Context: " + req.Handoff()}
		first := r.ask("POST", "/", "", append(step, "X-Status: 401")...)
		second := r.ask("POST", "/", "", append(step, "Authorization: new")...)
		return fmt.Append(nil, first.status, second.status), nil
	})
	r.must(r.near.Allow(r.far.ID()))
	if reply, err := r.far.Call(t.Context(), r.near.Addrs()[0], "parent", nil); err != nil || string(reply) != "401 200" {
		t.Fatalf("got %q, %v", reply, err)
	}
	r.wantServed(2)
}

func TestABridgeThatEchoesNothingIsAskedAgainOnlyAfterA401(t *testing.T) {
	r := newRig(t, "", echo)
	r.far.Handle("mute", func(_ context.Context, req *node.Request) ([]byte, error) {
		r.served.Add(1)
		return fmt.Appendf(nil, "HTTP/1.1 %s \r\nContent-Length: 0\r\n\r\n", req.Meta["http.x-status"]), nil
	})
	r.forward(&Forwarder{Caller: r.api, Op: "mute"})
	r.want(r.ask("POST", "/", "", key, "X-Status: 401"), http.StatusUnauthorized, "")
	r.want(r.ask("POST", "/", "", key, "X-Status: 401"), http.StatusUnauthorized, "")
	r.want(r.ask("POST", "/", "", key, "X-Status: 429", "Authorization: new"), http.StatusTooManyRequests, "")
	r.want(r.ask("POST", "/", "", key, "X-Status: 200", "Authorization: new"), http.StatusTooManyRequests, "")
	r.wantServed(3)
}

func TestARedirectIsRecordedBeforeItsClientCanFollowIt(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
		if obliging(w, req); req.Method == http.MethodPost {
			say(w, "see other") // with no length, so that it streams
		}
	})
	res, _ := r.open("POST", "/", "", key, "X-Status: 303")
	defer res.Body.Close()
	if res.Header.Get("Wilco-Request-Id") == "" {
		t.Error("the 303 was passed on before its call had ended")
	}
	r.want(r.ask("GET", "/next", "", key), http.StatusOK, "")
}

func TestOnceAKeyHasReachedTheServiceNoErrorSaysThatItDidNotRun(t *testing.T) {
	r := newRig(t, "", obliging)
	r.want(r.ask("POST", "/", "", key, "X-Status: 303"), http.StatusSeeOther, "")
	r.want(r.ask("GET", "/next", "", key), http.StatusOK, "")
	r.wantProblem(r.ask("GET", "/further", "", key), http.StatusConflict, node.ErrConflict, node.RanUnknown)

	r.forward(&Forwarder{Caller: blind{r.api}, Op: "web"})
	r.wantProblem(r.ask("GET", "/next", "", key), http.StatusBadGateway, node.ErrBusy, node.RanUnknown)
}

// blind is a Caller that has no room to look at a recorded reply.
type blind struct{ Caller }

func (blind) Result(context.Context, node.Query) (gateway.RequestStatus, error) {
	return gateway.RequestStatus{}, refused(node.ErrBusy, "no room")
}
