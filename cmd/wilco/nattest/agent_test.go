//go:build all && linux

package nattest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// patience allows for a heavily loaded machine.
const patience = 2 * time.Minute

// agent is a node's directory on a host, where its processes also run.
type agent struct {
	*host
	dir, id string
}

func (h *host) agent() *agent {
	dir, err := os.MkdirTemp("", "agent") // The test's own would be too long for a socket.
	h.check(err)
	h.t.Cleanup(func() { h.check(os.RemoveAll(dir)) })
	id, err := node.Identify(dir)
	h.check(err)
	return &agent{h, dir, id}
}

func (h *host) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (a *agent) addr() string { return a.id + "@" + a.ip + ":4710" }

func (a *agent) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(a.dir, name)) // It may not be there yet.
	return string(text)
}

// process writes to the files name.out and name.err.
type process struct {
	*agent
	name   string
	cmd    *exec.Cmd
	exited chan struct{}
	polled bool // it is one of many, so it is left out of a failure's log
}

func (a *agent) start(args ...string) *process {
	return a.spawn(append([]string{*program}, args...)...)
}

func (a *agent) spawn(argv ...string) *process {
	a.t.Helper()
	stdout, err := os.CreateTemp(a.dir, "*.out")
	a.check(err)
	defer stdout.Close()
	p := &process{a, strings.TrimSuffix(filepath.Base(stdout.Name()), ".out"), a.command(argv...), make(chan struct{}), false}
	stderr, err := os.Create(filepath.Join(a.dir, p.name+".err"))
	a.check(err)
	defer stderr.Close()
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = a.dir, stdout, stderr
	p.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "WILCO_HOME=" + a.dir}
	a.check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // wait reads the status
		close(p.exited)
	}()
	a.t.Cleanup(func() {
		if p.kill(); a.t.Failed() && !p.polled {
			a.t.Logf("%.100s on %s:\n%.1000s\n%.6000s", fmt.Sprint(argv[1:]), a.ip, p.stdout(), p.stderr())
		}
	})
	return p
}

func (p *process) stdout() string { return p.read(p.name + ".out") }
func (p *process) stderr() string { return p.read(p.name + ".err") }

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have exited.
	<-p.exited
}

// wait returns the exit status.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%v has not exited", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

// wantOutput requires success, and stdout to match pattern.
func (p *process) wantOutput(pattern string) { p.t.Helper(); p.want(0, pattern) }

func (p *process) want(status int, pattern string) {
	p.t.Helper()
	if got := p.wait(); got != status || !regexp.MustCompile(pattern).MatchString(p.stdout()) {
		p.t.Fatalf("%v exited with %d; want %d and %s", p.cmd, got, status, pattern)
	}
}

// await returns the match, once stdout or stderr has one.
func (p *process) await(pattern string) (found []string) {
	p.t.Helper()
	re := regexp.MustCompile("(?m)" + pattern)
	p.eventually(pattern, func() bool {
		found = re.FindStringSubmatch(p.stdout() + "\n" + p.stderr())
		return found != nil
	})
	return found
}

func (h *host) eventually(what string, done func() bool) {
	h.t.Helper()
	for begun := time.Now(); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Since(begun) > patience {
			h.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// The operations. Each start of slow adds a line to a file; it then prints a line
// every 200 ms until it is released.
const (
	upper = "upper=tr a-z A-Z"
	slow  = "slow=echo >> starts; i=0; until [ -e released ]; do echo $i; i=$((i+1)); sleep 0.2; done; echo $i lines"
)

func (a *agent) serve(args ...string) *process {
	a.t.Helper()
	p := a.start(append([]string{"serve", "-v", "--exec", upper, "--exec", slow}, args...)...)
	p.await("^ready$")
	return p
}

func (a *agent) serveVia(relay *agent, args ...string) *process {
	a.t.Helper()
	p := a.serve(append(args, "--via", relay.addr())...)
	p.await("connected to the relay")
	return p
}

func (a *agent) relay(allowed ...*agent) *process {
	a.t.Helper()
	args := []string{"relay"}
	for _, peer := range allowed {
		args = append(args, "--allow", peer.id)
	}
	p := a.start(args...)
	p.await("^ready$")
	return p
}

func (a *agent) wantUpper(peer string, flags ...string) {
	a.t.Helper()
	a.start(append([]string{"call", peer, "upper", "hello"}, flags...)...).wantOutput("^HELLO$")
}

// pings reports whether one ping is answered with these words.
func (a *agent) pings(peer, words string, flags ...string) bool {
	p := a.start(append([]string{"ping", peer, "-c", "1"}, flags...)...)
	p.polled = true
	return p.wait() == 0 && strings.Contains(p.stdout(), words)
}

func (a *agent) awaitPing(peer, words string, flags ...string) {
	a.t.Helper()
	a.eventually("a ping with "+words, func() bool { return a.pings(peer, words, flags...) })
}

// beginSlow returns a call of slow once its reply has begun.
func (a *agent) beginSlow(peer string) *process {
	a.t.Helper()
	call := a.start("call", peer, "slow")
	call.await("^0$")
	return call
}

// endSlow releases a's operation. Every line must reach call, from one start.
func (a *agent) endSlow(call *process) {
	a.t.Helper()
	a.check(os.WriteFile(filepath.Join(a.dir, "released"), nil, 0o600))
	call.wantOutput(" lines\n$")
	var want strings.Builder
	lines := strings.Count(call.stdout(), "\n") - 1
	for i := range lines {
		fmt.Fprintln(&want, i)
	}
	if fmt.Fprintln(&want, lines, "lines"); call.stdout() != want.String() {
		a.t.Error("the reply has lines missing, repeated or out of order")
	}
	if starts := len(a.read("starts")); starts != 1 {
		a.t.Errorf("the handler started %d times", starts)
	}
}
