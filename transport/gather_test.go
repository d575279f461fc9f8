package transport

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"testing/synctest"
)

func gatheredPipe() (*gatherer, net.Conn) {
	near, far := net.Pipe()
	return newGatherer(near, &sync.Pool{New: func() any { return new(bytes.Buffer) }}), far
}

func TestGatheredWritesArriveInOrder(t *testing.T) {
	g, far := gatheredPipe()
	want, sizes := make([]byte, 4<<20), rand.New(rand.NewPCG(1, 2))
	must(rand.NewChaCha8([32]byte{}).Read(want))
	go func() {
		for rest := want; len(rest) > 0; {
			rest = rest[must(g.Write(rest[:min(len(rest), sizes.IntN(2*tlsRecord))])):]
		}
	}()
	got := make([]byte, len(want))
	if must(io.ReadFull(far, got)); !bytes.Equal(got, want) {
		t.Error("the bytes differ")
	}
}

func TestGathererHoldsLittleAndReportsAFailedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := gatheredPipe()
		taken := make(chan int)
		go func() {
			total := 0
			for n, err := 0, error(nil); err == nil; total += n {
				n, err = g.Write(make([]byte, tlsRecord))
			}
			taken <- total
		}()
		synctest.Wait()
		check(t, g.Close())
		if total := <-taken; total > 2*maxGathered {
			t.Errorf("it took %d bytes that nobody read", total)
		}
	})
}
