package monitor

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/fxamacker/cbor/v2"

	"github.com/wilco-p2p/wilco/node"
)

// Whatever a peer reports can be drawn, on a terminal and as JSON.
func FuzzReport(f *testing.F) {
	seed, err := cbor.Marshal(report{
		Version: inspectVersion,
		Spans: []span{
			{Kind: node.EventCalled, ID: 1, Parent: 2, Peer: "b", Op: "\x1b[2J", Attempts: 1, Took: time.Second, Code: node.ErrDeadline},
			{Kind: node.EventServed, ID: 2, Parent: 1, Peer: "b", Start: 1 << 62, Took: -1, Queued: time.Hour, Message: "\u202e"},
		},
		Calls: []Traffic{{Peer: "c", Op: "op", Minute: Minute{Requests: 1, Rate: 0.5, Began: 1}}},
		Peers: []neighbour{{ID: "b", Name: "\a"}},
	})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		r := new(report)
		if decode(data, r, &r.Version) != nil {
			return
		}
		s := &survey{visits: []*visit{{peer: "b", report: r}}}
		var sides []*side
		for _, span := range r.Spans {
			sides = append(sides, &side{span, "b"})
		}
		trace := Trace{Names: s.names()}
		if trace.lay(join(sides)); len(trace.Hops) > len(r.Spans) {
			t.Errorf("%d spans made %d hops", len(r.Spans), len(trace.Hops))
		}
		if text := trace.String(); strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("the waterfall is %q", text)
		}
		if _, err := json.Marshal([]any{trace, s.edges(), s.recent(), r.Pools}); err != nil {
			t.Error(err)
		}
	})
}
