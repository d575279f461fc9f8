package conform

import (
	"os"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/interop/internal/gotestee"
)

func TestMain(m *testing.M) {
	gotestee.MainIfChild()
	m.Run()
}

func TestTheGoNodeConforms(t *testing.T) {
	results, err := Runner{Command: gotestee.Command(), Stderr: os.Stderr}.Run(t.Context(), mustCases(t))
	if err != nil {
		t.Error(err)
	}
	for _, r := range results {
		if r.Err != nil {
			t.Error(r.Report(false))
		} else if r.Earlier != nil {
			t.Log(r.Report(false))
		}
	}
}

func TestAProgramThatIsNoTesteeIsReported(t *testing.T) {
	for want, command := range map[string][]string{
		"starting the testee": {"./no-such-program"},
		"reading an event":    {os.Args[0], "-test.list=."},
	} {
		results, err := Runner{Command: command}.Run(t.Context(), mustCases(t)[:1])
		if len(results) > 0 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %d results and the error %v, want %q", command, len(results), err, want)
		}
	}
}
