package pgtest

import (
	"errors"
	"os"
	"syscall"
)

// nobody is the user and group that run the server for root, which PostgreSQL refuses.
const nobody = 65534

// runAs says how to run the server, which dies with this process, and hands it paths.
func runAs(paths ...string) (attr *syscall.SysProcAttr, err error) {
	attr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		for _, path := range paths {
			err = errors.Join(err, os.Chown(path, nobody, nobody))
		}
	}
	return attr, err
}
