package conform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/interop/internal/testee"
)

// Handshakes are most of a testee's work, so only a few cases at once may be
// waiting for their first HELLO. A slow testee is then not swamped.
const maxOpening = 4

// A batch is the cases that have the same settings, and so share a testee.
type batch struct {
	results []*Result
	plays   []*play
	process *testee.Process
}

func batchesOf(todo []*Result) (batches []*batch) {
	for _, result := range todo {
		i := slices.IndexFunc(batches, func(b *batch) bool { return slices.Equal(b.results[0].settings, result.settings) })
		if i < 0 {
			i, batches = len(batches), append(batches, new(batch))
		}
		batches[i].results = append(batches[i].results, result)
	}
	return batches
}

// start returns once the testee is ready, and run must then follow.
func (b *batch) start(ctx context.Context, r *Runner) error {
	var settings testee.Settings
	if err := (vars{}).fill(&settings, b.results[0].settings); err != nil {
		return err
	}
	for _, result := range b.results {
		p, err := r.newPlay(result.Case)
		if err != nil {
			return err
		}
		b.plays, settings.Allow = append(b.plays, p), append(settings.Allow, p.allowed...)
	}
	hint := time.AfterFunc(r.Patience, func() {
		fmt.Fprintf(r.Stderr, "conform: still waiting for the testee's \"ready\" event after %v; it must end each line, and flush it\n", r.Patience)
	})
	defer hint.Stop()
	process, err := testee.Start(ctx, r.Command, settings, r.Stderr)
	if err != nil {
		return err
	}
	b.process = process
	if process.Addr == "" && len(settings.Allow) > 0 {
		return errors.Join(errors.New("the testee gave no address; if it only calls, use -caller-only"), process.Close())
	}
	return nil
}

// run plays the cases, and ends the testee. If that ends first, the cases that
// it cuts short get no result: nobody can tell which of them is to blame.
func (b *batch) run(ctx context.Context, atOnce int) error {
	playing, cancel := b.process.WhileRunning(ctx)
	defer cancel()
	stopped := func() error { return cmp.Or(context.Cause(ctx), b.process.Err()) }
	cutShort := make([]string, len(b.plays))
	var running errgroup.Group
	running.SetLimit(atOnce)
	opening := make(chan struct{}, maxOpening)
	for i, p := range b.plays {
		p.testee, p.underWay = b.process, sync.OnceFunc(func() { <-opening })
		running.Go(func() error {
			opening <- struct{}{}
			defer p.underWay()
			if stopped() != nil {
				return nil
			}
			if err := p.run(playing); err != nil && stopped() != nil {
				cutShort[i] = "\n  " + p.String()
			} else {
				b.results[i].Err, b.results[i].Log, b.results[i].played = err, p.log.lines, true
			}
			return nil
		})
	}
	_ = running.Wait() // Each returns nil.
	early, err := stopped(), b.process.Close()
	switch names := strings.Join(cutShort, ""); {
	case early == nil:
		return err
	case ctx.Err() != nil:
		return early
	case names != "":
		return fmt.Errorf("the testee stopped early: %w\nThese cases were under way; try each alone, with -run:%s", early, names)
	}
	return fmt.Errorf("the testee stopped early: %w", early)
}

func (b *batch) close() (err error) {
	for _, p := range b.plays {
		err = errors.Join(err, p.close())
	}
	return err
}
