//go:build all

package monitor_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %v\n%s", cmd, err, out)
	}
}

func TestPromtoolAcceptsTheAlertRules(t *testing.T) {
	promtool(t, "", "check", "rules", "--lint-fatal", "alerts.yaml")
	promtool(t, "", "test", "rules", "testdata/alerts_test.yaml")
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	var metrics string
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		w.call("b", "c fail boom", node.Fallbacks(node.Static(nil)), node.AcceptDegraded(new(node.Degraded)))
		for range 6 {
			w.call("a", "b c fail boom")
		}
		metrics = scrape(t, w.monitors["b"])
	})
	promtool(t, metrics, "check", "metrics")
}
