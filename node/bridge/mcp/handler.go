package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

const (
	defaultSessions = 64
	// One caller may have a quarter of the sessions, or this many if that is more.
	callerSessions = 16
)

// Server runs one MCP server, for the caller of req, until it ends or ctx does.
// It may close stdin. Package command has one that starts a process.
type Server func(ctx context.Context, req *node.Request, stdin io.ReadCloser, stdout io.Writer) error

// Config describes an MCP operation.
type Config struct {
	Server Server
	// Sessions is how many may be open at once. The default is 64. Each takes up
	// to two slots of the operation's pool.
	Sessions int
	// Lease is how long a session outlives the last word from its client: 5 minutes.
	Lease time.Duration
	// ClientRoots lets a client's roots reach the server. A file server takes them
	// in place of its own directories, so the client then chooses what it may reach.
	ClientRoots bool
}

// handler is the table of one operation's sessions.
type handler struct {
	Config

	mu       sync.Mutex
	sessions map[sessionKey]*session
}

// sessionKey has the caller in it, so that no other peer can name the session.
type sessionKey struct{ caller, id string }

// Handler gives each session a server of its own. Code that wraps it must wrap the
// result in node.Speaks("mcp", …), or clients are refused.
func Handler(cfg Config) node.Handler {
	cfg.Sessions, cfg.Lease = cmp.Or(cfg.Sessions, defaultSessions), cmp.Or(cfg.Lease, defaultLease)
	return node.Speaks(protocolName, (&handler{Config: cfg, sessions: map[sessionKey]*session{}}).handle)
}

func (h *handler) handle(ctx context.Context, req *node.Request) ([]byte, error) {
	switch verb := req.Meta[metaVerb]; verb {
	case "":
		return fmt.Appendf(nil, "This is an MCP server. Its client's command is: wilco mcp PEER %s\n", req.Op), nil
	case verbOpen:
		return nil, h.open(ctx, req)
	case verbSend, verbClose, verbRenew:
		return h.pass(ctx, req, verb)
	default:
		return nil, node.BadRequest(fmt.Errorf("%.40q is not something that an MCP session does", verb))
	}
}

func (h *handler) open(ctx context.Context, req *node.Request) error {
	key, s := sessionKey{req.Caller, req.ID.String()}, newSession(ctx, h.Config, req.Meta[metaProbes] != "")
	defer s.close()
	err := h.enter(key, s)
	if err != nil {
		h.reclaim(ctx, req.Caller)
		err = h.enter(key, s)
	}
	if err != nil {
		return node.BadRequest(err) // so that no breaker opens on the caller's other sessions
	}
	defer h.leave(key)
	if err := req.Send(fmt.Appendf(nil, greeting, key.id, h.Lease.Milliseconds())); err != nil {
		return err
	}
	return s.run(req, h.Server)
}

func (h *handler) enter(key sessionKey, s *session) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	own, share := 0, max(callerSessions, h.Sessions/4)
	for other := range h.sessions {
		if other.caller == key.caller {
			own++
		}
	}
	switch {
	case len(h.sessions) >= h.Sessions:
		return fmt.Errorf("the MCP server has %d sessions, which is its limit; close one, or raise its concurrency", h.Sessions)
	case own >= share:
		return fmt.Errorf("this caller has %d MCP sessions, which is its limit; close one", share)
	}
	h.sessions[key] = s
	return nil
}

func (h *handler) sessionsOf(caller string) map[sessionKey]*session {
	h.mu.Lock()
	defer h.mu.Unlock()
	own := maps.Clone(h.sessions)
	maps.DeleteFunc(own, func(key sessionKey, _ *session) bool { return key.caller != caller })
	return own
}

func (h *handler) leave(key sessionKey) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.sessions, key)
}

var errNoSession = errors.New("the peer no longer has this MCP session")

func (h *handler) pass(ctx context.Context, req *node.Request, verb string) ([]byte, error) {
	h.mu.Lock()
	s := h.sessions[sessionKey{req.Caller, req.Meta[metaSession]}]
	h.mu.Unlock()
	if s == nil {
		return nil, node.BadRequest(errNoSession)
	}
	if s.renew(); verb == verbRenew {
		return nil, nil
	}
	number, err := strconv.ParseUint(req.Meta[metaNumber], 10, 64)
	if err != nil {
		return nil, node.BadRequest(errors.New("the call has no number"))
	}
	return s.take(ctx, number, piece{req.Body, verb == verbClose})
}
