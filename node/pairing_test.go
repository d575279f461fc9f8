package node_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/ticket"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// party is an inviter, which allows nobody, and its guests.
type party struct {
	*nodetest.Network
	host   *nodetest.Host
	guests []*nodetest.Host
}

func withParty(t *testing.T, guests int, test func(*testing.T, *party)) {
	t.Helper()
	names := []string{"host"}
	for i := range guests {
		names = append(names, fmt.Sprint("guest", i))
	}
	nodetest.Run(t, names, func(t *testing.T, net *nodetest.Network) {
		p := &party{Network: net}
		p.host = net.Start("host", node.Config{}, func(n *node.Node) {
			n.Handle("echo", echo)
			n.Handle("slow", slowEcho(time.Minute))
		})
		for _, name := range names[1:] {
			p.guests = append(p.guests, net.Start(name, node.Config{}, nil))
		}
		test(t, p)
	})
}

func (p *party) invite(t *testing.T, inv node.Invitation) string {
	t.Helper()
	ticket, err := p.host.Node().Invite(inv)
	if err != nil {
		t.Fatal(err)
	}
	return ticket.Text
}

func (p *party) mustJoin(t *testing.T, guest int, text string, opts node.JoinOptions) node.Joined {
	t.Helper()
	joined, err := p.guests[guest].Node().Join(t.Context(), text, opts)
	if err != nil {
		t.Fatal(err)
	}
	return joined
}

func (p *party) wantRefused(t *testing.T, guest int, text, why string) {
	t.Helper()
	_, err := p.guests[guest].Node().Join(t.Context(), text, node.JoinOptions{})
	if e := wantError(t, err, node.ErrDenied, node.RanNo); !strings.Contains(e.Message, why) {
		t.Errorf("refused with %q, want %q", e.Message, why)
	}
}

func TestTicketGrantsWhatItSaysAndThatSurvivesRestarts(t *testing.T) {
	withParty(t, 1, func(t *testing.T, p *party) {
		text := p.invite(t, node.Invitation{Ops: []string{"echo"}, Self: "Research Lab", Name: "planner"})
		p.host.Crash()
		p.host.Restart()
		joined := p.mustJoin(t, 0, text, node.JoinOptions{Self: "ignored"})
		if joined.Name != "research-lab" || joined.As != "planner" || joined.ID != p.host.ID() {
			t.Errorf("joined %+v", joined)
		}
		for _, h := range []*nodetest.Host{p.host, p.guests[0]} {
			h.Crash()
			h.Restart()
		}
		guest := p.guests[0].Node()
		if reply, err := guest.Call(t.Context(), "Research-Lab", "echo", []byte("hi")); err != nil || string(reply) != "hi" {
			t.Errorf("echo = %q, %v", reply, err)
		}
		_, err := guest.Call(t.Context(), "research-lab", "slow", nil)
		wantError(t, err, node.ErrDenied, node.RanNo)
		if inviter, _ := guest.Peer(joined.Name); len(inviter.Grants) > 0 {
			t.Errorf("joining granted the inviter %v", inviter.Grants)
		}
	})
}

func TestOnlyOneOfManyJoinsAtOnce(t *testing.T) {
	withParty(t, 6, func(t *testing.T, p *party) {
		text := p.invite(t, node.Invitation{})
		var winners, winner atomic.Int64
		together(len(p.guests), func(i int) {
			switch _, err := p.guests[i].Node().Join(t.Context(), text, node.JoinOptions{}); {
			case err == nil:
				winners.Add(1)
				winner.Store(int64(i))
			case !errors.Is(err, node.ErrDenied) || !strings.Contains(err.Error(), "already been used"):
				t.Error(err)
			}
		})
		p.host.Crash()
		p.host.Restart()
		granted := slices.DeleteFunc(p.host.Node().Peers(), func(p node.Peer) bool { return len(p.Grants) == 0 })
		if winners.Load() != 1 || len(granted) != 1 || granted[0].ID != p.guests[winner.Load()].ID() {
			t.Fatalf("%d joined, and these have grants: %+v", winners.Load(), granted)
		}
		p.wantRefused(t, int(winner.Load()+1)%len(p.guests), text, "already been used")
	})
}

func TestJoinerMayRetryAfterALostReplyButNotAfterARevocation(t *testing.T) {
	withParty(t, 1, func(t *testing.T, p *party) {
		text, guest := p.invite(t, node.Invitation{}), p.guests[0]
		p.host.Node().Observe(func(e node.Event) {
			if e.Kind == node.EventServed {
				p.Partition("host", "guest0")
			}
		})
		_, err := guest.Node().Join(t.Context(), text, node.JoinOptions{})
		if saved, _ := p.host.Node().Peer(guest.ID()); err == nil || !saved.Saved {
			t.Fatalf("the reply was to be lost after the ticket was spent: %v, %+v", err, saved)
		}
		p.host.Crash()
		p.host.Restart()
		p.Heal("host", "guest0")
		time.Sleep(2 * time.Hour)
		p.mustJoin(t, 0, text, node.JoinOptions{})

		if err := p.host.Node().Revoke(guest.ID()); err != nil {
			t.Fatal(err)
		}
		p.wantRefused(t, 0, text, "already been used")
	})
}

func TestExpiredAlteredAndWithdrawnTicketsAreRefused(t *testing.T) {
	withParty(t, 1, func(t *testing.T, p *party) {
		text := p.invite(t, node.Invitation{Ops: []string{"echo"}, Life: time.Minute})
		altered, _, _ := ticket.Parse(text)
		altered.Ops = []string{node.AllOps}
		forged, _, _ := altered.Encode()
		p.wantRefused(t, 0, forged, "altered")

		time.Sleep(time.Minute + time.Second)
		p.guests[0].JumpClock(-time.Hour) // the inviter's clock decides
		p.wantRefused(t, 0, text, "expired")
		p.guests[0].JumpClock(time.Hour)

		withdrawn := p.invite(t, node.Invitation{})
		if count, err := p.host.Node().WithdrawInvites(); count != 1 || err != nil {
			t.Errorf("withdrew %d, %v", count, err)
		}
		p.wantRefused(t, 0, withdrawn, "withdrawn")

		p.host.Crash()
		p.wantRefused(t, 0, text, "expired")
	})
}

func TestWrongTicketsAreSlowedAndNeverReachTheLedger(t *testing.T) {
	withParty(t, 2, func(t *testing.T, p *party) {
		stranger := p.guests[0].Node()
		_, err := stranger.Call(t.Context(), "host", "wilco.join", make([]byte, 32))
		wantError(t, err, node.ErrDenied, node.RanNo)

		text, begun := p.invite(t, node.Invitation{}), time.Now()
		for i, size := range []int{0, 1, 32, 32, 32, 32, 32, 32, 40, 256, 257, 1 << 20} {
			_, err := stranger.Call(t.Context(), "host", "wilco.join", make([]byte, size), node.Key(fmt.Sprint(i)))
			if !errors.Is(err, node.ErrDenied) {
				t.Errorf("a body of %d bytes: %v", size, err)
			}
		}
		if took := time.Since(begun); took < 4*time.Second {
			t.Errorf("10 guesses took only %v", took)
		}
		if pong, err := stranger.Ping(t.Context(), "host"); err != nil || pong.Trusted || len(pong.Ops) > 0 {
			t.Errorf("a stranger is told %+v, %v", pong, err)
		}
		if stats := p.host.Node().Status().Ledger; stats.Records != 0 {
			t.Errorf("the ledger has %+v", stats)
		}
		p.mustJoin(t, 1, text, node.JoinOptions{})
	})
}

func TestSuggestedNamesTakeNobodysName(t *testing.T) {
	withParty(t, 2, func(t *testing.T, p *party) {
		guest, other := p.guests[0].Node(), p.guests[1]
		if err := guest.AddPeer("bank", other.Addr()); err != nil {
			t.Fatal(err)
		}
		text := p.invite(t, node.Invitation{Self: "BANK"})
		_, err := guest.Join(t.Context(), text, node.JoinOptions{Name: "bank"})
		wantError(t, err, node.ErrBadRequest, node.RanNo)

		joined := p.mustJoin(t, 0, text, node.JoinOptions{Self: "guest1"})
		bank, _ := guest.Peer("bank")
		if !strings.HasPrefix(joined.Name, "bank-") || !strings.HasPrefix(joined.As, "guest1-") || bank.ID != other.ID() {
			t.Errorf("joined %+v, and the bank is %s", joined, bank.ID)
		}
		wantError(t, guest.AddPeer(other.ID(), p.host.Addr()), node.ErrBadRequest, node.RanNo)
	})
}

func TestRemovingAPeerCancelsItsCalls(t *testing.T) {
	withParty(t, 1, func(t *testing.T, p *party) {
		joined := p.mustJoin(t, 0, p.invite(t, node.Invitation{}), node.JoinOptions{})
		meanwhile(t, time.Second, func() {
			if err := p.host.Node().RemovePeer(joined.As); err != nil {
				t.Error(err)
			}
		})
		_, err := p.guests[0].Node().Call(t.Context(), joined.Name, "slow", nil)
		wantError(t, err, node.ErrCancelled, node.RanYes)
	})
}

func TestPeerIsAliveThenSuspectThenDown(t *testing.T) {
	withParty(t, 1, func(t *testing.T, p *party) {
		check := func(want node.PeerState) {
			t.Helper()
			list := p.guests[0].Node().CheckPeers(t.Context())
			got := list[slices.IndexFunc(list, func(p node.Peer) bool { return p.Name == "host" })]
			if got.State != want || (got.RTT > 0) != (want == node.PeerAlive) {
				t.Errorf("got %+v, want %s", got, want)
			}
		}
		check(node.PeerAlive)
		p.Partition("host", "guest0")
		check(node.PeerSuspect)
		time.Sleep(time.Minute)
		check(node.PeerDown)
	})
}

func TestDirectoryHoldsNothingThatJoins(t *testing.T) {
	dir := t.TempDir()
	n, err := node.New(node.Config{Dir: dir, Listen: []string{"127.0.0.1:0"}})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	if err := n.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	made, err := n.Invite(node.Invitation{Ops: []string{node.AllOps}})
	if err != nil {
		t.Fatal(err)
	}
	parsed, proof, _ := ticket.Parse(made.Text)
	stored, err := os.ReadFile(filepath.Join(dir, "peers.json"))
	if err != nil || !bytes.Contains(stored, fmt.Appendf(nil, "%x", sha256.Sum256(proof[:]))) {
		t.Fatalf("the hash is not in %s: %v", stored, err)
	}
	for _, secret := range []string{made.Text[:60], fmt.Sprintf("%x", parsed.Secret), fmt.Sprintf("%x", proof)} {
		if bytes.Contains(stored, []byte(secret)) {
			t.Errorf("%s is stored", secret)
		}
	}

	beside, err := node.New(node.Config{Dir: dir, CallOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer beside.Close()
	if err := beside.Grant(n.ID()); !errors.Is(err, node.ErrDirHeld) {
		t.Errorf("a change behind the serving node's back: %v", err)
	}
}

func TestAKnockWithNoGoodTicketIsAStray(t *testing.T) {
	withParty(t, 1, func(t *testing.T, p *party) {
		p.invite(t, node.Invitation{})
		served := eventsOf(p.host.Node(), node.EventServed)
		for _, size := range []int{sha256.Size, 1000} { // one is read, and one is not
			_, err := p.guests[0].Node().Call(t.Context(), "host", "wilco.join", make([]byte, size))
			wantError(t, err, node.ErrDenied, node.RanNo)
		}
		if events := served(); len(events) != 2 || !events[0].Stray || !events[1].Stray {
			t.Errorf("%+v", events)
		}
	})
}
