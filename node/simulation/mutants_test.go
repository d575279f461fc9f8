//go:build all

package simulation

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// mutant is the product with one safeguard taken out.
type mutant struct {
	name string
	// The function, which is somewhere in the package in dir, begins with code.
	// So a mutant outlasts any edit that keeps the few names that it uses.
	dir, function, code string
	// breaks is the rule that the simulation must then find broken, in seeds
	// that have these features.
	breaks, with string
	// test, in package node, stands in for the simulation where that would need
	// hundreds of seeds, and luck. If own is set, it is in the package in dir.
	test string
	own  bool
}

var mutants = []mutant{
	{
		name: "the claim is not synced", breaks: "second start", with: "crashes",
		dir: "dedup", function: "Change.claim", code: "defer func() { s.Durable = false }()",
	},
	{
		name: "the ledger ID is not checked", breaks: "second start",
		dir: "node/internal/caller/fsm", function: "Attempts.bind", code: "a.ledger = ledger",
	},
	{
		name: "a CANCEL leaves no tombstone", breaks: "wrong ran",
		dir: "dedup", function: "Change.Apply",
		code: "defer func() { s.Write = s.Write && (c.verb != verbCancel || s.Before.State != Absent) }()",
	},
	{
		name: "a FORGET leaves no tombstone", test: "TestTombstonesStopALateRequest",
		dir: "dedup", function: "Change.forget", code: "c.verb = verbDrop",
	},
	{
		name: "a send leaves before the outbox says so", breaks: "wrong ran", with: "crashes",
		dir: "node/internal/outbox", function: "delivery.beforeRequest",
		code: "f.entry.Progress = progressOf(c.Attempts().Summary()); f.entry.Open = true",
	},
	{
		name: "a call is never sent", breaks: "needless failure",
		dir: "node/internal/caller", function: "driver.prepare",
		code: `if d.turn == nil && d.BeforeRequest == nil { return failed(protocol.Faultf(protocol.Unreachable, protocol.RanNo, "never sent")) }`,
	},
	{
		name: "a call is never retried after a lost link", breaks: "needless failure",
		dir: "node/internal/caller/fsm", function: "Machine.checkLink",
		code: "if e.Lost != nil && !m.step && m.role != Delivery { m.end(e.Lost); return Action{Do: End, Leave: true} }",
	},
	{
		name: "a call waits out its deadline after a lost link", breaks: "needless failure",
		dir: "node/internal/caller/fsm", function: "Machine.checkLink", code: "if !m.step && m.Policed() { return Action{Do: Wait} }",
	},
	{
		name: "a claim does not wait for its sync to end", breaks: "second start", with: "crashes",
		dir: "dedup", function: "disk.await", code: "return nil",
	},
	{
		name: "a request keeps the time that it had when it queued", breaks: "past its deadline", with: "backlog",
		dir: "transport", function: "Link.refresh", code: "return",
	},
	{
		name: "idempotence is the first member's", breaks: "second start", with: "mixed",
		dir: "node/internal/caller/fsm", function: "Attempts.aim", code: "op.Idempotent = op.Idempotent || a.idempotent",
	},
	{
		name: "a key moves between members that share no ledger", breaks: "second start", with: "group",
		dir: "node/internal/caller", function: "Call.mayAsk", code: "return true",
	},
	{
		name: "steps are not recorded", breaks: "second start", with: "shared,steps",
		dir: "node/internal/caller", function: "step.lookUp", code: "s.ledger = nil",
	},
	{
		name: "a step's result is not recorded", breaks: "needless failure", with: "shared,steps",
		dir: "node/internal/caller", function: "step.finish", code: "return",
	},
	{
		name: "a request does not say that it has moved", breaks: "second start", with: "group,steps",
		dir: "node/internal/caller/fsm", function: "Attempts.moved", code: "return false",
	},
	{
		name: "a hedge does not say that it has a twin", breaks: "second start", with: "hedges,steps",
		dir: "node/internal/caller/fsm", function: "New", code: "c.Elsewhere = false",
	},
	{
		name: "a step's name may be used again", breaks: "repeated step", with: "steps",
		dir: "node/internal/caller", function: "step.close", code: "succeeded = false",
	},
	{
		name: "a refusal closes older attempts too", test: "TestTranscripts", own: true,
		dir: "node/internal/caller/fsm", function: "Attempts.refused", code: "a.olderOpen = false",
	},
	{
		name: "a stream starts afresh after a chunk was read", test: "TestTranscripts", own: true,
		dir: "node/internal/caller/fsm", function: "Machine.restartable", code: "m.streaming = false",
	},
	{
		name: "a call is sent again after a long sleep", test: "TestTranscripts", own: true,
		dir: "node/internal/caller/fsm", function: "Machine.mayBeForgotten", code: "e.Age = 0",
	},
}

// mutantVariable names the one mutant that is active in a process.
const mutantVariable = "WILCO_MUTANT"

// All the mutants are compiled into one build, each behind a test of mutantVariable.
func TestTheSimulationCatches(t *testing.T) {
	overlay := writeOverlay(t)
	simulation, scripted := build(t, overlay, "."), build(t, overlay, "..")
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			run, sign := exec.CommandContext(t.Context(), simulation, "-seeds=1000", "-with="+m.with, "-until="+m.breaks, "-test.timeout=5m"), "found: "
			if m.test != "" {
				run, sign = exec.CommandContext(t.Context(), scripted, "-test.run="+m.test), "--- FAIL: "+m.test
			}
			if m.own {
				dir := filepath.Join("..", "..", m.dir)
				run = exec.CommandContext(t.Context(), build(t, overlay, dir), "-test.run="+m.test)
				run.Dir = dir
				// Unless the test passes without the mutant, its failure shows nothing.
				clean := exec.CommandContext(t.Context(), run.Path, run.Args[1:]...)
				clean.Dir = dir
				must(t, clean.Run())
			}
			run.Env = append(os.Environ(), "GOMAXPROCS=1", mutantVariable+"="+m.name)
			out, err := run.CombinedOutput()
			for line := range strings.Lines(string(out)) {
				if strings.HasPrefix(line, sign) {
					t.Log(strings.TrimSpace(line))
					return
				}
			}
			t.Errorf("nothing noticed: %v\n%.2000s", err, out)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// build returns the test binary of a package.
func build(t *testing.T, overlay, pkg string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "mutants.test")
	cmd := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", binary, pkg)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v; bring the mutants up to date\n%s", err, out)
	}
	return binary
}

// writeOverlay returns the file that tells the go command of the mutated sources.
func writeOverlay(t *testing.T) string {
	t.Helper()
	sources := map[string]string{} // by the path that each replaces
	for _, m := range mutants {
		dir, err := filepath.Abs(filepath.Join("..", "..", m.dir))
		must(t, err)
		m.plant(t, dir, sources)
		sources[filepath.Join(dir, "mutant.go")] = fmt.Sprintf("package %s\nimport \"os\"\nvar mutant = os.Getenv(%q)\n", filepath.Base(dir), mutantVariable)
	}
	dir, replace := t.TempDir(), map[string]string{}
	for path, source := range sources {
		replace[path] = filepath.Join(dir, fmt.Sprint(len(replace), "-", filepath.Base(path)))
		must(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	must(t, err)
	overlay := filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}

// plant adds the mutant to sources, where its file may be already.
func (m mutant) plant(t *testing.T, dir string, sources map[string]string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	must(t, err)
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		source, mutated := sources[path]
		if !mutated {
			text, err := os.ReadFile(path)
			must(t, err)
			source = string(text)
		}
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
		must(t, err)
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && nameOf(f) == m.function {
				at := files.Position(f.Body.Lbrace).Offset + 1
				sources[path] = fmt.Sprintf("%s if mutant == %q { %s }; %s", source[:at], m.name, m.code, source[at:])
				return
			}
		}
	}
	t.Fatalf("%s has no %s; bring the mutant %q up to date", m.dir, m.function, m.name)
}

// nameOf is Type.method, or the name of a plain function.
func nameOf(f *ast.FuncDecl) string {
	if f.Recv == nil {
		return f.Name.Name
	}
	receiver := f.Recv.List[0].Type
	if pointer, ok := receiver.(*ast.StarExpr); ok {
		receiver = pointer.X
	}
	return fmt.Sprint(receiver, ".", f.Name.Name)
}
