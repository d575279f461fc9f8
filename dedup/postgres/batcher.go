package postgres

import (
	"context"
	"runtime"
	"sync"
)

// A batch is closed once it reaches either of these.
const (
	maxBatch      = 256
	maxBatchBytes = 8 << 20
)

// batcher gathers concurrent jobs, so that they share a round trip and a
// commit. It adds no delay: a batch is whatever arrived during the last one.
type batcher[T interface{ weight() int }] struct {
	life  context.Context
	queue chan ticket[T]
}

type ticket[T any] struct {
	job       T
	abandoned <-chan struct{}
	done      chan error
}

func startBatcher[T interface{ weight() int }](
	life context.Context, workers *sync.WaitGroup, n int, run func(context.Context, []T) error,
) *batcher[T] {
	b := &batcher[T]{life: life, queue: make(chan ticket[T], maxBatch)}
	for range n {
		workers.Go(func() {
			for life.Err() == nil {
				b.serve(run)
			}
		})
	}
	return b
}

// do runs job in a batch. After an error the job may yet run, and belongs to
// the batcher.
func (b *batcher[T]) do(ctx context.Context, job T) error {
	t := ticket[T]{job: job, abandoned: ctx.Done(), done: make(chan error, 1)}
	for queue := b.queue; ; queue = nil {
		select {
		case queue <- t:
		case err := <-t.done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-b.life.Done():
			return context.Cause(b.life)
		}
	}
}

func (b *batcher[T]) serve(run func(context.Context, []T) error) {
	var jobs []T
	var waiting []chan error
	weight := 0
	add := func(t ticket[T]) {
		select {
		case <-t.abandoned:
		default:
			jobs, waiting, weight = append(jobs, t.job), append(waiting, t.done), weight+t.job.weight()
		}
	}
	select {
	case t := <-b.queue:
		add(t)
	case <-b.life.Done():
	}
	runtime.Gosched() // callers that the last batch woke are about to queue
	for more := true; more && len(jobs) < maxBatch && weight < maxBatchBytes; {
		select {
		case t := <-b.queue:
			add(t)
		default:
			more = false
		}
	}
	if len(jobs) == 0 {
		return
	}
	err := run(b.life, jobs)
	for _, done := range waiting {
		done <- err
	}
}
