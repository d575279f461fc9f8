// Conform tests an implementation of Wilco against the spec. See interop/README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/interop/internal/conform"
)

const usage = `usage: conform [flags] -- COMMAND [ARG]...

COMMAND is a testee, as interop/README.md describes. No shell reads it.
Exit status: 0 every case passed, 1 not all did, 2 usage.

  conform -- python3 testee.py
  conform -run 'R3|cancel' -v -- ./testee

`

func main() {
	var pattern regexp.Regexp
	flag.TextVar(&pattern, "run", regexp.MustCompile(""), "run only the cases whose rules or name match this `regexp`")
	callerOnly := flag.Bool("caller-only", false, "test only the caller-only profile")
	verbose := flag.Bool("v", false, "print every case, with its frames")
	patience := flag.Duration("patience", conform.DefaultPatience, "how long to wait for what must come")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() == 0 || os.Args[len(os.Args)-flag.NArg()-1] != "--" { // or a late flag would go to the testee
		flag.Usage()
		os.Exit(2)
	}
	runner := conform.Runner{Command: flag.Args(), Stderr: os.Stderr, Patience: *patience}
	unwanted := func(c *conform.Case) bool { return c.Full && *callerOnly || !pattern.MatchString(c.String()) }
	if err := run(runner, unwanted, *verbose); err != nil {
		fmt.Fprintln(os.Stderr, "conform:", err)
		os.Exit(1)
	}
}

func run(runner conform.Runner, unwanted func(*conform.Case) bool, verbose bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	cases, err := conform.Cases()
	if err != nil {
		return err
	}
	if cases = slices.DeleteFunc(cases, unwanted); len(cases) == 0 {
		return errors.New("no case matches -run, which takes a rule such as R3, or words of a case's name")
	}
	fmt.Fprintf(os.Stderr, "running %d cases\n", len(cases))
	start := time.Now()
	results, err := runner.Run(ctx, cases)
	failed := 0
	for _, r := range results {
		if r.Err != nil {
			failed++
		}
		if verbose || r.Err != nil || r.Earlier != nil {
			fmt.Println(r.Report(verbose))
		}
	}
	if len(results) > 0 {
		fmt.Printf("%d of %d cases passed in %.1f s\n", len(results)-failed, len(cases), time.Since(start).Seconds())
	}
	switch {
	case len(results) == 0:
		return fmt.Errorf("%w\nSee \"The testee\" in interop/README.md, and conform -h", err)
	case failed > 0:
		return errors.Join(err, fmt.Errorf("%d cases failed; -run runs one alone", failed))
	}
	return err
}
