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
	// linger is how long, once the shell has exited, something that it left running
	// may hold stdout open in silence. A filter that has input to finish, as a
	// process substitution may, has filterTimeout.
	linger        = 250 * time.Millisecond
	filterTimeout = 10 * time.Second
)

var errCut = errors.New("the reply may be incomplete, because the command exited before a process that writes to its stdout had finished; make it wait for that process")

// process is a running command, and this side's ends of its pipes.
type process struct {
	cmd            *exec.Cmd
	group          *group
	stdin          *os.File
	stdout, stderr *output
	// request identifies the pipe of stdin.
	request os.FileInfo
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
		p.request, err = stdin.Stat()
	}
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
	p.stop(read)
	stdin.Close()
	p.stdin.Close()
	feeding.Wait()
	return cmp.Or(err, cut)
}

// wait returns when the group has had its time: the shell has exited, and the
// pipes have been read to their end or given up on.
func (p *process) wait(ctx context.Context, read <-chan struct{}) error {
	var err error
	exited := make(chan struct{})
	go func() { err = waitChild(p.cmd); close(exited) }()
	select {
	case <-exited:
		if cut := p.awaitOutput(ctx, read); cut == nil || ctx.Err() == nil {
			return cmp.Or(err, cut)
		}
	case <-ctx.Done():
	}
	p.group.terminate()
	killed := make(chan struct{})
	killer := time.AfterFunc(termGrace, func() { p.group.kill(); close(killed) })
	defer killer.Stop()
	<-exited
	select {
	case <-read:
	case <-killed:
	}
	return context.Cause(ctx) // whatever its status, it was told to stop short
}

// awaitOutput waits, once the shell has exited, for what it left running to finish
// the reply. Time in which the reader holds the output back is not silence.
func (p *process) awaitOutput(ctx context.Context, read <-chan struct{}) error {
	const round = linger / 2
	crashed := p.crashed()
	var silence time.Duration
	for filtering := false; ; filtering = silence > 0 && !p.stdout.ended.Load() && p.group.hasFilter(p.request) {
		steps := p.stdout.steps.Load()
		select {
		case <-read:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(round):
		}
		switch silence += round; {
		case crashed:
			return nil
		case !p.stdout.silentSince(steps):
			silence = 0
		case silence >= linger && !filtering:
			return p.abandonOutput(read, steps)
		case silence >= filterTimeout:
			return errCut
		}
	}
}

// abandonOutput kills what holds a silent stdout open, and checks that it did not
// begin to write at that very moment.
func (p *process) abandonOutput(read <-chan struct{}, steps uint64) error {
	p.stop(read)
	if !p.stdout.silentSince(steps) {
		return errCut
	}
	return nil
}

// stop kills the group, and waits until what it had written is passed on.
func (p *process) stop(read <-chan struct{}) {
	p.group.kill()
	p.stdout.drain()
	p.stderr.drain()
	<-read
}

func (p *process) crashed() bool {
	if p.cmd.ProcessState == nil {
		return true
	}
	_, crashed := crashOf(p.cmd.ProcessState)
	return crashed
}
