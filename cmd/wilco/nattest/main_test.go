//go:build all && linux

// Package nattest runs real wilco processes on hosts and routers that are network
// namespaces. It needs root, ip and nft.
package nattest

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

var (
	program = flag.String("wilco", "", "the program; it is set once the tests are isolated")
	crowdAt = flag.String("crowd", "", "be a crowd of strangers at this address")
)

func TestMain(m *testing.M) {
	flag.Parse()
	var err error
	switch {
	case *crowdAt != "":
		err = beCrowd(*crowdAt)
	case *program == "":
		err = isolate()
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// isolate builds wilco and runs the tests again, with mounts, a network and process
// IDs of their own. No packet can leave, and however they end nothing is left.
func isolate() error {
	dir, err := os.MkdirTemp("", "wilco-nat")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	wilco := filepath.Join(dir, "wilco")
	if out, err := exec.Command("go", "build", "-o", wilco, "..").CombinedOutput(); err != nil {
		return errors.Join(err, errors.New(string(out)))
	}
	argv := slices.Concat([]string{
		"unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-c", `mount -t tmpfs none /run && PATH=$PATH:/usr/sbin && "$@"`, "sh",
	}, os.Args, []string{"-wilco", wilco})
	if os.Geteuid() != 0 {
		argv = slices.Insert(argv, 0, "sudo")
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}
