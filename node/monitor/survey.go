package monitor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	// maxVisits bounds the nodes that one survey asks, and askAtOnce its fan-out.
	maxVisits = 64
	askAtOnce = maxInspections / 2
	// maxRoutes bounds the ways that are tried to one node.
	maxRoutes = 4
	// surveyPatience bounds a whole survey.
	surveyPatience = 15 * time.Second
)

// survey asks the nodes of a chain the same thing, outward from this one, until
// each has answered once. It reaches a node the way the calls did, through the one
// that told of it, or else directly.
type survey struct {
	*Monitor
	id     node.ID
	status node.Status
	visits []*visit // this node's is first
	byPeer map[string]*visit
	// cut means that there were more nodes than a survey asks.
	cut bool
}

// visit is the asking of one node.
type visit struct {
	peer string
	// routes are tried in turn. Each is the peer to call, and the IDs of those to go via.
	routes [][]string
	tried  int
	route  []string // the one that worked
	report *report
	// refusal is why there is no report.
	refusal node.Code
}

// survey starts from this node and from seeds, which are peers as calls name them.
func (m *Monitor) survey(ctx context.Context, id node.ID, seeds []string) (*survey, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	self := &visit{peer: m.node.ID(), report: m.report(id)}
	s := &survey{Monitor: m, id: id, status: m.node.Status(), visits: []*visit{self}, byPeer: map[string]*visit{self.peer: self}}
	for _, seed := range seeds {
		peer, err := s.identify(seed)
		if err != nil {
			return nil, &node.Error{Code: node.ErrBadRequest, Ran: node.RanNo, Message: err.Error()}
		}
		s.plan(peer, []string{seed})
	}
	s.follow(self)
	for {
		wave := slices.DeleteFunc(slices.Clone(s.visits), func(v *visit) bool { return v.report != nil || v.tried == len(v.routes) })
		if len(wave) == 0 {
			return s, nil
		}
		s.ask(ctx, wave)
		for _, v := range wave {
			s.follow(v)
		}
	}
}

func (s *survey) identify(peer string) (string, error) {
	for id, name := range s.status.Names {
		if name == strings.TrimSpace(peer) {
			return id, nil
		}
	}
	addr, err := transport.ParseAddress(peer)
	return addr.Peer.String(), err
}

func (s *survey) plan(peer string, routes ...[]string) {
	v := s.byPeer[peer]
	if v == nil {
		if len(s.visits) == maxVisits {
			s.cut = true
			return
		}
		v = &visit{peer: peer}
		s.byPeer[peer], s.visits = v, append(s.visits, v)
	}
	for _, route := range routes {
		if len(v.routes) < maxRoutes && !slices.ContainsFunc(v.routes, func(known []string) bool { return slices.Equal(known, route) }) {
			v.routes = append(v.routes, route)
		}
	}
}

// follow plans visits to the peers that from told of.
func (s *survey) follow(from *visit) {
	// A node that knows nothing of a trace tells of all its peers, which helps only to find it.
	if from.report == nil || !s.id.IsZero() && len(from.report.Spans) == 0 && !s.trace().IsZero() {
		return
	}
	// A node with nothing to go on tries every peer that it has a name for.
	onlooker := len(from.report.Spans)+len(from.report.Calls) == 0
	for _, p := range from.report.Peers {
		switch {
		case from == s.visits[0]:
			if p.Serves || onlooker && p.Name != "" {
				s.plan(p.ID, []string{p.target()})
			}
		case p.Serves && len(from.route) <= maxVia:
			s.plan(p.ID, append([][]string{append(slices.Clip(from.route), p.ID)}, s.direct(from, p)...)...)
		}
	}
}

// direct is the way to p with no node between, if there is one. An address is
// taken only from a peer that this node calls itself.
func (s *survey) direct(teller *visit, p neighbour) [][]string {
	if name := s.status.Names[p.ID]; name != "" {
		return [][]string{{name}}
	}
	if addr, err := transport.ParseAddress(p.Address); err == nil && addr.Peer.String() == p.ID && len(teller.route) == 1 {
		return [][]string{{p.Address}}
	}
	if slices.ContainsFunc(s.status.Links, func(l node.LinkStatus) bool { return l.Peer == p.ID && l.Serves }) {
		return [][]string{{p.ID}}
	}
	return nil
}

func (s *survey) ask(ctx context.Context, wave []*visit) {
	var asking sync.WaitGroup
	turns := make(chan struct{}, askAtOnce)
	for _, v := range wave {
		turns <- struct{}{}
		asking.Go(func() {
			defer func() { <-turns }()
			s.visit(ctx, v)
		})
	}
	asking.Wait()
}

func (s *survey) visit(ctx context.Context, v *visit) {
	routes := v.routes[v.tried:]
	v.tried = len(v.routes)
	for _, route := range routes {
		reply, err := s.send(ctx, route[0], s.id, route[1:])
		r := new(report)
		if err == nil {
			err = decode(reply, r, &r.Version)
		}
		if err == nil {
			r.Spans = head(r.Spans, maxSpans)
			v.route, v.report, v.refusal = route, r, ""
			return
		}
		refusal := refusalOf(err)
		if v.refusal != node.ErrDenied { // the more telling answer
			v.refusal = refusal
		}
		if refusal == node.ErrUnreachable && len(route) > 1 {
			return // the node that calls it cannot reach it, so one more wait is unlikely to pay
		}
	}
}

// refusalOf is why a node gave no report, however many nodes passed that on.
func refusalOf(err error) node.Code {
	e, ok := errors.AsType[*node.Error](err)
	if !ok {
		return node.ErrInvalidReply
	}
	code := e.Code
	if e.Origin != nil {
		code = e.Origin.Code
	}
	if code == node.ErrDeadline {
		return node.ErrUnreachable
	}
	return code
}

func (s *survey) answered() []*visit {
	return slices.DeleteFunc(slices.Clone(s.visits), func(v *visit) bool { return v.report == nil })
}

// trace is the ID of the trace that was found first, if any was.
func (s *survey) trace() node.ID {
	for _, v := range s.visits {
		if v.report != nil && len(v.report.Spans) > 0 {
			return v.report.Spans[0].Trace
		}
	}
	return node.ID{}
}

// names prefers those of the nodes nearest to this one.
func (s *survey) names() Names {
	names := Names{}
	for _, v := range s.answered() {
		for _, p := range v.report.Peers {
			if p.Name != "" && names[p.ID] == "" {
				names[p.ID] = p.Name
			}
		}
	}
	self := s.visits[0].peer
	names[self] = cmp.Or(names[self], "this node")
	return names
}
