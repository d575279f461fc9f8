package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node/config"
)

func TestNetworkKeysReachTheNode(t *testing.T) {
	path := filepath.Join(t.TempDir(), config.Name)
	text := "announce = [' agent.example:443']\nconnect = ['hub']\nvia = ['hub ']\nstay_relayed = true\nrelay = true\nlan = true\n" +
		"dead_after = '5s'\ndial_timeout = 10\n" +
		"[peers]\nhub = '" + id + "@127.0.0.1'"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := config.Load(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	cfg := f.Node
	if !slices.Equal(slices.Concat(cfg.Announce, cfg.Connect, cfg.Via), []string{"agent.example:443", "hub", "hub"}) || !cfg.StayRelayed || !cfg.Relay || !cfg.LAN ||
		cfg.DeadAfter != 5*time.Second || cfg.DialTimeout != 10*time.Second {
		t.Errorf("got %+v", cfg)
	}
}
