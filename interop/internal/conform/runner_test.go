package conform

import (
	"os"
	"testing"

	"github.com/wilco-p2p/wilco/interop/internal/gotestee"
)

func TestMain(m *testing.M) {
	gotestee.MainIfChild()
	misbehaveIfChild()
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
