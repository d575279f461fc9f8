package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

const (
	// storm is how long work and faults keep coming.
	storm = 6 * time.Second
	// calm is how long after the storm everything must have ended.
	calm = 5 * time.Minute
)

// world is one seed's machines and jobs.
type world struct {
	scenario
	*totals
	t     *testing.T
	net   *nodetest.Network
	began time.Time

	machines []*machine
	jobs     []*job // by number
	// saboteurs and clients are the goroutines that cause faults and that ask.
	saboteurs, clients sync.WaitGroup

	mu      sync.Mutex // guards what follows, and all that changes in jobs and machines
	faults  []*fault
	diary   []string
	broken  map[string]bool // by rule
	stormed bool            // the storm is over
}

func newWorld(t *testing.T, net *nodetest.Network, s scenario, totals *totals) *world {
	w := &world{scenario: s, totals: totals, t: t, net: net, began: time.Now(), broken: map[string]bool{}}
	for _, name := range s.hosts() {
		w.machines = append(w.machines, &machine{world: w, name: name, host: net.Host(name)})
	}
	return w
}

// members are the machines of the group.
func (w *world) members() []*machine { return w.machines[1:3] }

func (w *world) run(r *rand.Rand) {
	w.note("%v, %+v", slices.Sorted(maps.Keys(w.has)), w.weather.Conditions)
	w.net.Set(w.weather.Conditions)
	if w.has[withShared] {
		w.net.ShareLedger("b", "c")
		w.net.SetLedgerLatency(upTo(r, 5*time.Millisecond))
	}
	w.planJobs(r)
	w.planFaults(r)
	if w.has[withBacklog] {
		w.planBacklog(r)
	}
	for _, m := range w.machines {
		m.boot()
	}
	for _, j := range w.jobs {
		w.schedule(j)
	}
	time.Sleep(storm)
	w.settle()
	w.check()
	if w.t.Failed() {
		w.locked(func() { w.t.Log("\n" + strings.Join(w.diary, "\n")) })
	}
}

// settle ends the storm, and waits until no work is left anywhere.
func (w *world) settle() {
	w.locked(func() { w.stormed = true })
	w.saboteurs.Wait()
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

// clock is t as the diary gives it.
func (w *world) clock(t time.Time) float64 { return t.Sub(w.began).Seconds() }

func (w *world) note(format string, args ...any) {
	line := fmt.Sprintf("%9.4f ", w.clock(time.Now())) + fmt.Sprintf(format, args...)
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

func count[T any](list []T, matches func(T) bool) (n int) {
	for _, item := range list {
		if matches(item) {
			n++
		}
	}
	return n
}
