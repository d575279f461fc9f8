package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/wilco-p2p/wilco/node"
)

// stage holds the agents. A scene registers the operations that it needs.
type stage struct {
	out io.Writer
	log *slog.Logger
	dir string

	planner, research, billing *agent
	// wire lies between the planner and research.
	wire *proxy
}

// agent is a node with a directory, from which it can start again.
type agent struct {
	*node.Node
	cfg node.Config
	// addr is where others call it.
	addr string
}

func (s *stage) set(ctx context.Context) error {
	cast := map[string]**agent{"planner": &s.planner, "research": &s.research, "billing": &s.billing}
	var ids []string
	names, inspectors := map[string]string{}, map[string][]string{}
	for name := range cast {
		id, err := node.Identify(filepath.Join(s.dir, name))
		if err != nil {
			return err
		}
		ids = append(ids, id)
		names[name], inspectors[id] = id, []string{node.OpInspect}
	}
	for name, role := range cast {
		*role = &agent{cfg: node.Config{
			Dir: filepath.Join(s.dir, name), Listen: []string{"127.0.0.1:0"}, Allow: ids, Logger: s.log.With("agent", name),
			Peers: names, Grants: inspectors,
			Pools: map[string]node.Pool{smallPool: {Concurrency: smallSlots, Queue: -1}},
		}}
		if err := (*role).start(ctx, func() {}); err != nil {
			return err
		}
	}
	var err error
	s.wire, err = startProxy(s.research.hostPort())
	if err == nil {
		s.research.addr = fmt.Sprintf("/ip4/127.0.0.1/udp/%d/quic-v1/p2p/%s", s.wire.port(), s.research.ID())
	}
	return err
}

func (s *stage) strike() error {
	var errs []error
	for _, a := range []*agent{s.planner, s.research, s.billing} {
		if a != nil && a.Node != nil {
			errs = append(errs, a.Close())
		}
	}
	if s.wire != nil {
		s.wire.close()
	}
	return errors.Join(errs...)
}

// start runs a new node in the agent's directory, on a new port: another program
// may have the last one by now. handle registers what it serves from its first moment.
func (a *agent) start(ctx context.Context, handle func()) (err error) {
	a.Node, err = node.New(a.cfg)
	if err != nil {
		return err
	}
	handle()
	if err := a.Start(ctx); err != nil {
		return err
	}
	a.addr = a.Addrs()[0]
	return nil
}

func (a *agent) hostPort() string {
	_, hostPort, _ := strings.Cut(a.addr, "@")
	return hostPort
}

// counted adds to executions each time that h starts.
func counted(executions *atomic.Int64, h node.Handler) node.Handler {
	return func(ctx context.Context, req *node.Request) ([]byte, error) {
		executions.Add(1)
		return h(ctx, req)
	}
}

// untilUnlinked injects a fault, and waits until the planner has lost its link to a.
func (s *stage) untilUnlinked(ctx context.Context, a *agent, fault func() error) error {
	id, lost := a.ID(), make(chan struct{})
	lose := sync.OnceFunc(func() { close(lost) })
	defer s.planner.Observe(func(e node.Event) {
		if e.Kind == node.EventUnlinked && e.Peer == id {
			lose()
		}
	})()
	if err := fault(); err != nil {
		return err
	}
	_, err := await(ctx, lost)
	return err
}
