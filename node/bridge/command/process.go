package command

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

const (
	// termGrace is how long a command has between being told to stop and being
	// killed. It lets a wilco call inside it cancel its own work.
	termGrace = 2 * time.Second
	// linger is how long, once the shell has exited, its pipes are read on
	// while something else holds them open, as a process substitution does.
	linger = 250 * time.Millisecond
)

// process is a running command, and this side's ends of its pipes.
type process struct {
	cmd            *exec.Cmd
	group          *group
	stdin          *os.File
	stdout, stderr *output
}

func start(line string, env []string) (*process, error) {
	stdin, feed, errIn := os.Pipe()
	readOut, stdout, errOut := os.Pipe()
	readErr, stderr, errErr := os.Pipe()
	defer closeAll(stdin, stdout, stderr)

	p := &process{cmd: shell(line), stdin: feed, stdout: &output{pipe: readOut}, stderr: &output{pipe: readErr}}
	p.cmd.Env, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = env, stdin, stdout, stderr
	err := errors.Join(errIn, errOut, errErr)
	if err == nil {
		p.group, err = startGroup(p.cmd)
	}
	if err != nil {
		closeAll(feed, readOut, readErr)
		return nil, err
	}
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// finish feeds the command and relays its output until it exits or ctx ends.
// When it returns, no process of the group is left.
func (p *process) finish(ctx context.Context, stdin io.ReadCloser, stdout, stderr io.Writer) error {
	var feeding, reading sync.WaitGroup
	var cut error
	feeding.Go(func() {
		_, _ = io.Copy(p.stdin, stdin) // a command need not read it
		p.stdin.Close()
	})
	reading.Go(func() { cut = p.stdout.relay(stdout) })
	reading.Go(func() { _ = p.stderr.relay(stderr) }) // the log is no part of the reply
	read := make(chan struct{})
	go func() { reading.Wait(); close(read) }()

	err := p.wait(ctx, read)
	p.group.kill()
	stdin.Close()
	p.stdin.Close()
	p.stdout.drain()
	p.stderr.drain()
	<-read
	feeding.Wait()
	return cmp.Or(err, cut)
}

// wait returns when the group has had its time: the shell has exited, and the
// pipes have been read to their end or given up on.
func (p *process) wait(ctx context.Context, read <-chan struct{}) error {
	exited := make(chan error, 1)
	go func() { exited <- p.cmd.Wait() }()
	select {
	case err := <-exited:
		select {
		case <-read:
		case <-time.After(linger):
		}
		return err
	case <-ctx.Done():
	}
	p.group.terminate()
	killed := make(chan struct{})
	killer := time.AfterFunc(termGrace, func() { p.group.kill(); close(killed) })
	defer killer.Stop()
	<-exited //nolint:errcheck // the caller reports why it was stopped
	select {
	case <-read:
	case <-killed:
	}
	return context.Cause(ctx) // whatever its status, it was told to stop short
}
