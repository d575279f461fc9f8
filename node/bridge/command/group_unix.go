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
const watchdog = `trap '' TERM HUP INT PIPE TSTP TTIN TTOU; echo; read _; kill -s TERM 0; sleep 1; kill -s KILL 0`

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
	if tty, err := os.OpenFile("/dev/tty", os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		defer tty.Close()
		detach(cmd, tty)
	}
	if err := startChild(cmd); err != nil {
		g.kill()
		return nil, err
	}
	return g, nil
}

// detach makes a shell give up this process's controlling terminal. The group is
// in that terminal's background, where a prompt for a password would stop all of
// it. Without a terminal, opening /dev/tty fails at once, as it does in a service.
//
// A new session would do the same, but could not join the watchdog's group. Noctty
// wants the terminal as descriptor 0, so the shell gets its stdin as 3 and moves it.
func detach(cmd *exec.Cmd, tty *os.File) {
	cmd.SysProcAttr.Noctty = true
	cmd.Stdin, cmd.ExtraFiles = tty, []*os.File{cmd.Stdin.(*os.File)}
	line := &cmd.Args[len(cmd.Args)-1]
	*line = "exec <&3 3<&-; " + *line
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
		err = startChild(g.leader)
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
		_ = waitChild(g.leader) // it was killed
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
