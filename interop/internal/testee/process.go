package testee

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/interop/internal/inbox"
	"github.com/wilco-p2p/wilco/interop/internal/plain"
)

const (
	startTimeout = 2 * time.Minute // long enough for `go run` to compile
	exitTimeout  = time.Minute
	drainTimeout = 10 * time.Second // for its last output, once it has exited
	maxLine      = 64 << 20
)

// Process is a running testee.
type Process struct {
	Peer string
	// Addr is empty if the testee only calls.
	Addr   string
	Events inbox.Inbox[*Event]

	// speaking ends, with the reason, once no more events can come.
	speaking context.Context
	kill     context.CancelFunc
	exited   chan struct{}
	err      error // set before exited closes

	mu    sync.Mutex // orders lines
	stdin io.WriteCloser
}

// Start runs a testee, and waits until it is ready.
func Start(ctx context.Context, command []string, settings Settings, stderr io.Writer) (*Process, error) {
	p := &Process{exited: make(chan struct{})}
	if err := p.launch(ctx, command, stderr); err != nil {
		return nil, fmt.Errorf("starting the testee: %w", err)
	}
	_ = p.Send(settings) // If it does not read, what it did instead says more.
	if err := p.awaitReady(ctx); err != nil {
		p.kill()
		_ = p.Close() // It has just been killed.
		return nil, fmt.Errorf(`the testee must answer its settings with a "ready" event, but %w`, err)
	}
	return p, nil
}

func (p *Process) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("it wrote no line in %v", startTimeout))
	defer cancel()
	ready, err := p.Events.Take(ctx, func(*Event) bool { return true })
	switch {
	case err != nil:
		return err
	case ready.Event != "ready":
		return fmt.Errorf("its first event is %q", ready.Event)
	case ready.Peer == "":
		return errors.New(`its event has no "peer"`)
	}
	p.Peer, p.Addr = ready.Peer, ready.Addr
	if p.Addr != "" {
		_, err = plain.ParseAddress(p.Addr)
	}
	return err
}

func (p *Process) launch(ctx context.Context, command []string, stderr io.Writer) (err error) {
	ctx, p.kill = context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...) //nolint:gosec // Running the user's command is the point.
	stdout, w := io.Pipe()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = w, stderr, drainTimeout
	p.stdin, err = cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		p.kill()
		return err
	}
	speaking, silence := context.WithCancelCause(context.WithoutCancel(ctx))
	p.speaking = speaking
	go func() {
		err := p.read(stdout)
		silence(err)
		p.Events.Close(err)
		stdout.CloseWithError(err)
	}()
	go func() {
		p.err = cmd.Wait()
		w.CloseWithError(fmt.Errorf("it exited (%v)", cmd.ProcessState))
		close(p.exited)
	}()
	return nil
}

// read returns why the events have ended.
func (p *Process) read(stdout io.Reader) error {
	lines := bufio.NewScanner(stdout)
	for lines.Buffer(nil, maxLine); lines.Scan(); {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		event := &Event{At: time.Now()}
		err := json.Unmarshal(line, event)
		if err == nil && event.Event == "" {
			err = errors.New(`it has no "event"`)
		}
		if err != nil {
			return fmt.Errorf("it wrote the line %.100q (%w); stdout is for events, and stderr for logs", line, err)
		}
		p.Events.Put(event)
	}
	return lines.Err()
}

// Err is nil until the testee exits or writes what is no event, and then says which.
func (p *Process) Err() error { return context.Cause(p.speaking) }

// WhileRunning returns a context that also ends once Err is set.
func (p *Process) WhileRunning(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(p.speaking, func() { cancel(p.Err()) })
	return ctx, func() { stop(); cancel(nil) }
}

// Send writes a line. It kills a testee that has stopped reading, and fails
// only once Err says what became of it.
func (p *Process) Send(line any) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer time.AfterFunc(exitTimeout, p.kill).Stop()
	if json.NewEncoder(p.stdin).Encode(line) != nil {
		<-p.speaking.Done()
		return p.Err()
	}
	return nil
}

// Close ends the testee's input, and reports whether it then exited cleanly.
func (p *Process) Close() error {
	defer p.kill()
	defer time.AfterFunc(exitTimeout, p.kill).Stop()
	_ = p.stdin.Close() // It is already closed if the testee has exited.
	if <-p.exited; p.err != nil {
		return fmt.Errorf("the testee must exit with status 0 within %v of the end of its input: %w", exitTimeout, p.err)
	}
	return nil
}
