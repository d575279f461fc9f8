package command

import (
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// hasFilter reports whether some process of the group has input to finish: its
// stdin is a pipe, other than the request's, that holds data or has been closed.
// That tells the tee in "exec > >(tee log)" from a job that was left behind.
func (g *group) hasFilter(request os.FileInfo) bool {
	processes, _ := os.ReadDir("/proc") // without it, only silence can tell
	return slices.ContainsFunc(processes, func(entry os.DirEntry) bool {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			return false
		}
		if id, err := unix.Getpgid(pid); err != nil || id != g.leader.Process.Pid {
			return false
		}
		path := "/proc/" + entry.Name() + "/fd/0"
		stdin, err := os.Stat(path)
		return err == nil && stdin.Mode().Type() == os.ModeNamedPipe && !os.SameFile(stdin, request) && readable(path)
	})
}

// readable reports whether a read of the pipe would return at once.
func readable(pipe string) bool {
	fd, err := unix.Open(pipe, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return ready != 0 // an interrupted poll is made again in the next round
}
