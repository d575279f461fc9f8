package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// badPath is two new network namespaces, joined only through this process, which
// delays and drops IP packets and so treats TCP and QUIC alike.
type badPath struct{ ends [2]pathEnd }

type pathEnd struct {
	netns, ip string
	tun       *os.File
}

func newBadPath(ctx context.Context, delay time.Duration, loss float64) (*badPath, error) {
	p := new(badPath)
	for i := range p.ends {
		e := &p.ends[i]
		e.netns, e.ip = fmt.Sprintf("wilco%d-%d", os.Getpid(), i), fmt.Sprintf("192.0.2.%d", i+1)
		if err := e.open(ctx); err != nil {
			p.close()
			return nil, err
		}
	}
	go carry(p.ends[0].tun, p.ends[1].tun, delay, loss)
	go carry(p.ends[1].tun, p.ends[0].tun, delay, loss)
	return p, nil
}

// open makes the namespace, with a TUN device of the same name as its only way out.
func (e *pathEnd) open(ctx context.Context) error {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening /dev/net/tun: %w", err)
	}
	request, err := unix.NewIfreq(e.netns)
	if err == nil {
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	e.tun = os.NewFile(uintptr(fd), e.netns)
	if err != nil {
		return fmt.Errorf("making a TUN device, which needs root: %w", err)
	}
	for _, command := range []string{
		"netns add NS", "link set NS netns NS", "-n NS addr add " + e.ip + "/24 dev NS", "-n NS link set NS up", "-n NS link set lo up",
	} {
		args := strings.Fields(strings.ReplaceAll(command, "NS", e.netns))
		if out, err := exec.CommandContext(ctx, "ip", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("ip %s: %w: %s", args, err, out)
		}
	}
	return nil
}

func (p *badPath) close() {
	for _, e := range p.ends {
		if e.tun != nil {
			_ = e.tun.Close()
			_ = exec.Command("ip", "netns", "del", e.netns).Run()
		}
	}
}

// carry moves packets one way, until from is closed.
func carry(from, to *os.File, delay time.Duration, loss float64) {
	type packet struct {
		due  time.Time
		data []byte
	}
	line := make(chan packet, 4096)
	defer close(line)
	go func() {
		for p := range line {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data)
		}
	}()
	for {
		data := make([]byte, 1500)
		n, err := from.Read(data)
		if err != nil {
			return
		}
		if rand.Float64() >= loss {
			line <- packet{time.Now().Add(delay), data[:n]}
		}
	}
}
