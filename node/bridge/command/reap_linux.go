package command

import (
	"os"
	"os/signal"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ReapOrphans collects the orphans that the system gives to a container's first
// process, or to a subreaper, until stop is called. Elsewhere it does nothing.
//
// It takes the exit status of every child that this package did not start, so it
// is only for a program that starts no others.
func ReapOrphans() (stop func()) {
	var subreaper int32
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&subreaper)), 0) // a failure leaves it 0
	if os.Getpid() != 1 && subreaper == 0 {
		return func() {}
	}
	exits, stopped := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(exits, unix.SIGCHLD)
	var reaping sync.WaitGroup
	reaping.Go(func() {
		for {
			var again <-chan time.Time
			if !reapExited() {
				again = time.After(100 * time.Millisecond)
			}
			select {
			case <-exits:
			case <-again:
			case <-stopped:
				return
			}
		}
	})
	return func() {
		signal.Stop(exits)
		close(stopped)
		reaping.Wait()
	}
}

// reapExited returns false if it met one of this package's own children, which
// hides those behind it until its owner has waited for it.
func reapExited() bool {
	for {
		pid := peekExited()
		if pid == 0 {
			return true
		}
		if !reapUnlessOwn(pid) {
			return false
		}
	}
}

func reapUnlessOwn(pid int) bool {
	children.starting.Lock()
	defer children.starting.Unlock()
	_, own := children.byPID.Load(pid)
	if !own {
		_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // it fails if the child was ours, and is gone by now
	}
	return !own
}

// peekExited names a child that has exited, and leaves it a zombie. It is 0 if none has.
func peekExited() int {
	// childInfo is the start of the siginfo_t of SIGCHLD, whose pid unix.Siginfo hides.
	type childInfo struct {
		_   [3]int32
		_   [0]uintptr
		pid int32
	}
	var info unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil {
		return 0
	}
	return int((*childInfo)(unsafe.Pointer(&info)).pid)
}
