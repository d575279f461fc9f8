package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node/nodetest"
)

// feature is something that only some seeds have, so that each stays cheap.
type feature string

const (
	withThird   feature = "third"   // c makes and serves some of the calls
	withGroup   feature = "group"   // a calls b and c as one group
	withShared  feature = "shared"  // a group whose members are replicas
	withHedges  feature = "hedges"  // a group to which some calls are hedged
	withMixed   feature = "mixed"   // a group whose members disagree on what is idempotent
	withCrashes feature = "crashes" // more outages, aimed at claims and at handlers that have just started
	withBackups feature = "backups" // some outages end in a restore from a backup
	withSteps   feature = "steps"   // some handlers call d, in named steps
	withNarrow  feature = "narrow"  // every path carries 256 kbit/s
	withLong    feature = "long"    // every path has a round trip of 3 s
	withBacklog feature = "backlog" // a narrow path, and over a minute of large bodies for it
)

// odds is the percentage of seeds that draw each feature.
var odds = map[feature]int{
	withThird: 25, withGroup: 10, withShared: 15, withHedges: 12, withMixed: 6, withSteps: 30,
	withCrashes: 15, withBackups: 15, withNarrow: 8, withLong: 8, withBacklog: 4,
}

var features = slices.Sorted(maps.Keys(odds))

func parseFeatures(list string) (parsed []feature, err error) {
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		if !slices.Contains(features, feature(name)) {
			return nil, fmt.Errorf("there is no feature %q; choose from %v", name, features)
		}
		parsed = append(parsed, feature(name))
	}
	return parsed, nil
}

// weather is the state of every path between faults.
type weather struct {
	nodetest.Conditions
	// allowance is ample for a dial and a small call.
	allowance time.Duration
}

var (
	clean    = weather{nodetest.Conditions{Latency: time.Millisecond}, 100 * time.Millisecond}
	jittery  = weather{nodetest.Conditions{Latency: 20 * time.Millisecond, Jitter: 30 * time.Millisecond, Loss: 0.03}, 6 * time.Second}
	lossy    = weather{nodetest.Conditions{Latency: 5 * time.Millisecond, Loss: 0.1, BitsPerSecond: 2e6}, 12 * time.Second}
	narrow   = weather{nodetest.Conditions{Latency: 20 * time.Millisecond, BitsPerSecond: 256e3}, 3 * time.Second}
	longHaul = weather{nodetest.Conditions{Latency: 1500 * time.Millisecond, Loss: 0.01}, time.Minute}
)

// scenario is what a seed's machines are, before any work or fault is planned.
type scenario struct {
	has     map[feature]bool
	weather weather
	oneWay  bool // so the receiver has no call of its own to notice a dead link by
}

func newScenario(r *rand.Rand, forced []feature) scenario {
	s := scenario{has: map[feature]bool{}, oneWay: chance(r, 50)}
	for _, f := range features {
		if chance(r, odds[f]) || slices.Contains(forced, f) {
			s.has[f] = true
		}
	}
	if s.has[withShared] || s.has[withHedges] || s.has[withMixed] {
		s.has[withGroup] = true
	}
	if s.has[withBacklog] {
		delete(s.has, withCrashes) // they would excuse most of its time
	}
	s.weather = pick(r, []weather{clean, clean, jittery, lossy})
	switch {
	case s.has[withBacklog], s.has[withNarrow]:
		s.weather = narrow
	case s.has[withLong]:
		s.weather = longHaul
	}
	return s
}

func (s scenario) hosts() []string {
	hosts := []string{"a", "b"}
	if s.has[withThird] || s.has[withGroup] {
		hosts = append(hosts, "c")
	}
	if s.has[withSteps] {
		hosts = append(hosts, "d")
	}
	return hosts
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func chance(r *rand.Rand, percent int) bool { return r.IntN(100) < percent }

// upTo is a time below limit, and never the very instant of another event.
func upTo(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Microsecond + time.Duration(r.Int64N(int64(limit)))
}
