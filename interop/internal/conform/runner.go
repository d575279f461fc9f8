// Package conform tests an implementation against the spec. It speaks on plain
// quic-go and follows transcripts, so it can misbehave as a real peer never would.
package conform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/interop/internal/testee"
)

// How many cases run at once against one testee, at first and on a second try.
const crowd, quietCrowd = 32, 8

// Handshakes are most of a testee's work, so only a few cases at once may be
// waiting for their first HELLO. A slow testee is then not swamped.
const maxOpening = 4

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
	// Patience is how long to wait for what must come. The default is 10 s.
	Patience time.Duration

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
}

// Report is a line about the case, and its log if it failed or if verbose.
func (r Result) Report(verbose bool) string {
	lines := []string{"ok   " + r.String()}
	if r.Err != nil {
		lines = []string{"FAIL " + r.String(), r.Err.Error()}
	} else if r.Earlier != nil {
		lines = append(lines, "only at the second try; the first: "+r.Earlier.Error())
	}
	if r.Err != nil || verbose {
		lines = append(lines, r.Log...)
	}
	return strings.Join(lines, "\n     ")
}

// Run returns a result for each case. An error means that the testee broke the
// contract of interop/README.md; cases that it kept from running have no result.
//
// A case that fails for lateness is tried once more, with fewer others beside it.
// One that sees the wrong thing is not.
func (r Runner) Run(ctx context.Context, cases []*Case) ([]Result, error) {
	results := make([]Result, len(cases))
	todo := make([]*Result, len(cases))
	for i, c := range cases {
		results[i].Case, todo[i] = c, &results[i]
	}
	err := r.pass(ctx, todo, crowd)
	if err != nil {
		return slices.DeleteFunc(results, func(r Result) bool { return r.Log == nil && r.Err == nil }), err
	}
	todo = slices.DeleteFunc(todo, func(r *Result) bool { return !r.maybeLate() })
	if len(todo) > 2*crowd {
		return results, nil // Too many to be chance, and to wait for again.
	}
	for _, result := range todo {
		result.Earlier = result.Err
	}
	return results, r.pass(ctx, todo, quietCrowd)
}

func (r *Result) maybeLate() bool {
	return r.Err != nil && r.timed || errors.Is(r.Err, errLate) || errors.Is(r.Err, errClosed)
}

// pass runs each case once. Cases with the same settings share a testee.
func (r Runner) pass(ctx context.Context, todo []*Result, atOnce int) error {
	r.Patience = cmp.Or(r.Patience, 10*time.Second)
	if r.tamper == nil {
		r.tamper = func(any, bool) bool { return true }
	}
	groups := map[string][]*Result{}
	for _, result := range todo {
		key := fmt.Sprint(result.settings)
		groups[key] = append(groups[key], result)
	}
	var all errgroup.Group
	for _, group := range groups {
		all.Go(func() error { return r.runGroup(ctx, group, atOnce) })
	}
	return all.Wait()
}

func (r Runner) runGroup(ctx context.Context, group []*Result, atOnce int) (err error) {
	var settings testee.Settings
	if err := (vars{}).fill(&settings, group[0].settings); err != nil {
		return err
	}
	plays := make([]*play, len(group))
	for i, result := range group {
		if plays[i], err = r.newPlay(result.Case); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, plays[i].close()) }()
		settings.Allow = append(settings.Allow, plays[i].allowed...)
	}
	process, err := testee.Start(ctx, r.Command, settings, r.Stderr)
	if err != nil {
		return err
	}
	if process.Addr == "" && len(settings.Allow) > 0 {
		return errors.Join(errors.New("the testee gave no address; if it only calls, use -caller-only"), process.Close())
	}
	ctx, cancel := process.WhileRunning(ctx)
	defer cancel()
	var running errgroup.Group
	running.SetLimit(atOnce)
	opening := make(chan struct{}, maxOpening)
	for i, p := range plays {
		p.testee, p.underWay = process, sync.OnceFunc(func() { <-opening })
		running.Go(func() error {
			opening <- struct{}{}
			defer p.underWay()
			group[i].Err = p.run(ctx)
			group[i].Log = p.log.lines
			return nil
		})
	}
	return errors.Join(running.Wait(), process.Close())
}
