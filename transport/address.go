package transport

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
)

// Address is a peer, and where to look for it besides the address book.
type Address struct {
	Peer  PeerID
	Addrs []ma.Multiaddr
}

// ParseAddress reads ID, ID@host, ID@host:port or a multiaddr that ends in
// /p2p/ID. A host is a DNS name or an IP address, and means QUIC with TCP as the
// fallback. ID@RELAY@host:port is a peer behind the relay with that ID and
// address. Several addresses of one peer may be joined with commas.
func ParseAddress(s string) (Address, error) {
	var all Address
	for part := range strings.SplitSeq(s, ",") {
		one, err := parseOneAddress(strings.TrimSpace(part))
		if err == nil && all.Peer != "" && one.Peer != all.Peer {
			err = errors.New("it names more than one peer")
		}
		if err != nil {
			return Address{}, fmt.Errorf("bad address %q: %w", s, err)
		}
		all = Address{one.Peer, append(all.Addrs, one.Addrs...)}
	}
	return all, nil
}

func parseOneAddress(s string) (Address, error) {
	if strings.HasPrefix(s, "/") {
		return parsePeerMultiaddr(s)
	}
	name, where, located := strings.Cut(s, "@")
	id, err := ParsePeerID(name)
	if err != nil {
		return Address{}, fmt.Errorf("%w; write ID or ID@host:port", err)
	}
	if !located {
		return Address{Peer: id}, nil
	}
	var relay PeerID
	if name, rest, relayed := strings.Cut(where, "@"); relayed {
		if relay, err = ParsePeerID(name); err != nil {
			return Address{}, fmt.Errorf("the relay: %w; write ID@RELAY@host:port", err)
		}
		where = rest
	}
	e, err := parseHostPort(where)
	if err != nil {
		return Address{}, err
	}
	return addressOf(id, e.through(relay), e.through(relay).twin())
}

func parsePeerMultiaddr(s string) (Address, error) {
	full, err := ma.NewMultiaddr(s)
	if err != nil {
		return Address{}, errors.New("it is not a multiaddr such as /ip4/192.0.2.1/udp/4710/quic-v1/p2p/ID")
	}
	where, id := peer.SplitAddr(full)
	if id == "" {
		return Address{}, errors.New("it does not end in /p2p/ID")
	}
	if len(where) == 0 {
		return Address{Peer: id}, nil
	}
	e, err := endpointOf(where)
	if err != nil {
		return Address{}, err
	}
	return addressOf(id, e)
}

func addressOf(id PeerID, endpoints ...endpoint) (Address, error) {
	a := Address{Peer: id}
	for _, e := range endpoints {
		if e.host == "" || e.port == 0 {
			return Address{}, errors.New("it needs a host, and a port from 1 to 65535")
		}
		if e.relay == id {
			return Address{}, errors.New("a peer cannot be its own relay")
		}
		m, err := ma.NewMultiaddr(e.multiaddr())
		if err != nil {
			return Address{}, err
		}
		a.Addrs = append(a.Addrs, m)
	}
	return a, nil
}

// String is the shortest text that ParseAddress reads back as a.
func (a Address) String() string {
	if len(a.Addrs) == 0 {
		return a.Peer.String()
	}
	var parts []string
	for rest := a.Addrs; len(rest) > 0; {
		if pair := endpointsOf(rest[:min(2, len(rest))]); isHostPort(pair) {
			parts, rest = append(parts, a.Peer.String()+"@"+pair[0].place()), rest[2:]
		} else {
			parts, rest = append(parts, rest[0].String()+"/p2p/"+a.Peer.String()), rest[1:]
		}
	}
	return strings.Join(parts, ",")
}

// isHostPort reports whether pair is just what host:port stands for.
func isHostPort(pair []endpoint) bool {
	return len(pair) == 2 && !pair[0].tcp && pair[0].family == 0 && pair[1] == pair[0].twin()
}

// names reports whether e is one of a's own addresses.
func (a Address) names(e endpoint) bool { return slices.Contains(endpointsOf(a.Addrs), e) }
