//go:build unix

package command

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/loopback"
)

// rig serves one command as "op". $DIR is a directory of the test's own.
type rig struct {
	*testing.T
	caller *node.Node
	server *node.Node
	dir    string
}

func serve(t *testing.T, line string, opts ...node.OpOption) *rig {
	t.Helper()
	r := &rig{T: t, dir: t.TempDir()}
	log, err := os.Create(filepath.Join(r.dir, "log"))
	r.must(err)
	t.Cleanup(func() { log.Close() })
	r.server = loopback.Start(t, node.Config{})
	r.server.Handle("op", Handler(Config{Line: line, Env: append(os.Environ(), "DIR="+r.dir), Logger: slog.New(slog.NewTextHandler(log, nil))}), opts...)
	r.caller = loopback.Caller(t, r.server, node.Config{})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) want(body []byte, reply string) {
	r.Helper()
	if got, err := r.caller.Call(r.Context(), "far", "op", body); err != nil || string(got) != reply {
		r.Errorf("got %.80q, %v; want %.80q", got, err, reply)
	}
}

func (r *rig) read(name string) string {
	text, err := os.ReadFile(filepath.Join(r.dir, name))
	r.must(err)
	return string(text)
}

// deaths is closed once every process that opened $DIR/alive has ended.
func (r *rig) deaths() <-chan struct{} {
	path := filepath.Join(r.dir, "alive")
	r.must(syscall.Mkfifo(path, 0o600))
	dead := make(chan struct{})
	go func() {
		defer close(dead)
		_, _ = os.ReadFile(path)
	}()
	return dead
}

func TestTheBodyIsStdinAndNeverCode(t *testing.T) {
	r := serve(t, "cat")
	for _, body := range []string{"", "$(touch $DIR/x); `id` \x00\xff\r\n", strings.Repeat("0123456789", 300_000)} {
		r.want([]byte(body), body)
	}
}

func TestACommandNeedNotReadItsInput(t *testing.T) {
	serve(t, "printf ok").want(make([]byte, 1<<20), "ok")
}

func TestStderrGoesOnlyToTheLogAndIsEscaped(t *testing.T) {
	r := serve(t, `printf 'secret\033[2J\nunfinished' >&2; exit 3`)
	_, err := r.caller.Call(t.Context(), "far", "op", nil)
	if !errors.Is(err, node.ErrFailed) || !strings.Contains(err.Error(), "exit status 3") || strings.Contains(err.Error(), "secret") {
		t.Errorf("the caller got %v", err)
	}
	if log := r.read("log"); !strings.Contains(log, "secret") || !strings.Contains(log, "unfinished") || strings.Contains(log, "\x1b") {
		t.Errorf("the log has %q", log)
	}
}

func TestTheEnvironmentDescribesTheRequest(t *testing.T) {
	r := serve(t, `echo $WILCO_REQUEST_ID $WILCO_CALLER $WILCO_OP $WILCO_AGAIN $TRACEPARENT $WILCO_DEADLINE`)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Hour)
	defer cancel()
	var info node.Info
	reply, err := r.caller.Call(ctx, "far", "op", nil, node.Report(&info))
	r.must(err)
	deadline, err := time.Parse(time.RFC3339, strings.Fields(string(reply))[5])
	r.must(err)
	if !bytes.HasPrefix(reply, []byte(info.ID.String()+" "+r.caller.ID()+" op 0 00-"+info.TraceID)) || time.Until(deadline).Round(time.Hour) != 5*time.Hour {
		t.Errorf("%s", reply)
	}
}

func TestABackgroundChildEndsWithItsCommand(t *testing.T) {
	r := serve(t, `exec 3> "$DIR/alive" 4<&0; sleep 600 <&4 & printf ok`)
	dead := r.deaths()
	r.want(make([]byte, 1<<20), "ok")
	<-dead
}

func TestACancelEndsEvenAGroupThatIgnoresIt(t *testing.T) {
	r := serve(t, `trap '' TERM; exec 3> "$DIR/alive"; sleep 600 & echo streamed; wait`)
	dead := r.deaths()
	for chunk, err := range r.caller.Stream(t.Context(), "far", "op", nil) {
		if string(chunk) != "streamed\n" {
			t.Errorf("%q, %v", chunk, err)
		}
		break
	}
	<-dead
}

func TestADeadlineEndsTheGroupAndIsNoSuccess(t *testing.T) {
	r := &rig{T: t, dir: t.TempDir()}
	dead := r.deaths()
	p, err := start(`trap 'exit 0' TERM; exec 3> "$DIR/alive"; sleep 600 & echo; wait`, append(os.Environ(), "DIR="+r.dir))
	r.must(err)
	ctx, expire := context.WithCancelCause(t.Context())
	defer expire(nil)
	err = p.finish(ctx, io.NopCloser(strings.NewReader("")), writerFunc(func([]byte) { expire(context.DeadlineExceeded) }), io.Discard)
	if <-dead; !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("finish: %v", err)
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

// The test holds the pipe open, as a process that has left the group would.
func TestOutputIsReadToItsEndButNotWaitedFor(t *testing.T) {
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer write.Close()
	if _, err := write.WriteString("last words"); err != nil {
		t.Fatal(err)
	}
	o := &output{pipe: read}
	o.drain()
	var got bytes.Buffer
	if err := o.relay(&got); err != nil || got.String() != "last words" {
		t.Errorf("%q, %v", got.String(), err)
	}
}

func TestASlowReaderLosesNothingOfACommandThatHasExited(t *testing.T) {
	const size = 40_000
	p, err := start("printf x; head -c "+strconv.Itoa(size)+" /dev/zero", os.Environ())
	if err != nil {
		t.Fatal(err)
	}
	got := 0
	err = p.finish(t.Context(), io.NopCloser(strings.NewReader("")), writerFunc(func(chunk []byte) {
		if got == 0 {
			time.Sleep(3 * linger)
		}
		got += len(chunk)
	}), io.Discard)
	if err != nil || got != size+1 {
		t.Errorf("%d bytes, %v", got, err)
	}
}
