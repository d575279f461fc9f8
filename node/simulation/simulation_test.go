package simulation

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

var (
	from  = flag.Uint64("from", 1, "begin at seed `N`")
	seeds = flag.Uint64("seeds", 30, "run up to seed `N`")
	seed  = flag.Uint64("seed", 0, "run only seed `N`")
	until = flag.String("until", "", "stop at the first seed that breaks this `RULE`")
)

const (
	// storm is how long work and faults keep coming.
	storm = 6 * time.Second
	// calm is how long after the storm everything must have ended.
	calm = 3 * time.Minute
)

// seen counts what happened over all seeds, to show what the checks were put to.
var seen = struct {
	sync.Mutex
	counts map[string]int
}{counts: map[string]int{}}

func see(what string) {
	seen.Lock()
	defer seen.Unlock()
	seen.counts[what]++
}

func TestMain(m *testing.M) {
	status := m.Run()
	if testing.Verbose() {
		for _, what := range slices.Sorted(maps.Keys(seen.counts)) {
			fmt.Printf("%8d %s\n", seen.counts[what], what)
		}
	}
	os.Exit(status)
}

func TestThePromiseHoldsThroughAStorm(t *testing.T) {
	first, last := *from, *seeds
	if *seed != 0 {
		first, last = *seed, *seed
	}
	found := false
	for s := first; s <= last && !found; s++ {
		t.Run(fmt.Sprint("seed=", s), func(t *testing.T) {
			nodetest.RunSeeded(t, s, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
				w := &world{t: t, net: net, began: time.Now(), broken: map[string]bool{}}
				w.run(rand.New(rand.NewPCG(s, 0)))
				if found = w.broken[*until]; found {
					fmt.Printf("found: %s, at seed %d\n", *until, s)
				}
			})
		})
	}
}

// world is one seed's machines and jobs.
type world struct {
	t     *testing.T
	net   *nodetest.Network
	began time.Time

	machines []*machine
	jobs     []*job
	oneWay   bool                // so the receiver has no call of its own to notice a dead link by
	weather  nodetest.Conditions // between faults
	// faults and clients are the goroutines of each.
	faults, clients sync.WaitGroup

	mu      sync.Mutex // guards the diary, and all that changes in jobs and machines
	diary   []string
	broken  map[string]bool // by rule
	stormed bool            // the storm is over
}

func (w *world) run(r *rand.Rand) {
	for _, name := range []string{"a", "b", "c"} {
		w.machines = append(w.machines, &machine{world: w, name: name, host: w.net.Host(name)})
	}
	w.weather = pick(r, []nodetest.Conditions{
		{Latency: time.Millisecond},
		{Latency: 20 * time.Millisecond, Jitter: 30 * time.Millisecond, Loss: 0.03},
		{Latency: 5 * time.Millisecond, Loss: 0.1, BitsPerSecond: 2e6},
	})
	w.net.Set(w.weather)
	w.oneWay = chance(r, 50)
	w.planJobs(r)
	w.planFaults(r)
	for _, m := range w.machines {
		m.boot()
	}
	time.Sleep(storm)
	w.settle()
	w.check()
	if w.t.Failed() {
		w.t.Log("\n" + strings.Join(w.diary, "\n"))
	}
}

// settle ends the storm, and waits until no work is left anywhere.
func (w *world) settle() {
	w.locked(func() { w.stormed = true })
	w.faults.Wait()
	w.net.Set(nodetest.Conditions{Latency: time.Millisecond})
	w.note("calm")
	w.machines[0].greet()
	w.clients.Wait()
	for began := time.Now(); ; time.Sleep(time.Second) {
		left := w.unfinished()
		if len(left) == 0 {
			return
		}
		if time.Since(began) > calm {
			w.complain("stuck request", "%+v", left)
			return
		}
	}
}

func (w *world) unfinished() (left []node.RequestStatus) {
	for _, m := range w.machines {
		list, err := m.host.Node().Requests(context.Background(), 0)
		if err != nil {
			w.t.Error(err)
		}
		left = append(left, slices.DeleteFunc(list, func(s node.RequestStatus) bool { return s.Over() && !s.Asking })...)
	}
	return left
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) note(format string, args ...any) {
	line := fmt.Sprintf("%9.4f ", time.Since(w.began).Seconds()) + fmt.Sprintf(format, args...)
	w.locked(func() { w.diary = append(w.diary, line) })
}

// complain reports that a rule was broken.
func (w *world) complain(rule, format string, args ...any) {
	w.t.Helper()
	w.t.Errorf(rule+": "+format, args...)
	w.locked(func() { w.broken[rule] = true })
}

// later runs f after d, as one of group.
func later(group *sync.WaitGroup, d time.Duration, f func()) {
	group.Go(func() {
		time.Sleep(d)
		f()
	})
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func chance(r *rand.Rand, percent int) bool { return r.IntN(100) < percent }

// upTo is a time below limit, and never the very instant of another event.
func upTo(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Microsecond + time.Duration(r.Int64N(int64(limit)))
}

// pair is two machines. Most work and most faults fall between the first two,
// so that they meet.
func (w *world) pair(r *rand.Rand) (x, y *machine) {
	order := r.Perm(2)
	if w.oneWay {
		order = []int{0, 1}
	}
	if chance(r, 10) {
		order = r.Perm(len(w.machines))
	}
	return w.machines[order[0]], w.machines[order[1]]
}
