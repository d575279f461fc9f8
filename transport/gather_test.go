package transport

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"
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

func TestCloseDeliversWhatWasGathered(t *testing.T) {
	for name, beforeClose := range map[string]func(*gatherer){
		"plainly":              func(*gatherer) {},
		"as crypto/tls closes": func(g *gatherer) { _ = g.SetWriteDeadline(time.Now()) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, far := gatheredPipe()
				want, got := pattern(3*tlsRecord), make([]byte, 100)
				must(g.Write(want[:tlsRecord]))
				must(io.ReadFull(far, got)) // So one batch is part written, and another waits.
				must(g.Write(want[tlsRecord:]))
				beforeClose(g)
				synctest.Wait()
				go g.Close()
				synctest.Wait()
				if got = append(got, must(io.ReadAll(far))...); !bytes.Equal(got, want) {
					t.Errorf("%d bytes of %d arrived, or they differ", len(got), len(want))
				}
				_, err := g.Write(want)
				wantError(t, err, net.ErrClosed)
			})
		})
	}
}
