//go:build all && linux

package nattest

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/sec"
	libp2p "github.com/libp2p/go-libp2p/core/transport"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	libp2pquic "github.com/libp2p/go-libp2p/p2p/transport/quic"
	"github.com/libp2p/go-libp2p/p2p/transport/quicreuse"
	manet "github.com/multiformats/go-multiaddr/net"
	"github.com/quic-go/quic-go"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	waves    = 4
	waveSize = 300
	// maxResident is what the node may grow to, in KiB.
	maxResident = 200 << 10
)

func TestSlowStrangersStarveNobody(t *testing.T) {
	internet := newInternet(t)
	a, b := internet.plug().agent(), internet.plug().agent()
	server := b.serve("--allow", a.id)
	crowd := internet.plug().agent().spawn(os.Args[0], "-crowd", b.addr())
	for wave := range waves {
		connected, _ := strconv.Atoi(crowd.await(fmt.Sprintf(`^wave %d: (\d+)`, wave))[1])
		a.wantUpper(b.addr())
		peak := server.peakResident()
		t.Logf("%d more strangers connected; the node's peak is %d MiB", connected, peak>>10)
		if connected < waveSize*2/3 || peak > maxResident {
			t.Fatal("too few strangers, or too much memory")
		}
	}
}

func (p *process) peakResident() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	p.check(err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	p.check(err)
	return kib
}

// beCrowd connects in waves, each time as a new identity, and sends a byte a second:
// in the middle of a frame on QUIC or TCP, or before any TCP handshake.
func beCrowd(at string) error {
	to, err := transport.ParseAddress(at)
	if err != nil {
		return err
	}
	manager, err := quicreuse.NewConnManager(quic.StatelessResetKey{}, quic.TokenGeneratorKey{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), waves*patience) // The test waits that long for each.
	defer cancel()
	var strangers sync.WaitGroup
	for wave := range waves {
		connected := 0
		for i := range waveSize {
			if w, err := connectSlowly(ctx, manager, to, i%3); err == nil {
				connected++
				strangers.Go(func() { dribble(ctx, w) })
			}
		}
		fmt.Printf("wave %d: %d\n", wave, connected)
	}
	strangers.Wait()
	return nil
}

func dribble(ctx context.Context, w io.Writer) {
	for range time.Tick(time.Second) {
		if _, err := w.Write([]byte{0x7f}); err != nil || ctx.Err() != nil {
			return
		}
	}
}

// connectSlowly returns a stream that is in the middle of something.
func connectSlowly(ctx context.Context, manager *quicreuse.ConnManager, to transport.Address, kind int) (io.Writer, error) {
	key, _, err := crypto.GenerateEd25519Key(nil)
	if err != nil {
		return nil, err
	}
	var c libp2p.CapableConn
	switch kind {
	case 0:
		_, hostPort, _ := strings.Cut(to.String(), "@")
		return net.Dial("tcp", hostPort)
	case 1:
		c, err = dialTCP(ctx, key, to)
	default:
		var carrier libp2p.Transport
		if carrier, err = libp2pquic.NewTransport(key, manager, nil, nil, nil); err == nil {
			c, err = carrier.Dial(ctx, to.Addrs[0], to.Peer)
		}
	}
	if err != nil {
		return nil, err
	}
	s, err := c.OpenStream(ctx)
	if err != nil {
		return nil, err
	}
	// A HELLO with the longest header that there can be, less its last KiB.
	opening := append([]byte("\x13/multistream/1.0.0\n\x09"+protocol.Name+"\n"), byte(protocol.TypeHello), 1, 0, 0, 0, 0, 0, 0)
	_, err = s.Write(append(opening, make([]byte, protocol.MaxHeader-1024)...))
	return s, err
}

func dialTCP(ctx context.Context, key crypto.PrivKey, to transport.Address) (libp2p.CapableConn, error) {
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: yamux.DefaultTransport}}
	security, err := libp2ptls.New(libp2ptls.ID, key, muxers)
	if err != nil {
		return nil, err
	}
	up, err := upgrader.New([]sec.SecureTransport{security}, muxers, nil, nil, nil)
	if err != nil {
		return nil, err
	}
	raw, err := manet.Dial(to.Addrs[1])
	if err != nil {
		return nil, err
	}
	return up.Upgrade(ctx, nil, raw, network.DirOutbound, to.Peer, &network.NullScope{})
}
