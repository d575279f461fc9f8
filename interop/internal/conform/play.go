package conform

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/wilco-p2p/wilco/interop/internal/inbox"
	"github.com/wilco-p2p/wilco/interop/internal/plain"
	"github.com/wilco-p2p/wilco/interop/internal/testee"
	"github.com/wilco-p2p/wilco/protocol"
)

// A play is one run of a case. It has a socket and identities of its own, so
// that cases which share a testee do not meet in its ledger.
type play struct {
	*Case
	patience   time.Duration
	settle     time.Duration
	tamper     tamperFunc
	testee     *testee.Process
	identities map[string]plain.Identity
	allowed    []string // the peer IDs that the testee is to allow
	socket     *net.UDPConn
	transport  *quic.Transport
	underWay   func() // lets the next case start

	ctx       context.Context // ends with the case, or with a breach on any link
	fail      context.CancelCauseFunc
	tasks     sync.WaitGroup
	log       log
	callers   inbox.Inbox[*link] // the testee's connections that no step has taken
	linkCount atomic.Int32
	drip      atomic.Bool
	lag       atomic.Int64 // a time.Duration

	// Only the case's own goroutine uses these.
	vars      vars
	links     map[string]*link
	calls     []string
	acted     time.Time // when it last began to send something
	anyStarts bool
}

func (r *Runner) newPlay(c *Case) (*play, error) {
	socket, err := plain.Listen()
	if err != nil {
		return nil, err
	}
	p := &play{
		Case: c, patience: r.Patience, settle: r.settle, tamper: r.tamper, socket: socket, transport: &quic.Transport{Conn: socket},
		identities: map[string]plain.Identity{}, vars: vars{}, links: map[string]*link{},
	}
	if slices.ContainsFunc(c.steps, func(s step) bool { return s.verb == "lag" }) {
		p.transport.Conn = laggingConn{socket, &p.lag}
	}
	for _, name := range []string{"caller", "friend", "stranger", "receiver"} {
		p.identities[name] = plain.NewIdentity()
		p.vars[name] = p.identities[name].PeerID()
	}
	if c.Full {
		p.allowed = []string{p.vars["caller"]}
	}
	if slices.ContainsFunc(c.steps, func(s step) bool { return strings.Contains(s.text, "as=friend") }) {
		p.allowed = append(p.allowed, p.vars["friend"])
	}
	parent := protocol.NewID()
	p.vars["parent"] = parent.String()
	p.vars["step"] = protocol.StepID(p.vars["caller"], parent, "step").String()
	return p, nil
}

// close frees the socket. Until then no other case can get its port, and with
// it the testee's last dials.
func (p *play) close() error { return errors.Join(p.transport.Close(), p.socket.Close()) }

// granted reports whether peer is one of this play's.
func (p *play) granted(peer string) bool {
	return slices.Contains(p.allowed, peer) || peer == p.vars["stranger"]
}

func (p *play) patiently() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(p.ctx, p.patience, errLate)
}

func (p *play) run(ctx context.Context) (err error) {
	p.ctx, p.fail = context.WithCancelCause(ctx)
	p.log.start = time.Now()
	defer p.tasks.Wait()
	defer p.fail(nil)
	defer func() {
		for _, id := range p.calls {
			err = errors.Join(err, p.testee.Send(testee.Command{Do: "cancel", ID: id, Reason: "the case is over"}))
		}
	}()
	for _, s := range p.steps {
		err := p.do(s)
		if breach := context.Cause(p.ctx); breach != nil {
			err = breach
		}
		if err != nil {
			return fmt.Errorf("%s: %.100s: %w", s.where, s.text, err)
		}
	}
	if p.Full && !p.anyStarts && p.expectEvent("never", "start", args{}.or("id=*")) != nil {
		return errors.New("a handler started that should not have")
	}
	return context.Cause(p.ctx)
}

func (p *play) do(s step) error {
	switch s.subject {
	case "app":
		return p.doApp(s)
	case "runner":
		return p.doRunner(s)
	}
	switch s.verb {
	case "dial":
		return p.dial(s.subject, s.args)
	case "handshake":
		_, err := p.handshake(s.subject, &s.args)
		return err
	case "refused":
		return p.refused(s.subject, s.args)
	case "accept":
		return p.accept(s.subject, s.args)
	case "pickup":
		ctx, cancel := p.patiently()
		defer cancel()
		_, err := p.pickUp(ctx, s.subject)
		return err
	case "unheard":
		return p.unheard(s.subject)
	}
	if l := p.links[s.subject]; l != nil {
		return l.do(s)
	}
	return errors.New("there is no such link")
}

var errVerb = errors.New("there is no such verb")

func (p *play) doRunner(s step) error {
	switch s.verb {
	case "listen":
		p.underWay() // With a quirk, no HELLO may ever come.
		return p.listen(s.args)
	case "drip":
		p.drip.Store(true)
		return nil
	case "lag":
		d, err := time.ParseDuration(s.name)
		p.lag.Store(int64(d))
		return err
	case "sleep":
		d, err := time.ParseDuration(s.name)
		time.Sleep(d)
		return err
	}
	return errVerb
}

func (p *play) doApp(s step) error {
	switch s.verb {
	case "send":
		return p.command(s.name, s.args)
	case "expect", "await", "never":
		return p.expectEvent(s.verb, s.name, s.args)
	case "ignore":
		p.anyStarts = true
		return nil
	}
	return errVerb
}

func (p *play) command(name string, list args) error {
	switch name {
	case "call":
		if err := p.listen(nil); err != nil {
			return err
		}
		list = list.or("id=$call to=$here op=work timeout_ms=60000")
	case "cancel":
		list = list.or("id=$call")
	}
	command := &testee.Command{Do: name}
	if err := p.vars.fill(command, list.or("id=$x")); err != nil {
		return err
	}
	if name == "call" {
		p.calls = append(p.calls, command.ID)
	}
	p.log.printf("testee →%s", describe(command))
	p.acted = time.Now()
	if !p.tamper(command, false) {
		return nil
	}
	return p.testee.Send(command)
}

func (l *link) do(s step) error {
	switch s.verb {
	case "open":
		return l.openControl(strings.Fields(s.name)...)
	case "propose":
		return l.propose(s.name)
	case "hello":
		return l.hello(s.args)
	case "send":
		return l.send(s.name, s.args)
	case "bulk":
		return l.bulk(s.name, s.args)
	case "expect", "await", "never":
		return l.expect(s.verb, s.name, s.args)
	case "sync":
		return l.sync()
	case "closed":
		ctx, cancel := l.play.patiently()
		defer cancel()
		return l.await(ctx, l.conn.Context().Done())
	case "end":
		l.writing.Lock()
		defer l.writing.Unlock()
		return lost(l.control.Close())
	case "reset":
		l.held.CancelWrite(0)
	case "stall":
		l.stall()
	case "resume":
		l.resume()
	case "mute":
		l.muted.Store(true)
	case "close":
		l.close()
	default:
		return errVerb
	}
	return nil
}
