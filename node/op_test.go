package node_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

func TestHandleRefusesReservedNames(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		b := p.b.Node()
		for _, name := range []string{"wilco.join", "wilco.mine"} {
			func() {
				defer func() {
					if said := fmt.Sprint(recover()); !strings.Contains(said, name) || !strings.Contains(said, "reserved") {
						t.Errorf("Handle(%q) panicked with %s", name, said)
					}
				}()
				b.Handle(name, echo)
			}()
		}
		ticket := must(b.Invite(node.Invitation{}))
		must(p.Start("c", node.Config{}, nil).Node().Join(t.Context(), ticket.Text, node.JoinOptions{}))

		for _, name := range []string{node.OpEcho, node.OpInspect} {
			b.Handle(name, echo)
			check(b.Allow("a", name))
			if reply, err := p.a.Node().Call(t.Context(), "b", name, []byte("x")); string(reply) != "x" {
				t.Errorf("%s replied %q, %v", name, reply, err)
			}
		}
	})
}
