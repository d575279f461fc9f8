package testee

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/interop/internal/inbox"
)

const (
	startTimeout = 2 * time.Minute // long enough for `go run` to compile
	exitTimeout  = 10 * time.Second
)

var errExited = errors.New("the testee exited")

// Process is a running testee.
type Process struct {
	Peer string
	// Addr is empty if the testee only calls.
	Addr   string
	Events inbox.Inbox[*Event]

	kill  context.CancelFunc
	alive context.Context
	err   error // why it exited; set before alive ends

	mu    sync.Mutex // orders lines
	stdin io.WriteCloser
}

// Start runs a testee, and waits until it is ready.
func Start(ctx context.Context, command []string, settings Settings, stderr io.Writer) (*Process, error) {
	p := new(Process)
	if err := p.launch(ctx, command, stderr); err != nil {
		return nil, fmt.Errorf("starting the testee: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	sendErr := p.Send(settings)
	ready, err := p.Events.Take(ctx, func(e *Event) bool { return e.Event == "ready" })
	if err != nil {
		return nil, errors.Join(fmt.Errorf("waiting for the testee to be ready: %w", err), sendErr, p.Close())
	}
	p.Peer, p.Addr = ready.Peer, ready.Addr
	return p, nil
}

func (p *Process) launch(ctx context.Context, command []string, stderr io.Writer) (err error) {
	ctx, p.kill = context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...) //nolint:gosec // Running the user's command is the point.
	stdout, w := io.Pipe()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = w, stderr, time.Second
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		p.kill()
		return err
	}
	alive, exited := context.WithCancel(context.WithoutCancel(ctx))
	p.alive = alive
	go p.read(stdout)
	go func() {
		p.err = cmd.Wait()
		w.CloseWithError(errExited)
		exited()
	}()
	return nil
}

func (p *Process) read(stdout *io.PipeReader) {
	for lines := json.NewDecoder(stdout); ; {
		event := new(Event)
		if err := lines.Decode(event); err != nil {
			p.Events.Close(fmt.Errorf("reading an event: %w", err))
			stdout.CloseWithError(err)
			return
		}
		event.At = time.Now()
		p.Events.Put(event)
	}
}

// WhileRunning returns a context that also ends when the testee exits.
func (p *Process) WhileRunning(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(p.alive, func() { cancel(errExited) })
	return ctx, func() { stop(); cancel(nil) }
}

// Send writes a line. It kills a testee that has stopped reading.
func (p *Process) Send(line any) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer time.AfterFunc(exitTimeout, p.kill).Stop()
	return json.NewEncoder(p.stdin).Encode(line)
}

// Close ends the testee's input, and reports whether it then exited cleanly.
func (p *Process) Close() error {
	defer p.kill()
	defer time.AfterFunc(exitTimeout, p.kill).Stop()
	_ = p.stdin.Close() // It is already closed if the testee has exited.
	if <-p.alive.Done(); p.err != nil {
		return fmt.Errorf("the testee should exit cleanly when its input ends: %w", p.err)
	}
	return nil
}
