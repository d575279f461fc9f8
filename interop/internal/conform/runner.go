// Package conform tests an implementation against the spec. It speaks on plain
// quic-go and follows transcripts, so it can misbehave as a real peer never would.
package conform

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// How many cases run at once against one testee, at first and on a second try.
const crowd, quietCrowd = 32, 8

// DefaultPatience is that of a Runner that sets none.
const DefaultPatience = 10 * time.Second

const defaultSettle = 250 * time.Millisecond

// A tamperFunc stands between the runner and the testee, and so turns a sound
// testee into a broken one. It may change a frame, command or event, and says
// whether to pass it on.
type tamperFunc func(item any, fromTestee bool) bool

// Runner runs cases against a testee.
type Runner struct {
	// Command starts the testee.
	Command []string
	// Stderr gets the testee's log, from several processes at once.
	Stderr io.Writer
	// Patience is how long to wait for what must come.
	Patience time.Duration

	settle time.Duration // how long to wait to see that something does not happen
	tamper tamperFunc
}

// Result is the outcome of a case.
type Result struct {
	*Case
	Err error
	// Earlier is how a first try failed, in a way that a busy machine could explain.
	Earlier error
	// Log is what passed between the runner and the testee.
	Log []string

	played bool
}

// Report is a line about the case, and its log if it failed or if verbose.
func (r Result) Report(verbose bool) string {
	lines := []string{"ok   " + r.String()}
	if r.Err != nil {
		lines = []string{"FAIL " + r.String(), r.Err.Error()}
	} else if r.Earlier != nil {
		lines = append(lines, "only when tried again; at first: "+r.Earlier.Error())
	}
	if r.Err != nil || verbose {
		lines = append(lines, r.Log...)
	}
	return strings.Join(lines, "\n     ")
}

// Run returns a result for each case. An error means that the testee broke the
// contract of interop/README.md; cases that it kept from running have no result.
//
// A case that fails for lateness is tried again with fewer others beside it, and
// then alone. One that sees the wrong thing is not.
func (r Runner) Run(ctx context.Context, cases []*Case) ([]Result, error) {
	results := make([]Result, len(cases))
	todo := make([]*Result, len(cases))
	for i, c := range cases {
		results[i].Case, todo[i] = c, &results[i]
	}
	err := r.pass(ctx, todo, crowd)
	if err != nil {
		return slices.DeleteFunc(results, func(r Result) bool { return !r.played }), err
	}
	if err := r.pass(ctx, again(todo, 2*crowd), quietCrowd); err != nil {
		return results, err
	}
	for _, result := range again(todo, quietCrowd) {
		if err := r.pass(ctx, []*Result{result}, 1); err != nil {
			return results, err
		}
	}
	return results, nil
}

// again picks the cases to try again. Over limit it picks none: they are too
// many to be chance, and to wait for.
func again(all []*Result, limit int) []*Result {
	late := slices.DeleteFunc(slices.Clone(all), func(r *Result) bool { return !r.maybeLate() })
	if len(late) > limit {
		return nil
	}
	for _, r := range late {
		r.Earlier = cmp.Or(r.Earlier, r.Err)
	}
	return late
}

func (r *Result) maybeLate() bool {
	return r.Err != nil && r.timed || errors.Is(r.Err, errLate) || errors.Is(r.Err, errClosed)
}

// pass runs each case once. The first testee starts alone, so that a command
// that is wrong fails once, and one that compiles does so once.
func (r Runner) pass(ctx context.Context, todo []*Result, atOnce int) (err error) {
	r.Patience, r.Stderr = cmp.Or(r.Patience, DefaultPatience), cmp.Or(r.Stderr, io.Discard)
	r.settle = cmp.Or(r.settle, defaultSettle)
	if r.tamper == nil {
		r.tamper = func(any, bool) bool { return true }
	}
	var all errgroup.Group
	for i, b := range batchesOf(todo) {
		defer func() { err = errors.Join(err, b.close()) }()
		if i == 0 {
			if err := b.start(ctx, &r); err != nil {
				return err
			}
		}
		all.Go(func() error {
			if i > 0 {
				if err := b.start(ctx, &r); err != nil {
					return err
				}
			}
			return b.run(ctx, atOnce)
		})
	}
	return all.Wait()
}
