// Command bench measures Wilco beside other ways to make a call, on loopback,
// with every party in a process of its own. It prints each figure beside its target.
//
//	go run .                  every scenario but the soak
//	go run . calls streams    only those
//	go run . -list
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
)

// scenario is one subject of measurement, and one file.
type scenario struct {
	name, about string
	run         func(context.Context, *bench) error
}

func scenarios() []scenario {
	return []scenario{
		{"calls", "echo calls beside grpc-go, NATS, JetStream, net/http and bare QUIC", calls},
		{"streams", "32 B chunks beside grpc-go's server streams", streams},
		{"http", "what two nodes add to an HTTP call", httpCalls},
		{"lossy", "small calls beside a bulk transfer on a bad path (needs root, and ip)", lossy},
		{"relayed", "small calls and bulk through a relay, beside a direct link", relayed},
		{"slow", "10,000 slow calls on one link", slowCalls},
		{"peers", "1,000 connected peers", manyPeers},
		{"keys", "a million keyed records on disk", millionKeys},
		{"replicas", "three replicas beside one, and their ledger beside plain pgx (needs PostgreSQL)", replicas},
		{"footprint", "an idle node, and one ping from process start", footprint},
		{"ways", "the CLI, the local API, --exec and the outbox", ways},
		{"kills", "10,000 sends through 100 kill -9s", kills},
		{"comeback", "how soon waiting calls resume after an outage", comeback},
		{"gigabyte", "a 1 GiB reply, cut five times", gigabyte},
		{"memory", "resident memory under hundreds of 15 MiB replies and uploads, and a minute later", memory},
		{"isolation", "a stalled agent and an overloaded pool, with the policies on and off", isolation},
		{"soak", "three nodes under mixed load and faults for 20 minutes (runs only when named)", soak},
	}
}

// roles are what a child process can be.
func roles() map[string]role {
	return map[string]role{
		"serve":  asRole(serveSystem),
		"load":   asRole(generateLoad),
		"slow":   asRole(holdSlowCalls),
		"crowd":  asRole(beCrowd),
		"agent":  asRole(beAgent),
		"soaker": asRole(beSoaker),
		"fetch":  asRole(fetchGigabyte),

		"replier": asRole(beReplier),
		"replica": asRole(beReplica),

		"http-service": asRole(beHTTPService),
		"http-node":    asRole(beHTTPNode),
		"http-port":    asRole(beHTTPPort),
	}
}

// bench is what the scenarios share.
type bench struct {
	rounds  int
	cell    time.Duration
	only    *regexp.Regexp
	profile string
	dir     string
	report
}

func main() {
	var err error
	if name := os.Getenv(roleVariable); name != "" {
		err = roles()[name](os.Args[1])
	} else {
		err = run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	b := new(bench)
	flag.IntVar(&b.rounds, "rounds", 5, "interleaved rounds, of which the median counts")
	flag.DurationVar(&b.cell, "cell", 1500*time.Millisecond, "how long one system is measured in one round")
	b.only = regexp.MustCompile("")
	flag.TextVar(b.only, "only", b.only, "measure only the cells whose \"load: system\" matches this `regexp`")
	flag.StringVar(&b.profile, "profile", "", "write each child's CPU profile to this `directory`")
	chart := flag.String("chart", "", "draw the ratios in this SVG `file`")
	list := flag.Bool("list", false, "name the scenarios")
	flag.Parse()

	chosen := scenarios()
	for _, name := range flag.Args() {
		if !slices.ContainsFunc(chosen, func(s scenario) bool { return s.name == name }) {
			return fmt.Errorf("there is no scenario %q; -list names them", name)
		}
	}
	if *list {
		for _, s := range chosen {
			fmt.Printf("%-10s %s\n", s.name, s.about)
		}
		return nil
	}
	chosen = slices.DeleteFunc(chosen, func(s scenario) bool {
		return !slices.Contains(flag.Args(), s.name) && (flag.NArg() > 0 || s.name == "soak")
	})
	b.dir, err = os.MkdirTemp("", "wilco-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	for _, s := range chosen {
		fmt.Printf("\n## %s: %s\n\n", s.name, s.about)
		err = errors.Join(err, b.runScenario(ctx, s))
	}
	b.summarize()
	if *chart != "" {
		err = errors.Join(err, b.draw(*chart))
	}
	return err
}

// scenarioLimit bounds a scenario that has gone wrong.
const scenarioLimit = 30 * time.Minute

func (b *bench) runScenario(ctx context.Context, s scenario) error {
	ctx, cancel := context.WithTimeout(ctx, scenarioLimit)
	defer cancel() // ends the scenario's processes
	if err := s.run(ctx, b); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// tempDir is a new directory that lasts until the end of the run.
func (b *bench) tempDir() (string, error) { return os.MkdirTemp(b.dir, "") }
