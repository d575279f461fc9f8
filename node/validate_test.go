package node_test

import (
	"crypto/ed25519"
	"errors"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

// The settings that wilco.toml has too are tested against it, in package config.
func TestAMistakeThatOnlyGoCanMakeNamesItsField(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	for _, c := range []struct {
		field string
		cfg   node.Config
	}{
		{"Identity", node.Config{Identity: key, KeyFile: "key", CallOnly: true}},
		{"Identity", node.Config{Identity: key.Seed(), CallOnly: true}},
		{"Ledger", node.Config{Identity: key}},
		{"Ledger", node.Config{KeyFile: "key"}},
		{"CallOnly", node.Config{CallOnly: true, Relay: true}},
		{"HandlerInterceptors", node.Config{HandlerInterceptors: []node.HandlerInterceptor{nil}}},
		{"Routes", node.Config{Routes: []node.Route{{Options: []node.CallOption{nil}}}}},
	} {
		_, err := node.New(c.cfg)
		if e, ok := errors.AsType[*node.ConfigError](err); !ok || e.Path[0] != c.field {
			t.Errorf("got %v, want a mistake in %s", err, c.field)
		}
	}
}
