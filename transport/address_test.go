package transport

import (
	"reflect"
	"strings"
	"testing"
)

const someID = "12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA"

func withID(s string) string { return strings.ReplaceAll(s, "ID", someID) }

var goodAddresses = map[string]string{
	" ID\r\n":                               "ID",
	"/p2p/ID":                               "ID",
	"ID@10.0.0.1":                           "ID@10.0.0.1:4710",
	"ID @ Example.ORG:80 ":                  "ID@example.org:80",
	"ID@::1":                                "ID@[::1]:4710",
	"ID@[FD00::1]":                          "ID@[fd00::1]:4710",
	"ID@[::ffff:10.0.0.1]:9":                "ID@10.0.0.1:9",
	"/ip4/10.0.0.1/tcp/1/p2p/ID":            "/ip4/10.0.0.1/tcp/1/p2p/ID",
	"/dns6/a.test/udp/1/quic-v1/p2p/ID":     "/dns6/a.test/udp/1/quic-v1/p2p/ID",
	"ID@a.test, /ip4/10.0.0.1/tcp/1/p2p/ID": "ID@a.test:4710,/ip4/10.0.0.1/tcp/1/p2p/ID",
}

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range goodAddresses {
		if got, err := ParseAddress(withID(typed)); err != nil || got.String() != withID(want) {
			t.Errorf("%q: got %v and %v, want %s", typed, got, err, want)
		}
	}
}

func TestBadAddressSaysWhatIsWrong(t *testing.T) {
	for typed, want := range map[string]string{
		"":                              "not a peer ID",
		"10.0.0.1:4710":                 "ID@host:port",
		"ID@":                           "needs a host",
		"ID@a.test:0":                   "port from 1",
		"ID@a.test:http":                `port "http"`,
		"ID@10.0.0.256":                 `host "10.0.0.256"`,
		"ID@a/tcp/1":                    `host "a/tcp/1"`,
		"ID@[fe80::1%eth0]:1":           "zone",
		"/ip4/10.0.0.1/tcp/1":           "/p2p/ID",
		"/ip4/10.0.0.1/tcp/1/ws/p2p/ID": "quic-v1",
		"/nonsense":                     "not a multiaddr",

		"ID," + must(NewIdentity()).String(): "more than one peer",
	} {
		_, err := ParseAddress(withID(typed))
		wantError(t, err, nil, want)
	}
}

func FuzzParseAddress(f *testing.F) {
	for typed := range goodAddresses {
		f.Add(withID(typed))
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := ParseAddress(text)
		if err != nil {
			return
		}
		again, err := ParseAddress(a.String())
		if err != nil || !reflect.DeepEqual(a, again) || len(endpointsOf(a.Addrs)) != len(a.Addrs) {
			t.Errorf("%q became %v, and then %v and %v", text, a, again, err)
		}
	})
}
