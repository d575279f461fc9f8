package peers

import "github.com/wilco-p2p/wilco/transport"

// Resolver returns a function that reads a peer's name or address as a Directory
// with these names and groups would. It lets a configuration be checked without one.
func Resolver(names map[string]transport.Address, groups map[string][]string) func(peer string) (transport.Address, error) {
	return (&roster{names: names, groups: groups}).address
}
