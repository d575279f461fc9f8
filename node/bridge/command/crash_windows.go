package command

import (
	"fmt"
	"os"
)

// crashOf says how a process died, unless it chose its exit. Windows has no
// signals, but ends a process that faults with an NTSTATUS error as its status.
func crashOf(state *os.ProcessState) (how string, crashed bool) {
	const ntError = 0xC
	status := uint32(state.ExitCode())
	return fmt.Sprintf("crashed with status %#x", status), status>>28 == ntError
}
