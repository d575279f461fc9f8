package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/node"
)

const largeBody = 15 * mib

// burst is processes that are ready for many large calls at once.
type burst struct {
	// watched are the IDs of the processes to measure, by their part.
	watched []watched
	call    func(ctx context.Context, i int) error
	// passes is how often the calls are made. A second pass of keyed ones is replayed.
	passes int
	stop   func()
}

type watched struct {
	part string
	pid  int
}

// memory measures each burst on new processes with default settings. They then stay
// idle beside the later bursts, until their minute is up.
func memory(ctx context.Context, b *bench) error {
	loads := []struct {
		name  string
		count int
		start func(context.Context, *bench, *burst) error
	}{
		{"keyed replies of 15 MiB: a Go handler", 40, goReplies},
		{"keyed replies of 15 MiB: --exec", 40, execReplies},
		{"uploads of 15 MiB: the local API", 60, uploads(true, false)},
		{"uploads of 15 MiB: forward", 60, uploads(false, true)},
		{"uploads of 15 MiB: forward through a running node", 60, uploads(true, true)},
	}
	var idle errgroup.Group
	var errs []error
	var later []func()
	for _, scale := range []int{1, 10} {
		for _, l := range loads {
			work := fmt.Sprint(scale*l.count, " ", l.name)
			if !b.only.MatchString(work) {
				continue
			}
			s := &burst{passes: 1, stop: func() {}}
			err := l.start(ctx, b, s)
			if err == nil {
				err = s.run(ctx, b, work, scale*l.count)
			}
			if err != nil {
				s.stop()
				errs = append(errs, fmt.Errorf("%s: %w", work, err))
				continue
			}
			var after []usage
			idle.Go(func() (err error) {
				defer s.stop()
				sleep(ctx, time.Minute)
				after, err = s.usage()
				return err
			})
			later = append(later, func() {
				for i, u := range after {
					b.note(work, "a minute later, "+s.watched[i].part, u.resident, " MiB", atMost(150))
				}
			})
		}
	}
	errs = append(errs, idle.Wait())
	for _, note := range later {
		note()
	}
	return errors.Join(errs...)
}

func (s *burst) run(ctx context.Context, b *bench, work string, count int) error {
	began := time.Now()
	for range s.passes {
		calls, ctx := errgroup.WithContext(ctx)
		for i := range count {
			calls.Go(func() error { return s.call(ctx, i) })
		}
		if err := calls.Wait(); err != nil {
			return err
		}
	}
	b.note(work, "all served in", time.Since(began).Seconds(), " s", target{})
	used, err := s.usage()
	for i, u := range used {
		b.note(work, "peak, "+s.watched[i].part, u.peak, " MiB", atMost(700))
	}
	return err
}

func (s *burst) usage() (all []usage, _ error) {
	for _, w := range s.watched {
		u, err := usageOf(w.pid)
		if err != nil {
			return nil, err
		}
		all = append(all, u)
	}
	return all, nil
}

// onStop adds to what stop does, ahead of the rest.
func (s *burst) onStop(f func()) {
	rest := s.stop
	s.stop = func() { f(); rest() }
}

func (s *burst) watch(part string, p *os.Process, stop func()) {
	s.watched = append(s.watched, watched{part, p.Pid})
	s.onStop(stop)
}

// noise is a body that the ledger cannot compress.
func noise() []byte {
	body := make([]byte, largeBody)
	_, _ = rand.Read(body) // It never fails.
	return body
}

// beReplier allocates each reply, as a handler that computes one would.
func beReplier(ctx context.Context, s setup, say func(any)) error {
	body := noise()
	large := func(context.Context, *node.Request) ([]byte, error) { return bytes.Clone(body), nil }
	return serveOps(ctx, s, map[string]node.Handler{"large": large}, func(addr string) { say(addr) })
}

func goReplies(ctx context.Context, b *bench, s *burst) error {
	set, err := b.newSetup(wilcoDisk)
	if err != nil {
		return err
	}
	receiver, err := b.start(ctx, launch{role: "replier", args: set, label: "memory"}, &set.Addr)
	if err != nil {
		return err
	}
	s.watch("receiver", receiver.cmd.Process, receiver.stop)
	return s.fetchReplies(ctx, set)
}

func execReplies(ctx context.Context, b *bench, s *burst) error {
	set, err1 := b.newSetup(wilcoDisk)
	receiver, err2 := b.newHome(ctx)
	file := filepath.Join(set.Dir, "reply")
	if err := errors.Join(err1, err2, os.WriteFile(file, noise(), 0o600)); err != nil {
		return err
	}
	if err := receiver.serve(ctx, "--exec", "large=cat "+strconv.Quote(file), "--allow", set.Callers[0]); err != nil {
		return err
	}
	s.watch("receiver", receiver.process.Process, receiver.stop)
	set.Addr = receiver.addr
	return s.fetchReplies(ctx, set)
}

// fetchReplies makes the calls from this process, each under a key of its own.
func (s *burst) fetchReplies(ctx context.Context, set setup) error {
	c, err := newWilcoCaller(ctx, set, node.Config{Dir: set.CallerDir, CallOnly: true})
	if err != nil {
		return err
	}
	s.onStop(func() { _ = c.Close() })
	s.passes = 2
	s.call = func(ctx context.Context, i int) error {
		size := 0
		for chunk, err := range c.Stream(ctx, c.peer, "large", nil, node.Key(strconv.Itoa(i))) {
			if err != nil {
				return err
			}
			size += len(chunk)
		}
		if size != largeBody {
			return fmt.Errorf("a reply has %d bytes", size)
		}
		return nil
	}
	return nil
}

// uploads go to a peer's HTTP service, by way of a local node, forward, or both.
func uploads(localNode, forward bool) func(context.Context, *bench, *burst) error {
	return func(ctx context.Context, b *bench, s *burst) error {
		receiver, err1 := b.newHome(ctx)
		local, err2 := b.newHome(ctx)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		service, err := serveCounter(ctx)
		if err != nil {
			return err
		}
		if err := receiver.serve(ctx, "--http", "count="+service, "--allow", local.id); err != nil {
			return err
		}
		s.watch("receiver", receiver.process.Process, receiver.stop)
		client := local.api("/v1/call/" + receiver.addr + "/count")
		if localNode {
			if err := local.serve(ctx); err != nil {
				return err
			}
			s.watch("local node", local.process.Process, local.stop)
		}
		if forward {
			port := *local
			if client, err = port.forward(ctx, receiver.addr, "count"); err != nil {
				return err
			}
			s.watch("forward", port.process.Process, port.stop)
		}
		body := noise()
		s.call = func(ctx context.Context, _ int) error {
			reply, err := client.echo(ctx, body)
			if err == nil && string(reply) != strconv.Itoa(largeBody) {
				err = fmt.Errorf("the service counted %.40q bytes", reply)
			}
			return err
		}
		return nil
	}
}

// serveCounter answers each request with the length of its body, until ctx ends.
func serveCounter(ctx context.Context) (url string, _ error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() {
		_ = serveUntil(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body) // The client checks the count.
			fmt.Fprint(w, n)
		}))
	}()
	return "http://" + listener.Addr().String(), nil
}

// forward starts wilco forward as the home's process, and returns a client of its port.
func (h *home) forward(ctx context.Context, peer, op string) (httpCaller, error) {
	h.process = h.command(ctx, "forward", peer, op)
	h.process.Stderr = os.Stderr
	stdout, err := h.process.StdoutPipe()
	if err = errors.Join(err, h.process.Start()); err != nil {
		return httpCaller{}, err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if words := strings.Fields(line); err == nil && len(words) > 1 {
		return httpCaller{&http.Client{Transport: new(http.Transport)}, words[1]}, nil
	}
	return httpCaller{}, fmt.Errorf("wilco forward said %q: %w", line, h.process.Wait())
}
