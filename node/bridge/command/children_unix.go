//go:build unix

package command

import (
	"os/exec"
	"sync"
)

// children are the processes whose exit status this package is waiting for, and
// which ReapOrphans must leave alone. They belong to the whole program, as
// wait(2) does.
var children struct {
	// starting is held for reading while a child may exist that is not yet in byPID.
	starting sync.RWMutex
	byPID    sync.Map
}

func startChild(cmd *exec.Cmd) error {
	children.starting.RLock()
	defer children.starting.RUnlock()
	if err := cmd.Start(); err != nil {
		return err
	}
	children.byPID.Store(cmd.Process.Pid, cmd)
	return nil
}

func waitChild(cmd *exec.Cmd) error {
	defer children.byPID.CompareAndDelete(cmd.Process.Pid, cmd)
	return cmd.Wait()
}
