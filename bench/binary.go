package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/wilco-p2p/wilco/node"
)

// home is a directory for the wilco binary, and the node that serves from it if one does.
type home struct {
	binary, dir, id string
	addr            string
	process         *exec.Cmd
}

// newHome builds the binary, the first time, as a release is built.
func (b *bench) newHome(ctx context.Context) (h *home, err error) {
	h = &home{binary: filepath.Join(b.dir, "wilco")}
	if _, err := os.Stat(h.binary); err != nil {
		build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-tags=grpcnotrace", "-ldflags=-s -w", "-o", h.binary, "./cmd/wilco")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("building wilco from the parent directory: %w: %s", err, out)
		}
	}
	h.dir, err = b.tempDir()
	if err == nil {
		h.id, err = node.Identify(h.dir)
	}
	return h, err
}

func (h *home) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, h.binary, append([]string{"--home", h.dir}, args...)...)
}

// serve returns once the node is ready. It keeps the port that it had before.
func (h *home) serve(ctx context.Context, args ...string) error {
	listen := "127.0.0.1:0"
	if h.addr != "" {
		_, listen, _ = strings.Cut(h.addr, "@")
	}
	h.process = h.command(ctx, append([]string{"serve", "--listen", listen}, args...)...)
	var log bytes.Buffer
	h.process.Stderr = &log
	stdout, err := h.process.StdoutPipe()
	if err = errors.Join(err, h.process.Start()); err != nil {
		return err
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if addr, ok := strings.CutPrefix(lines.Text(), "listening on "); ok {
			h.addr = addr
		} else if lines.Text() == "ready" {
			return nil
		}
	}
	return fmt.Errorf("wilco serve: %w: %s", h.process.Wait(), &log)
}

func (h *home) signal(sig syscall.Signal) {
	_ = h.process.Process.Signal(sig)
	_ = h.process.Wait()
}

func (h *home) stop() { h.signal(syscall.SIGTERM) }

// api posts to a path of the node's local API.
func (h *home) api(path string) httpCaller {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(h.dir, "api.sock"))
	}
	return httpCaller{&http.Client{Transport: &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 256}}, "http://wilco" + path}
}

// cliCaller starts a process for each call.
type cliCaller struct {
	*home
	peer string
}

func (c cliCaller) echo(ctx context.Context, body []byte) ([]byte, error) {
	cmd := c.command(ctx, "call", c.peer, "echo", "-")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(body), os.Stderr
	return cmd.Output()
}
