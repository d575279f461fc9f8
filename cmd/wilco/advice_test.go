package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

const advisedPeer = "12D3KooWA4Xop1JaT3MHxwYMkCepYsv4iPVopMXwCz5iHYdBfeSB@127.0.0.1:1"

// everyFailure is a call's error with each code and each ran.
func everyFailure(peer string) (all []*node.Error) {
	for _, code := range protocol.Codes() {
		for _, ran := range []node.Ran{node.RanNo, node.RanYes, node.RanUnknown} {
			e := &node.Error{Code: code, Ran: ran, Peer: peer, Op: "charge", ID: node.ID{1}}
			if code == node.ErrFailed {
				e.Origin = &node.Origin{Code: code}
			}
			all = append(all, e)
		}
	}
	return all
}

func TestNoSuggestedCommandIsAUsageError(t *testing.T) {
	t.Chdir(t.TempDir()) // so that no path needs quoting
	t.Setenv("WILCO_HOME", "home")
	if err := os.WriteFile("team.toml", []byte("[groups.team]\nmembers = ['"+advisedPeer+"']"), 0o600); err != nil {
		t.Fatal(err)
	}
	advisor := &app{configFlag: overrideWith("team.toml")}
	if err := advisor.resolvePaths(); err != nil {
		t.Fatal(err)
	}
	suggested, commands := regexp.MustCompile(`(?m): wilco (.*)$`), map[string]bool{}
	for _, peer := range []string{"", advisedPeer, "team"} {
		for _, e := range everyFailure(peer) {
			for _, found := range suggested.FindAllStringSubmatch(advisor.adviceOn(e), -1) {
				commands[found[1]] = true
			}
		}
	}
	if len(commands) < 10 {
		t.Fatalf("only these commands were suggested: %v", commands)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt() // Each command checks its arguments, and then has nothing to wait for.
	for command := range commands {
		var said strings.Builder
		if status := (&app{stdout: io.Discard, stderr: &said}).run(ctx, strings.Fields(command)); status == exitUsage {
			t.Errorf("wilco %s: %s", command, &said)
		}
	}
}

func TestAStepThatAnotherReplicaSentHasNothingToResolve(t *testing.T) {
	e := &node.Error{Code: node.ErrInterrupted, Ran: node.RanUnknown, Peer: advisedPeer, Op: "charge", ID: node.ID{1}}
	if advice := new(app).adviceOnStep(e); !strings.Contains(advice, "may have run") || strings.Contains(advice, "wilco ") {
		t.Error(advice)
	}
}

func TestAdviceWarnsBeforeWorkCouldBeRepeated(t *testing.T) {
	a := &app{home: filepath.Join(t.TempDir(), "home")}
	for _, e := range everyFailure(advisedPeer) {
		advice := a.adviceOn(e)
		switch {
		case e.Code == node.ErrLedgerChanged:
			if !strings.Contains(advice, "twice, even with the same --key") || strings.Contains(advice, "runs once") {
				t.Errorf("%v: %s", e, advice)
			}
		case e.Ran == node.RanUnknown && !strings.Contains(advice, "may have run"),
			e.Ran == node.RanYes && e.Code != node.ErrCircuitOpen && strings.Contains(advice, "Try again"):
			t.Errorf("%v: %s", e, advice)
		}
	}
}
