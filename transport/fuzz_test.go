package transport

import (
	"slices"
	"testing"
)

// What a node may announce, a peer reads back as the same place.
func FuzzAnnounce(f *testing.F) {
	for _, text := range []string{"a.test:4710", "[::1]:1", "192.0.2.1", ":0", "/ip4/192.0.2.1/udp/1/quic-v1", "/dns6/a.test/tcp/1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		endpoints, err := parseAnnounced(text)
		if err != nil {
			return
		}
		for _, e := range endpoints {
			a, err := ParseAddress(withID("ID@") + e.place())
			if err != nil || !slices.ContainsFunc(endpointsOf(a.Addrs), func(read endpoint) bool { return read.place() == e.place() }) {
				t.Errorf("%q is announced as %q, and read as %v, %v", text, e.place(), a, err)
			}
		}
	})
}
