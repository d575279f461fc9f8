package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

var errSignalled = errors.New("the caller was interrupted")

type secondSignal struct{}

// untilSignal returns the context of the whole process, which ends at the first
// Ctrl-C or SIGTERM. A command then winds down in the context from
// untilSecondSignal. The third signal ends the process.
func untilSignal(parent context.Context) context.Context {
	second, endSecond := context.WithCancelCause(parent)
	first, endFirst := context.WithCancelCause(context.WithValue(second, secondSignal{}, second))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A closed pipe is then an error from Write, after which a command can still cancel its work.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		for _, end := range []context.CancelCauseFunc{endFirst, endSecond} {
			<-signals
			end(errSignalled)
		}
		signal.Stop(signals)
	}()
	return first
}

// untilSecondSignal returns the context in which to wind down once ctx has ended.
func untilSecondSignal(ctx context.Context) context.Context {
	if second, ok := ctx.Value(secondSignal{}).(context.Context); ok {
		return second
	}
	return context.WithoutCancel(ctx)
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
