package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/prometheus/procfs"
)

const (
	roleVariable    = "WILCO_BENCH_ROLE"
	profileVariable = "WILCO_BENCH_PROFILE"
)

// role is a child process's main function.
type role func(args string) error

// asRole makes a role of f, whose context ends when the parent lets go. It gets
// its arguments as JSON, and says things to the parent as lines of JSON.
func asRole[Args any](f func(ctx context.Context, args Args, say func(any)) error) role {
	return func(text string) error {
		var args Args
		if err := json.Unmarshal([]byte(text), &args); err != nil {
			return err
		}
		if path := os.Getenv(profileVariable); path != "" {
			file, err := os.Create(path)
			if err != nil {
				return err
			}
			defer file.Close()
			if err := pprof.StartCPUProfile(file); err != nil {
				return err
			}
			defer pprof.StopCPUProfile()
		}
		ctx, cancel := context.WithCancel(context.Background())
		go func() {
			defer cancel()
			_, _ = io.Copy(io.Discard, os.Stdin)
		}()
		out := json.NewEncoder(os.Stdout)
		return f(ctx, args, func(v any) { _ = out.Encode(v) })
	}
}

// child is a process in a role.
type child struct {
	cmd   *exec.Cmd
	stdin io.Closer
	said  *json.Decoder
}

// launch says which child to start, and how.
type launch struct {
	role string
	args any
	// label names its profile, and netns is where it runs if not here.
	label, netns string
}

// start runs a child until stop, kill or the end of ctx, and decodes the first
// thing that it says into first.
func (b *bench) start(ctx context.Context, l launch, first any) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args, err := json.Marshal(l.args)
	if err != nil {
		return nil, err
	}
	argv := []string{self, string(args)}
	if l.netns != "" {
		argv = slices.Insert(argv, 0, "ip", "netns", "exec", l.netns)
	}
	c := &child{cmd: exec.CommandContext(ctx, argv[0], argv[1:]...)}
	c.cmd.Stderr = os.Stderr
	c.cmd.Env = append(os.Environ(), roleVariable+"="+l.role)
	if b.profile != "" {
		c.cmd.Env = append(c.cmd.Env, profileVariable+"="+filepath.Join(b.profile, url.PathEscape(l.label)+"-"+l.role+".prof"))
	}
	c.stdin, err = c.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.said = json.NewDecoder(stdout)
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	if err := c.hear(first); err != nil {
		c.kill()
		return nil, fmt.Errorf("%s %s: %w", l.role, l.label, err)
	}
	return c, nil
}

// hear waits for the next thing that the child says.
func (c *child) hear(v any) error { return c.said.Decode(v) }

func (c *child) stop() {
	defer time.AfterFunc(10*time.Second, func() { _ = c.cmd.Process.Kill() }).Stop()
	_ = c.stdin.Close()
	_ = c.cmd.Wait()
}

// kill is kill -9.
func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// usage is what Linux says of a process. Memory is in MiB.
type usage struct {
	resident, peak float64
	cpu            time.Duration
}

func (c *child) usage() (usage, error) { return usageOf(c.cmd.Process.Pid) }

func usageOf(pid int) (usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return usage{}, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return usage{}, err
	}
	stat, err := proc.Stat()
	cpu := time.Duration(stat.CPUTime() * float64(time.Second))
	return usage{float64(status.VmRSS) / mib, float64(status.VmHWM) / mib, cpu}, err
}

const (
	kib = 1 << 10
	mib = 1 << 20
)

// sleep waits for d, unless ctx ends first.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
