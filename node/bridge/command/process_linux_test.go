package command

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// runLine runs a command to its end.
func runLine(t *testing.T, line, stdin string, stdout io.Writer) error {
	p, err := start(line, os.Environ())
	if err != nil {
		return err
	}
	return p.finish(t.Context(), io.NopCloser(strings.NewReader(stdin)), stdout, io.Discard)
}

func TestOutputThatOutlivesTheShellArrivesWhole(t *testing.T) {
	// The pipes and the filter hold all of the output, so the shell exits first.
	for name, c := range map[string]struct {
		filter string
		size   int
		pause  time.Duration
	}{
		"behind a slow reader":     {"dd bs=512", 120_000, 3 * linger},
		"of a filter that is late": {"sleep 1; cat", 1000, 0},
		"of a filter that is slow": {`all=$(cat); sleep 1; printf %s "$all"`, 1000, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := 0
			line := fmt.Sprintf(`printf %%%dd 0 | { exec 3<&0; { %s; } <&3 & }`, c.size, c.filter)
			err := runLine(t, line, "", writerFunc(func(chunk []byte) {
				if got == 0 {
					time.Sleep(c.pause)
				}
				got += len(chunk)
			}))
			if err != nil || got != c.size {
				t.Errorf("%d bytes, %v", got, err)
			}
		})
	}
}

func TestACommandThatOpensTheTerminalFailsAtOnce(t *testing.T) {
	if os.Getenv("IN_TERMINAL") != "" {
		var out bytes.Buffer
		if err := runLine(t, `(stty -echo < /dev/tty) || echo refused; cat`, "the body", &out); err != nil || out.String() != "refused\nthe body" {
			t.Errorf("%q, %v", out.String(), err)
		}
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Env, cmd.Stdin = append(os.Environ(), "IN_TERMINAL=1"), openTerminal(t)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func openTerminal(t *testing.T) *os.File {
	r := &rig{T: t}
	open := func(path string) *os.File {
		f, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
		r.must(err)
		t.Cleanup(func() { f.Close() })
		return f
	}
	master := int(open("/dev/ptmx").Fd())
	r.must(unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	r.must(err)
	return open(fmt.Sprint("/dev/pts/", number))
}

func TestOrphansAreReapedAndCommandsKeepTheirStatus(t *testing.T) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) })
	defer ReapOrphans()()
	orphans := make([]bytes.Buffer, 32)
	var running sync.WaitGroup
	for i := range orphans {
		running.Go(func() {
			if err := runLine(t, `sleep 600 > /dev/null 2>&1 & printf $!; exit 7`, "", &orphans[i]); fmt.Sprint(err) != "exit status 7" {
				t.Errorf("the command ended with %v", err)
			}
		})
	}
	running.Wait()
	for _, orphan := range orphans {
		pid, _ := strconv.Atoi(orphan.String())
		for begun := time.Now(); unix.Kill(pid, 0) == nil; time.Sleep(10 * time.Millisecond) {
			if time.Since(begun) > time.Minute {
				t.Fatalf("process %d is still a zombie", pid)
			}
		}
	}
}
