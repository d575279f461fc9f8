package errno

import (
	"net"
	"os"
	"syscall"
	"testing"
)

func TestATakenPortIsRecognisedOnEverySystem(t *testing.T) {
	first, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	_, here := net.Listen("tcp", first.Addr().String())
	bind := func(n syscall.Errno) error { return &net.OpError{Op: "listen", Err: os.NewSyscallError("bind", n)} }
	for err, want := range map[error]bool{here: true, bind(10048): true, bind(syscall.EACCES): false, nil: false} {
		if AddrInUse(err) != want {
			t.Errorf("AddrInUse(%v) is not %v", err, want)
		}
	}
}

func TestAFullDiskIsRecognisedByEachSystemsOwnNumbers(t *testing.T) {
	for _, c := range []struct {
		goos   string
		number syscall.Errno
		want   bool
	}{
		{"linux", syscall.ENOSPC, true},
		{"linux", syscall.EDQUOT, true},
		{"linux", 112, false}, // EHOSTDOWN
		{"linux", 39, false},  // ENOTEMPTY
		{"windows", 112, true},
		{"windows", 39, true},
		{"windows", 1295, true},
		{"windows", 5, false}, // ERROR_ACCESS_DENIED
	} {
		if got := noSpaceOn(c.goos, &os.PathError{Op: "write", Path: "log", Err: c.number}); got != c.want {
			t.Errorf("on %s, error %d is taken for a full disk: %v", c.goos, c.number, got)
		}
	}
}
