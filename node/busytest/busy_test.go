//go:build all

// Package busytest calls a real process whose handlers keep all its cores busy.
package busytest

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

var (
	handlers = flag.Int("handlers", 100, "how many handlers compute at once, on one core")
	serveFor = flag.String("serve", "", "be the receiver, for these peers")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *serveFor == "" {
		os.Exit(m.Run())
	}
	if err := serve(strings.Fields(*serveFor)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serve prints its address, and then a line once all the handlers compute. They
// go on until a line comes on standard input, and the process until that ends.
func serve(callers []string) error {
	n, err := node.New(node.Config{Listen: []string{"127.0.0.1:0"}, Allow: callers})
	if err != nil {
		return err
	}
	var started atomic.Int64
	var stopped atomic.Bool
	all := make(chan struct{})
	n.Handle("compute", func(context.Context, *node.Request) ([]byte, error) {
		if started.Add(1) == int64(*handlers) {
			fmt.Println("busy")
			close(all)
		}
		<-all
		for !stopped.Load() {
			continue
		}
		return fmt.Append(nil, started.Load()), nil
	})
	n.Handle("echo", func(_ context.Context, r *node.Request) ([]byte, error) { return r.Body, nil })
	if err := n.Start(context.Background()); err != nil {
		return err
	}
	fmt.Println(n.Addrs()[0])
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		stopped.Store(true)
	}
	return n.Close()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startCaller(t *testing.T) *node.Node {
	t.Helper()
	n, err := node.New(node.Config{})
	check(t, err)
	check(t, n.Start(t.Context()))
	t.Cleanup(func() { check(t, n.Close()) })
	return n
}

// receiver is a process that runs serve on one core.
type receiver struct {
	stdin  io.WriteCloser
	stdout *bufio.Scanner
}

func startReceiver(t *testing.T, callers ...string) receiver {
	t.Helper()
	cmd := exec.Command(os.Args[0], "-handlers", fmt.Sprint(*handlers), "-serve", strings.Join(callers, " "))
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOMAXPROCS=1"), os.Stderr
	stdin, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { check(t, errors.Join(stdin.Close(), cmd.Wait())) })
	return receiver{stdin, bufio.NewScanner(stdout)}
}

func (r receiver) nextLine(t *testing.T) string {
	t.Helper()
	if !r.stdout.Scan() {
		t.Fatal("the receiver has exited")
	}
	return r.stdout.Text()
}

func TestBusyCoresCostNoPeerItsCalls(t *testing.T) {
	hog, linked, newcomer := startCaller(t), startCaller(t), startCaller(t)
	r := startReceiver(t, hog.ID(), linked.ID(), newcomer.ID())
	addr := r.nextLine(t)
	_, err := linked.Ping(t.Context(), addr) // It measures the path while that is quick.
	check(t, err)

	call := func(n *node.Node, op, body, want string) {
		if reply, err := n.Call(t.Context(), addr, op, []byte(body)); err != nil || string(reply) != want {
			t.Errorf("%s: got %q, %v; want %q", op, reply, err, want)
		}
	}
	var computing, echoing sync.WaitGroup
	for range *handlers {
		computing.Go(func() { call(hog, "compute", "", fmt.Sprint(*handlers)) }) // None starts twice.
	}
	r.nextLine(t)
	begun := time.Now()
	for name, n := range map[string]*node.Node{"a linked peer": linked, "a new peer": newcomer} {
		echoing.Go(func() {
			call(n, "echo", name, name)
			t.Logf("the call of %s took %v", name, time.Since(begun).Round(100*time.Millisecond))
		})
	}
	echoing.Wait()
	_, err = fmt.Fprintln(r.stdin)
	check(t, err)
	computing.Wait()
}
