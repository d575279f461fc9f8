package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/internal/timespan"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

// arguments requires the arguments that the command's Use names. Those in
// brackets, which come last, are optional.
func arguments(cmd *cobra.Command, args []string) error {
	required, optional, _ := strings.Cut(cmd.Use, "[")
	names := strings.Fields(required)[1:]
	most := len(names)
	if optional != "" {
		most += 1 + strings.Count(optional, "[")
	}
	switch {
	case len(args) < len(names):
		return fmt.Errorf("missing %s", strings.Join(names[len(args):], " and "))
	case len(args) > most:
		return fmt.Errorf("unexpected argument %q; put quotes around one that has spaces", withoutPassword(args[most]))
	}
	return nil
}

// withoutPassword is for quoting an argument that may be a database's URL.
func withoutPassword(arg string) string {
	if scheme, _, isURL := strings.Cut(arg, "://"); isURL {
		return scheme + "://…"
	}
	return arg
}

// duration is a flag for a positive length of time.
type duration struct{ to *time.Duration }

func (d duration) Type() string { return "duration" }

func (d duration) Set(text string) (err error) {
	*d.to, err = timespan.Parse(text)
	return err
}

func (d duration) String() string {
	if d.to == nil || *d.to == 0 {
		return ""
	}
	return d.to.String()
}

// each is a flag that calls a function with each of its arguments.
type each func(string) error

func (e each) Type() string          { return "list" }
func (e each) String() string        { return "" }
func (e each) Set(text string) error { return e(text) }

// words is a flag that adds to list. One value may hold several, between spaces.
func words(list *[]string) each {
	return func(text string) error {
		if strings.TrimSpace(text) == "" {
			return errors.New("it is empty")
		}
		*list = append(*list, strings.Fields(text)...)
		return nil
	}
}

// perOp is a flag of the form OP=VALUE.
func perOp(set func(op, value string) error) each {
	return func(text string) error {
		op, value, _ := strings.Cut(text, "=")
		if op, value = strings.TrimSpace(op), strings.TrimSpace(value); value == "" {
			return errors.New("write the operation's name, then = and its value")
		}
		if err := protocol.CheckOp(op); err != nil {
			return err
		}
		return set(op, value)
	}
}

// oneOrMore is arguments for a command that requires one, and takes any number.
func oneOrMore(cmd *cobra.Command, args []string) error {
	return arguments(cmd, args[:min(len(args), 1)])
}

func parseID(text string) (node.ID, error) {
	id, err := protocol.ParseID(text)
	if err != nil {
		return id, usageError{err}
	}
	return id, nil
}
