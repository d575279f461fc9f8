package main

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s lacks a summary, or an example of itself", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit((&app{stdout: io.Discard, stderr: io.Discard}).rootCommand())
}

func TestEveryCommandWithAResultHasJSON(t *testing.T) {
	// wilco id --json gives the addresses of a node that is serving.
	without := []string{"demo", "serve", "relay", "mcp", "completion"}
	for _, cmd := range (&app{stdout: io.Discard, stderr: io.Discard}).rootCommand().Commands() {
		if (cmd.Flag("json") == nil) != slices.Contains(without, cmd.Name()) {
			t.Errorf("%s lacks --json, or is listed as lacking it", cmd.CommandPath())
		}
	}
}

func TestCtrlCEndsAJoinThatWaitsForItsTicket(t *testing.T) {
	stdin, _ := io.Pipe()
	defer stdin.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	a := &app{stdin: stdin, stdout: io.Discard, stderr: io.Discard}
	if status := a.run(ctx, []string{"join", "-", "--home", t.TempDir()}); status != exitNotRun {
		t.Errorf("the exit status is %d", status)
	}
}

func TestTheWaitForAHeldDirectoryIsToldOnceAndEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		begun, work := time.Now(), time.Hour
		err := (&app{stderr: &out}).inTurn(t.Context(), func() error {
			time.Sleep(work)
			work = 0
			return node.ErrDirHeld
		})
		if waited := time.Since(begun) - time.Hour; err == nil || waited.Round(time.Second) != turnWait || strings.Count(out.String(), "waiting") != 1 {
			t.Errorf("after %v it returned %v, and had said %q", waited, err, &out)
		}
	})
}

func TestAPeersTextCannotActOnTheTerminal(t *testing.T) {
	const evil = "\x1b]0;title\a\u009b2J\r\nwilco: forged"
	var out strings.Builder
	a := &app{stdout: &out, stderr: &out}
	err := &node.Error{Code: node.ErrBadRequest, Ran: node.RanYes, Message: evil, Attempts: 1}
	a.exit(&cobra.Command{}, err)
	(&progress{app: a, said: map[string]time.Time{}}).tell(gateway.Event{Kind: gateway.EventRetry, Error: gateway.ProblemOf(err)})
	if err := a.printOps([]gateway.Op{{Name: evil}}); err != nil {
		t.Fatal(err)
	}
	if err := a.printJSON(gateway.ProblemOf(err)); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.ContainsAny(text, "\x1b\a\u009b\r") || strings.Contains(text, "\nwilco: forged") || strings.Count(text, "forged") != 4 {
		t.Errorf("%q", text)
	}
}

func TestProgressSaysEachThingOnce(t *testing.T) {
	var out strings.Builder
	p := &progress{app: &app{stderr: &out}, said: map[string]time.Time{}}
	p.tell(gateway.Event{Kind: gateway.EventRunning})
	for range 10 {
		p.tell(gateway.Event{Kind: gateway.EventRetry, Error: &gateway.Problem{Code: node.ErrBusy}})
		p.tell(gateway.Event{Kind: gateway.EventQueued})
		p.tell(gateway.Event{Kind: gateway.EventRunning})
	}
	if lines := strings.Split(out.String(), "\n"); len(lines) != 4 || !strings.Contains(lines[0], "retrying after busy") {
		t.Errorf("%q", lines)
	}
}
