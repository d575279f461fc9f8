//go:build all

package simulation

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// mutant is the product with one safeguard taken out.
type mutant struct {
	name string
	// In file, the one occurrence of from becomes to.
	file, from, to string
	// breaks is the rule that the simulation must then find broken.
	breaks string
	// test, in package node, stands in for the simulation where that would need
	// hundreds of seeds, and luck.
	test string
}

var mutants = []mutant{
	{
		name: "the claim is not synced", file: "dedup/change.go", breaks: "second start",
		from: "s.Durable = r.Kind != protocol.KindCall || !r.Idempotent || r.Transactional", to: "s.Durable = false",
	},
	{
		name: "the ledger ID is not checked", file: "node/tally.go", breaks: "second start",
		from: "if !t.ledger.IsZero() && !untouched &&", to: "if false &&",
	},
	{
		name: "a CANCEL leaves no tombstone", file: "dedup/change.go", breaks: "wrong ran",
		from: "s.Write = s.After.State != before.State", to: "s.Write = s.After.State != before.State && (c.verb != verbCancel || before.State != Absent)",
	},
	{
		name: "a FORGET leaves no tombstone", file: "dedup/change.go", test: "TestTombstonesStopALateRequest",
		from: "case c.verb == verbDrop:", to: "case true:",
	},
	{
		name: "a send leaves before the outbox says so", file: "node/flight.go", breaks: "wrong ran",
		from: "!e.Open || e.Ledger != c.tally.ledger || e.Over()", to: "e.Over()",
	},
}

func TestTheSimulationCatches(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			if m.test != "" {
				out, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", m.overlay(t), "-run", m.test, "..").CombinedOutput()
				if !strings.Contains(string(out), "--- FAIL: "+m.test) {
					t.Errorf("%s did not notice:\n%s", m.test, out)
				}
				return
			}
			binary := filepath.Join(t.TempDir(), "mutant.test")
			build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", m.overlay(t), "-o", binary, ".")
			if out, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			out, err := exec.CommandContext(t.Context(), binary, "-seeds=3000", "-until="+m.breaks, "-test.timeout=5m").CombinedOutput()
			for line := range strings.Lines(string(out)) {
				if strings.HasPrefix(line, "found: ") {
					t.Log(strings.TrimSpace(line))
					return
				}
			}
			t.Errorf("no seed found %q broken: %v\n%.2000s", m.breaks, err, out)
		})
	}
}

// overlay writes the file that tells the go command of the mutation.
func (m mutant) overlay(t *testing.T) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	original, err := filepath.Abs(filepath.Join("..", "..", m.file))
	must(err)
	source, err := os.ReadFile(original)
	must(err)
	if n := strings.Count(string(source), m.from); n != 1 {
		t.Fatalf("%s has %q %d times; bring the mutant up to date", m.file, m.from, n)
	}
	dir := t.TempDir()
	mutated, overlay := filepath.Join(dir, "mutated.go"), filepath.Join(dir, "overlay.json")
	must(os.WriteFile(mutated, []byte(strings.Replace(string(source), m.from, m.to, 1)), 0o600))
	text, err := json.Marshal(map[string]any{"Replace": map[string]string{original: mutated}})
	must(err)
	must(os.WriteFile(overlay, text, 0o600))
	return overlay
}
