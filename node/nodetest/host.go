package nodetest

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/env"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
	"github.com/wilco-p2p/wilco/transport/sim"
)

// Host is a machine with an identity, a disk and a clock, on which nodes come
// and go. One goroutine at a time may stop and start it; any may call Node.
type Host struct {
	net               *Network
	name, id, ip, dir string

	cfg      node.Config
	setup    func(*node.Node)
	disk     *vfs.MemFS
	syncs    syncTrap
	random   *rand.Rand // decides which unsynced blocks survive
	database *database  // in place of a ledger on disk
	endpoint *sim.Endpoint

	port      atomic.Int32
	skew      atomic.Int64
	node      atomic.Pointer[node.Node]
	transport atomic.Pointer[transport.Host]
	replica   atomic.Pointer[replica]
}

// Node is the one that was last started here, which may since have stopped.
func (h *Host) Node() *node.Node { return h.node.Load() }

// ID is the host's peer ID.
func (h *Host) ID() string { return h.id }

// Addr is where the host is now, as ID@host:port.
func (h *Host) Addr() string { return fmt.Sprintf("%s@%s:%d", h.id, h.ip, h.port.Load()) }

// Restart starts a node in the place of one that has crashed or been closed.
func (h *Host) Restart() {
	if h.endpoint != nil {
		h.endpoint.Kill()
	}
	h.endpoint, h.syncs = h.net.packets.Endpoint(h.ip), newSyncTrap()
	n, err := node.New(h.config())
	if err != nil {
		panic(fmt.Sprintf("nodetest: %s: %v", h.name, err))
	}
	if h.setup != nil {
		h.setup(n)
	}
	err = n.Start(context.Background())
	h.node.Store(n)
	if err != nil {
		panic(fmt.Sprintf("nodetest: %s: %v", h.name, err))
	}
}

func (h *Host) config() node.Config {
	cfg := h.cfg
	cfg.Dir = h.dir
	if !cfg.CallOnly {
		cfg.Listen = []string{fmt.Sprintf("%s:%d", h.ip, h.port.Load())}
	}
	if h.database != nil {
		h.replica.Store(h.database.connect())
		cfg.Ledger = dedup.New(h.replica.Load(), dedup.Options{})
	}
	cfg.Peers = make(map[string]string)
	for name, other := range h.net.hosts {
		cfg.Peers[name] = fmt.Sprintf("%s@%s:%d", other.id, other.ip, protocol.DefaultPort)
	}
	maps.Copy(cfg.Peers, h.cfg.Peers)
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(h.net.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})).With("host", h.name)
	}
	cfg.Env = env.Env{
		Network: h.endpoint,
		FS:      h.syncs.wrap(h.disk),
		Skew:    func() time.Duration { return time.Duration(h.skew.Load()) },
		Started: h.transport.Store,
	}
	return cfg
}

// LoseDisk makes the next Restart find no ledger and no outbox. The identity stays.
func (h *Host) LoseDisk() { h.disk = vfs.NewCrashableMem() }

// Move makes the next Restart listen on another port, of which no peer has been told.
func (h *Host) Move() { h.port.Add(1) }

// JumpClock moves the host's wall clock, forward or back.
func (h *Host) JumpClock(by time.Duration) { h.skew.Add(int64(by)) }
