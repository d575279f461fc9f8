//go:build all

package interop

import (
	"os"
	"sync"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/interop/internal/conform"
	"github.com/wilco-p2p/wilco/interop/internal/gotestee"
	"github.com/wilco-p2p/wilco/interop/internal/testee"
)

var testees = map[string][]string{
	"go":         gotestee.Command(),
	"python":     {"python/testee"},
	"typescript": {"typescript/testee"},
}

func TestTheOtherLanguagesConform(t *testing.T) {
	cases, err := conform.Cases()
	must(t, err)
	for _, language := range []string{"python", "typescript"} {
		t.Run(language, func(t *testing.T) {
			results, err := conform.Runner{Command: testees[language], Stderr: os.Stderr}.Run(t.Context(), cases)
			for _, r := range results {
				if r.Err != nil {
					t.Error(r.Report(false))
				} else if r.Earlier != nil {
					t.Log(r.Report(false))
				}
			}
			must(t, err)
		})
	}
}

func TestEveryPairOfLanguagesSurvivesACut(t *testing.T) {
	t.Parallel()
	for caller := range testees {
		var pairs sync.WaitGroup // They mostly wait, so more run at once than t.Parallel would allow.
		for receiver := range testees {
			pairs.Go(func() {
				t.Run(caller+" calls "+receiver, func(t *testing.T) { testCut(t, testees[caller], testees[receiver]) })
			})
		}
		pairs.Wait()
	}
}

func TestEveryPairOfLanguagesCallsOverARoundTripOfThreeSeconds(t *testing.T) {
	t.Parallel()
	callers, allow := map[string]peer{}, []string{}
	for language, command := range testees {
		callers[language] = start(t, command)
		allow = append(allow, callers[language].Peer)
	}
	var pairs sync.WaitGroup
	defer pairs.Wait()
	for to, command := range testees {
		receiver := start(t, command, allow...)
		for from, caller := range callers {
			pairs.Go(func() {
				t.Run(from+" calls "+to, func(t *testing.T) {
					caller, path := peer{caller.Process, t}, newProxy(t, receiver.Process, 1500*time.Millisecond)
					for _, id := range []string{to + " at first", to + " with loss"} {
						caller.call(testee.Command{ID: id, To: path.addr, Op: "echo", Body: []byte(id)})
						caller.expectData(id, []byte(id))
						path.lossy.Store(true)
					}
				})
			})
		}
	}
}

func TestAChainOfLanguagesSharesDeadlineTraceAndCancel(t *testing.T) {
	t.Parallel()
	testChain(t, testees["python"], testees["go"], testees["typescript"])
}
