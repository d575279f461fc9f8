//go:build unix

package command

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

const shellPath = "/bin/sh"

// watchdog leads the group. Its stdin is a pipe that only this process can write
// to, so its read returns when this process dies, even by kill -9.
const watchdog = `trap '' TERM HUP INT PIPE; echo; read _; kill -s TERM 0; sleep 1; kill -s KILL 0`

func shell(line string) *exec.Cmd { return exec.Command(shellPath, "-c", line) }

// group is a command's process group. Its ID cannot be reused before kill has
// waited for its leader.
type group struct {
	leader   *exec.Cmd
	lifeline *os.File
	once     sync.Once
}

// startGroup starts cmd once the watchdog is in place, so that there is no
// moment at which it could be orphaned.
func startGroup(cmd *exec.Cmd) (*group, error) {
	g, err := startWatchdog()
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader.Process.Pid}
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	return g, nil
}

func startWatchdog() (*group, error) {
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()
	g := &group{leader: shell(watchdog), lifeline: lifeline}
	g.leader.Stdin, g.leader.SysProcAttr = watched, &syscall.SysProcAttr{Setpgid: true}
	armed, err := g.leader.StdoutPipe()
	if err == nil {
		err = g.leader.Start()
	}
	if err != nil {
		lifeline.Close()
		return nil, err
	}
	if _, err := armed.Read(make([]byte, 1)); err != nil {
		g.kill()
		return nil, err
	}
	return g, nil
}

func (g *group) terminate() { g.signal(syscall.SIGTERM) }

func (g *group) kill() {
	g.once.Do(func() {
		g.signal(syscall.SIGKILL)
		g.lifeline.Close()
		_ = g.leader.Wait() // it was killed
	})
}

func (g *group) signal(sig syscall.Signal) {
	_ = syscall.Kill(-g.leader.Process.Pid, sig) // fails only if none is left to signal
}

// backlog reads what is in a pipe now, without waiting for more.
func backlog(pipe *os.File) io.Reader { return nonblocking{pipe} }

type nonblocking struct{ pipe *os.File }

func (r nonblocking) Read(p []byte) (n int, err error) {
	raw, err := r.pipe.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	}
	if err != nil || n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}
