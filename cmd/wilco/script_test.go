//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wilco-p2p/wilco/transport"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"wilco": main})
}

// TestScripts runs testdata/script/*.txtar on real processes. Beside
// testscript's own commands, a script has:
//
//	id VAR HOME          set $VAR to the peer ID of the node in HOME
//	serve HOME ARGS...   start wilco serve on loopback, and wait until it is ready;
//	                     set $HOME_ADDR to ID@host:port and $HOME_LISTEN to host:port,
//	                     as $B_ADDR for b. It keeps its port when it is started again.
//	reserve VAR          set $VAR to a host:port that nothing else takes while the script runs
//	spawn NAME CMD...    start a process, with stdout in NAME.out and stderr in NAME.err;
//	                     that of serve is named for its HOME
//	signal NAME SIG      send it TERM, INT, KILL, STOP or CONT; wait for KILL and STOP to take effect
//	reap NAME [STATUS]   wait for it to exit, with that status if one is given
//	await FILE REGEXP    wait until the file matches
//	found VAR FILE REGEXP  await, and set $VAR to the first group
//	until REGEXP CMD...  exec until stdout matches, for a command that gives up on a slow peer
//	status N CMD...      exec, and require this exit status
//	probe NAME PATH N [F] wait until a GET to its --api, with the token in file F, has status N
func TestScripts(t *testing.T) {
	testscript.Run(t, scriptParams(filepath.Join("testdata", "script")))
}

func scriptParams(dir string) testscript.Params {
	return testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("WILCO_HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("WILCO_VOLATILE_SENDS", "1") // The work directory may be on a tmpfs.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[processes{}] = map[string]*process{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"id":     scriptCommand(2, scriptID),
			"serve":  scriptCommand(1, scriptServe),
			"spawn":  scriptCommand(2, scriptSpawn),
			"signal": scriptCommand(2, scriptSignal),
			"reap":   scriptCommand(1, scriptReap),
			"await":  scriptCommand(2, func(ts *testscript.TestScript, args []string) { await(ts, args[0], args[1], nil) }),
			"found": scriptCommand(3, func(ts *testscript.TestScript, args []string) {
				ts.Setenv(args[0], await(ts, args[1], args[2], nil)[1])
			}),
			"reserve": scriptCommand(1, func(ts *testscript.TestScript, args []string) { ts.Setenv(args[0], reservePort(ts)) }),
			"until":   scriptCommand(2, scriptUntil),
			"probe":   scriptCommand(3, scriptProbe),
			"status":  scriptCommand(2, scriptStatus),
		},
	}
}

// patience allows for a heavily loaded machine.
const patience = 2 * time.Minute

type processes struct{}

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func scriptCommand(least int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least {
			ts.Fatalf("this command takes no ! and at least %d arguments", least)
		}
		run(ts, args)
	}
}

func scriptID(ts *testscript.TestScript, args []string) {
	ts.Check(ts.Exec("wilco", "id", "--home", args[1]))
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

func scriptServe(ts *testscript.TestScript, args []string) {
	home, name := args[0], filepath.Base(args[0])
	prefix := strings.ToUpper(name)
	listen := ts.Getenv(prefix + "_LISTEN")
	if listen == "" {
		listen = reservePort(ts)
	}
	scriptSpawn(ts, append([]string{name, "wilco", "serve", "--home", home, "--listen", listen}, args[1:]...))
	found := await(ts, name+".out", `(?s)listening on (\w+@(\S+)).*\nready\n`, processOf(ts, name).exited)
	ts.Setenv(prefix+"_ADDR", found[1])
	ts.Setenv(prefix+"_LISTEN", found[2])
}

// reservePort keeps a port free for a node while that is down. The system picks no
// port below 32768 by itself, and other scripts pass over one whose neighbour is held.
func reservePort(ts *testscript.TestScript) string {
	for range 100 {
		port := 20_000 + 2*rand.N(6000)
		neighbour, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+1))
		if err != nil {
			continue
		}
		ts.Defer(func() { neighbour.Close() })
		if addr := fmt.Sprint("127.0.0.1:", port); transport.TryListen(context.Background(), []string{addr}) == nil {
			return addr
		}
	}
	ts.Fatalf("no port is free")
	return ""
}

func scriptSpawn(ts *testscript.TestScript, args []string) {
	name := args[0]
	p := &process{cmd: exec.Command(args[1], args[2:]...), exited: make(chan struct{})}
	p.cmd.Dir = ts.MkAbs(".")
	ts.Check(ts.Exec("env"))
	p.cmd.Env = strings.Split(strings.TrimSpace(ts.ReadFile("stdout")), "\n")
	create := func(name string) *os.File {
		f, err := os.Create(ts.MkAbs(name))
		ts.Check(err)
		ts.Defer(func() { f.Close() })
		return f
	}
	p.cmd.Stdout, p.cmd.Stderr = create(name+".out"), create(name+".err")
	ts.Check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // reap reads the status
		close(p.exited)
	}()
	ts.Value(processes{}).(map[string]*process)[name] = p
	ts.Defer(func() {
		_ = p.cmd.Process.Kill() // it may have exited
		<-p.exited
		if log := ts.ReadFile(name + ".err"); strings.Contains(log, "DATA RACE") {
			panic(name + ": " + log)
		}
	})
}

func processOf(ts *testscript.TestScript, name string) *process {
	p := ts.Value(processes{}).(map[string]*process)[name]
	if p == nil {
		ts.Fatalf("no process is named %s", name)
	}
	return p
}

func scriptSignal(ts *testscript.TestScript, args []string) {
	sig, ok := map[string]syscall.Signal{
		"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "KILL": syscall.SIGKILL, "STOP": syscall.SIGSTOP, "CONT": syscall.SIGCONT,
	}[args[1]]
	if !ok {
		ts.Fatalf("unknown signal %s", args[1])
	}
	p := processOf(ts, args[0])
	switch ts.Check(p.cmd.Process.Signal(sig)); sig {
	case syscall.SIGKILL:
		<-p.exited
	case syscall.SIGSTOP:
		_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
		ts.Check(err)
	}
}

func scriptReap(ts *testscript.TestScript, args []string) {
	p := processOf(ts, args[0])
	select {
	case <-p.exited:
	case <-time.After(patience):
		ts.Fatalf("%s has not exited; its stderr:\n%s", args[0], ts.ReadFile(args[0]+".err"))
	}
	if got := strconv.Itoa(p.cmd.ProcessState.ExitCode()); len(args) > 1 && got != args[1] {
		ts.Fatalf("%s exited with %s, not %s; its stderr:\n%s", args[0], got, args[1], ts.ReadFile(args[0]+".err"))
	}
}

func scriptStatus(ts *testscript.TestScript, args []string) {
	got := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("the exit status is %d, not %s", got, args[0])
	}
}

func scriptUntil(ts *testscript.TestScript, args []string) {
	re, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	for begun := time.Now(); ts.Exec(args[1], args[2:]...) != nil || !re.MatchString(ts.ReadFile("stdout")); time.Sleep(100 * time.Millisecond) {
		if time.Since(begun) > patience {
			ts.Fatalf("its stdout never matched %s", args[0])
		}
	}
}

func scriptProbe(ts *testscript.TestScript, args []string) {
	base := await(ts, args[0]+".out", `local API on (http://[\d.:]+)`, nil)[1]
	req, err := http.NewRequest(http.MethodGet, base+args[1], nil)
	ts.Check(err)
	if len(args) > 3 {
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(ts.ReadFile(args[3])))
	}
	for begun := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		res, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
		ts.Check(err)
		res.Body.Close()
		if strconv.Itoa(res.StatusCode) == args[2] {
			return
		}
		if time.Since(begun) > patience {
			ts.Fatalf("%s answers %s, not %s", args[1], res.Status, args[2])
		}
	}
}

// await gives up early if hopeless is closed.
func await(ts *testscript.TestScript, file, pattern string, hopeless <-chan struct{}) []string {
	re, err := regexp.Compile("(?m)" + pattern)
	ts.Check(err)
	for timeout := time.After(patience); ; {
		text, _ := os.ReadFile(ts.MkAbs(file)) // it may not be there yet
		if found := re.FindStringSubmatch(string(text)); found != nil {
			return found
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-hopeless:
		case <-timeout:
		}
		log, _ := os.ReadFile(ts.MkAbs(strings.TrimSuffix(file, ".out") + ".err"))
		ts.Fatalf("%s does not match %s:\n%s\n%s", file, pattern, text, log)
	}
}
