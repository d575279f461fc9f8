//go:build unix

package command

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// crashOf says how a process died, unless it chose its exit.
//
// A shell whose child was killed by signal n exits with 128+n, so those statuses
// count too. 129 and 141 do not: git exits with the first on a usage error, and
// the second is the ordinary end of a pipeline into head.
func crashOf(state *os.ProcessState) (how string, crashed bool) {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return fmt.Sprintf("was killed by signal %d (%v)", status.Signal(), status.Signal()), true
	}
	switch sig := syscall.Signal(state.ExitCode() - 128); sig {
	case unix.SIGKILL, unix.SIGTERM, unix.SIGINT, unix.SIGQUIT, unix.SIGALRM, unix.SIGUSR1, unix.SIGUSR2,
		unix.SIGSEGV, unix.SIGBUS, unix.SIGABRT, unix.SIGILL, unix.SIGFPE, unix.SIGTRAP, unix.SIGSYS,
		unix.SIGXCPU, unix.SIGXFSZ:
		return fmt.Sprintf("was killed by signal %d (%v), which its shell reported as %v", sig, sig, state), true
	}
	return "", false
}
