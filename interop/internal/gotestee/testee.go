// Package gotestee puts the Go node, by its public API alone, under the
// contract of interop/README.md.
package gotestee

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/interop/internal/testee"
	"github.com/wilco-p2p/wilco/node"
)

const childArg = "be-the-testee"

// Main is the whole program, and does not return.
func Main() {
	if err := run(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "testee:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Command runs the test binary as the testee, under the race detector if the
// tests are. Its TestMain must call MainIfChild.
func Command() []string { return []string{os.Args[0], childArg} }

// MainIfChild runs Main in a process that Command started.
func MainIfChild() {
	if slices.Contains(os.Args, childArg) {
		Main()
	}
}

type app struct {
	node    *node.Node
	cancels map[string]context.CancelCauseFunc // only obey uses it

	mu    sync.Mutex
	out   *json.Encoder
	gates map[string]chan struct{} // by call or request, for the short life of the process
}

func run(stdin io.Reader, stdout io.Writer) error {
	in := json.NewDecoder(stdin)
	var settings testee.Settings
	if err := in.Decode(&settings); err != nil {
		return err
	}
	n, err := node.New(node.Config{
		Listen: []string{"/ip4/127.0.0.1/udp/0/quic-v1"},
		Allow:  settings.Allow,
		Limits: node.Limits{Body: settings.MaxBody},
		Ledger: dedup.NewMemory(dedup.Options{Grace: millis(settings.GraceMS), MaxRecords: settings.MaxRecords}),
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	a := &app{node: n, out: json.NewEncoder(stdout), gates: map[string]chan struct{}{}, cancels: map[string]context.CancelCauseFunc{}}
	a.handle()
	if err := n.Start(context.Background()); err != nil {
		return err
	}
	_, port, _ := strings.Cut(n.Addrs()[0], ":")
	a.emit(testee.Event{Event: "ready", Peer: n.ID(), Addr: "/ip4/127.0.0.1/udp/" + port + "/quic-v1"})
	return a.obey(in)
}

func (a *app) obey(in *json.Decoder) error {
	for {
		var c testee.Command
		if err := in.Decode(&c); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch c.Do {
		case "call":
			ctx, cancel := context.WithCancelCause(context.Background())
			a.cancels[c.ID] = cancel
			go a.call(ctx, c)
		case "cancel":
			a.cancels[c.ID](errors.New(c.Reason))
		case "release":
			close(a.gate(c.ID))
		}
	}
}

func (a *app) call(ctx context.Context, c testee.Command) {
	if c.TimeoutMS > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, millis(c.TimeoutMS))
		defer cancel()
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": c.TraceParent})
	var opts []node.CallOption
	if c.Key != "" {
		opts = append(opts, node.Key(c.Key))
	}
	for piece, err := range a.node.Stream(ctx, c.To, c.Op, c.Body, opts...) {
		if err != nil {
			a.done(c.ID, err)
			return
		}
		a.emit(testee.Event{Event: "data", ID: c.ID, Data: piece})
		if c.Pause {
			<-a.gate(c.ID)
		}
	}
	a.done(c.ID, nil)
}

// done reports the end of a call.
func (a *app) done(id string, err error) {
	done := testee.Event{Event: "done", ID: id}
	if e, failed := errors.AsType[*node.Error](err); failed {
		done.Code, done.Ran, done.Message = string(e.Code), string(e.Ran), e.Message
	}
	a.emit(done)
}

// gate closes when id is released.
func (a *app) gate(id string) chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.gates[id] == nil {
		a.gates[id] = make(chan struct{})
	}
	return a.gates[id]
}

func (a *app) emit(e testee.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.out.Encode(e) // If the runner has gone, the input ends too.
}

func millis(n int) time.Duration { return time.Duration(n) * time.Millisecond }
