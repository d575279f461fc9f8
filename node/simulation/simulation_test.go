package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/wilco-p2p/wilco/node/nodetest"
)

var (
	from  = flag.Uint64("from", 1, "begin at seed `N`")
	seeds = flag.Uint64("seeds", 30, "run up to seed `N`")
	seed  = flag.Uint64("seed", 0, "run only seed `N`")
	with  = flag.String("with", "", "give every seed these `FEATURES`, separated by commas")
	until = flag.String("until", "", "stop at the first seed that breaks this `RULE`")
)

func TestThePromiseHoldsThroughAStorm(t *testing.T) {
	first, last := *from, *seeds
	if *seed != 0 {
		first, last = *seed, *seed
	}
	forced, err := parseFeatures(*with)
	if err != nil {
		t.Fatal(err)
	}
	totals, found := newTotals(), false
	for s := first; s <= last && !found; s++ {
		t.Run(fmt.Sprint("seed=", s), func(t *testing.T) {
			r := rand.New(rand.NewPCG(s, 0))
			scenario := newScenario(r, forced)
			nodetest.RunSeeded(t, s, scenario.hosts(), func(t *testing.T, net *nodetest.Network) {
				w := newWorld(t, net, scenario, totals)
				w.run(r)
				if found = w.broken[*until]; found {
					fmt.Printf("found: %s, at seed %d\n", *until, s)
				}
			})
		})
	}
	totals.check(t, *with == "")
}
