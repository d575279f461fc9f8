package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/wilco-p2p/wilco/internal/timespan"
)

// override is the value of a flag that takes the place of a setting from the file
// or the environment. It does so whenever it is set, even to false or to nothing.
type override[T any] struct {
	value T
	set   bool
}

func overrideWith[T any](value T) override[T] { return override[T]{value, true} }

// or returns the flag's value if it was set, and otherwise fallback.
func (o override[T]) or(fallback T) T {
	if o.set {
		return o.value
	}
	return fallback
}

// flag makes o a flag. An empty argument is the zero value, and parse reads any other.
func (o *override[T]) flag(parse func(string) (T, error)) each {
	return func(text string) (err error) {
		var value T
		if text != "" {
			value, err = parse(text)
		}
		*o = overrideWith(value)
		return err
	}
}

func textFlag(o *override[string]) each {
	return o.flag(func(text string) (string, error) { return text, nil })
}

func durationFlag(o *override[time.Duration]) each { return o.flag(timespan.Parse) }

// listFlag may be repeated, and one argument may hold several items between spaces.
func listFlag(o *override[[]string]) each {
	return o.flag(func(text string) ([]string, error) { return append(o.value, strings.Fields(text)...), nil })
}

// boolFlag is a flag that needs no argument.
type boolFlag struct{ each }

func (boolFlag) Type() string { return "bool" }

func addBoolFlag(flags *pflag.FlagSet, o *override[bool], name, usage string) {
	flags.VarPF(boolFlag{o.flag(strconv.ParseBool)}, name, "", usage).NoOptDefVal = "true"
}

// fillFromEnv gives each flag that was not set the value of its variable, as
// WILCO_LISTEN for --listen. A flag that may be repeated takes one value a line.
// A blank variable counts as unset, because deployment files often pass one on that way.
func fillFromEnv(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := envName(f.Name)
		if f.Changed || f.Name == "help" {
			return
		}
		for line := range strings.Lines(env(name)) {
			line = strings.TrimSpace(line)
			if line == "" {
				continue
			}
			if bad := f.Value.Set(line); bad != nil {
				err = errors.Join(err, usagef("%s: %v", name, bad))
			}
		}
	})
	return err
}

// fillOneFromEnv is fillFromEnv for a command of which only one flag has a variable.
func fillOneFromEnv(f *pflag.Flag) error {
	var flags pflag.FlagSet
	flags.AddFlag(f)
	return fillFromEnv(&flags)
}

func envName(flag string) string {
	return "WILCO_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}
