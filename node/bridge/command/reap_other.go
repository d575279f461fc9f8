//go:build !linux

package command

// ReapOrphans collects the orphans that Linux gives to a container's first
// process. On this system it does nothing.
func ReapOrphans() (stop func()) { return func() {} }
