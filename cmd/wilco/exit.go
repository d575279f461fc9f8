package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
)

// The exit statuses.
const (
	exitDone    = 0
	exitFailed  = 1 // it ran and failed, or a command that makes no call failed
	exitUsage   = 2
	exitNotRun  = 3
	exitUnknown = 4
)

// usageError is a mistake in the command line, found before anything was sent.
type usageError struct{ error }

func (u usageError) Unwrap() error { return u.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// advised is an error with what to do next.
type advised struct {
	error
	advice string
}

func (a advised) Unwrap() error { return a.error }

func advise(err error, format string, args ...any) error {
	return advised{err, fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	e, called := errors.AsType[*node.Error](err)
	_, misused := errors.AsType[usageError](err)
	_, notOver := errors.AsType[pending](err)
	switch {
	case err == nil:
		return exitDone
	case notOver:
		return exitUnknown
	case misused, called && e.Code == node.ErrBadRequest && e.Attempts == 0 && e.Ran != node.RanYes:
		return exitUsage
	case !called || e.Ran == node.RanYes:
		return exitFailed
	case e.Ran == node.RanNo:
		return exitNotRun
	}
	return exitUnknown
}

// exit explains err, with what to do next, and returns its status.
func (a *app) exit(cmd *cobra.Command, err error) int {
	status := statusOf(err)
	if err == nil {
		return status
	}
	text, advice := err.Error(), ""
	if e, ok := errors.AsType[*node.Error](err); ok {
		if cmd.Flags().Changed("step") {
			advice = a.adviceOnStep(e)
		} else {
			advice = a.adviceOn(e)
		}
		if status == exitUsage {
			text = e.Message
		}
	}
	if status == exitUsage {
		advice = helpAdvice(cmd)
	}
	if own, ok := errors.AsType[advised](err); ok {
		advice = own.advice
	}
	if _, called := errors.AsType[*node.Error](err); !called {
		text = strings.Join(strings.Fields(text), " ") // Joined errors have several lines.
	}
	a.notef("wilco: %s", text)
	for line := range strings.Lines(advice) {
		a.notef("  %s", strings.TrimSuffix(line, "\n"))
	}
	return status
}

func helpAdvice(cmd *cobra.Command) string { return "See " + cmd.CommandPath() + " --help." }

// plainError is the failure of a command that makes no call, so it does not say
// whether any work ran.
type plainError struct{ cause *node.Error }

func (e plainError) Error() string        { return e.cause.Message }
func (e plainError) Is(target error) bool { return e.cause.Is(target) }

func plain(err error) error {
	if e, ok := errors.AsType[*node.Error](err); ok && statusOf(err) != exitUsage {
		return plainError{e}
	}
	return err
}
