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
