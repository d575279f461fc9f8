// Package demo puts three real agents through real faults, and narrates.
//
// The planner calls research, which calls billing. Every count that is printed
// comes from the handlers themselves, and one that is wrong fails the demo.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// scene is one fault and what comes of it. It leaves all three agents running.
type scene struct {
	title string
	play  func(context.Context, *stage) error
}

func scenes() []scene {
	return []scene{
		{"The link is cut under 100 running calls", cutLink},
		{"A peer is slow, not dead", slowPeer},
		{"One payment is sent 20 times at once", duplicateKey},
		{"A cancel travels down a chain", cancelChain},
		{"A peer is down, and comes back", deadPeer},
		{"A bulkhead holds in an operation that hangs", bulkhead},
		{"A breaker spares an operation that keeps failing", breaker},
		{"A fallback answers, and says so", fallback},
		{"A trace shows where a failure began", traceChain},
	}
}

// sceneLimit allows for a heavily loaded machine.
const sceneLimit = 2 * time.Minute

// Run plays every scene, and narrates to out.
func Run(ctx context.Context, out io.Writer, log *slog.Logger) (err error) {
	dir, err := os.MkdirTemp("", "wilco-demo")
	if err != nil {
		return err
	}
	s := &stage{out: out, log: log, dir: dir}
	defer func() { err = errors.Join(err, s.strike(), os.RemoveAll(dir)) }()
	if err := s.set(ctx); err != nil {
		return err
	}
	fmt.Fprintln(out, "Three agents talk QUIC on loopback: planner → research → billing.")
	for i, scene := range scenes() {
		fmt.Fprintf(out, "\n%d. %s\n", i+1, scene.title)
		if err := s.play(ctx, scene); err != nil {
			return fmt.Errorf("scene %d: %w", i+1, err)
		}
	}
	fmt.Fprintln(out, "\nNothing was lost, and nothing ran twice. Next: wilco serve --help")
	return nil
}

func (s *stage) play(ctx context.Context, scene scene) error {
	ctx, cancel := context.WithTimeout(ctx, sceneLimit)
	defer cancel()
	return scene.play(ctx, s)
}

func (s *stage) say(format string, args ...any) { fmt.Fprintf(s.out, "   "+format+"\n", args...) }

// count is a number that a scene observed, and what it has to be.
type count struct {
	what      string
	got, want int64
}

// verify prints the counts, and fails if any is wrong.
func (s *stage) verify(counts ...count) error {
	line := ""
	for _, c := range counts {
		if c.got != c.want {
			return fmt.Errorf("%s: %d, and it should be %d", c.what, c.got, c.want)
		}
		line += fmt.Sprintf("  %s: %d", c.what, c.got)
	}
	s.say("ok%s", line)
	return nil
}

// expect narrates a call that has to fail in a certain way.
func (s *stage) expect(what string, err error, code node.Code, ran node.Ran) error {
	e, ok := errors.AsType[*node.Error](err)
	if !ok || e.Code != code || e.Ran != ran {
		return fmt.Errorf("%s should end in %s, ran: %s, and not in %v", what, code, ran, err) //nolint:errorlint // err may be nil
	}
	s.say("%s ends in %s, ran: %s", what, e.Code, e.Ran)
	return nil
}

// await receives from c, unless ctx ends first.
func await[T any](ctx context.Context, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
		return v, nil
	case <-ctx.Done():
		return v, context.Cause(ctx)
	}
}

func since(t time.Time) string { return fmt.Sprintf("%.1f s", time.Since(t).Seconds()) }
