package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/wilco-p2p/wilco/node"
)

// fullConfig gives every setting that has a flag something other than its default.
const fullConfig = `
listen = ["127.0.0.1:1"]
announce = ["127.0.0.1:2"]
connect = ["p"]
via = ["p"]
allow = ["p"]
lan = true
stay_relayed = true
ledger = "memory"
drain_timeout = "1m"
peers.p = "12D3KooWA4Xop1JaT3MHxwYMkCepYsv4iPVopMXwCz5iHYdBfeSB@127.0.0.1:3"
grants.p = ["run", "web", "tools"]
monitor = { inspect = ["p"], metrics = "127.0.0.1:4", log_level = "debug", log_format = "json" }

[operations]
run = { exec = "true", idempotent = true, timeout = "1m", concurrency = 3 }
web = { http = "http://127.0.0.1:5" }
tools = { mcp = "true", client_roots = true }
`

func appWithFullConfig(t *testing.T) *app {
	t.Helper()
	a := &app{home: t.TempDir(), stdout: io.Discard, stderr: io.Discard}
	if err := os.WriteFile(filepath.Join(a.home, "wilco.toml"), []byte(fullConfig), 0o600); err != nil {
		t.Fatal(err)
	}
	return a
}

// configured is wilco serve just before it opens its node.
func configured(t *testing.T, args ...string) *server {
	t.Helper()
	s := &server{app: appWithFullConfig(t), flags: pflag.NewFlagSet("", pflag.ContinueOnError)}
	s.addFlags(s.flags)
	if err := s.flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	if err := fillFromEnv(s.flags); err != nil {
		t.Fatal(err)
	}
	if err := s.configure(); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestFalseOrEmptyOverridesTheFileExceptInABlankVariable(t *testing.T) {
	// Each function reports whether the file's setting is in force.
	fromFile := map[string]func(*server) bool{
		"listen":        func(s *server) bool { return len(s.cfg.Listen) > 0 },
		"announce":      func(s *server) bool { return len(s.cfg.Announce) > 0 },
		"connect":       func(s *server) bool { return len(s.cfg.Connect) > 0 },
		"via":           func(s *server) bool { return len(s.cfg.Via) > 0 },
		"allow":         func(s *server) bool { return len(s.cfg.Allow) > 0 },
		"lan":           func(s *server) bool { return s.cfg.LAN },
		"stay-relayed":  func(s *server) bool { return s.cfg.StayRelayed },
		"ledger":        func(s *server) bool { return s.ledgerAt != "" },
		"drain-timeout": func(s *server) bool { return s.cfg.DrainTimeout != 0 },
		"inspect":       func(s *server) bool { return strings.Contains(fmt.Sprint(s.cfg.Grants), node.OpInspect) },
		"metrics":       func(s *server) bool { return s.metricsAt != "" },
		"log-level":     func(s *server) bool { return s.cfg.Logger.Enabled(t.Context(), slog.LevelDebug) },
		"log-format":    func(s *server) bool { return s.logJSON },
		"exec":          func(s *server) bool { return s.ops["run"] != nil },
		"http":          func(s *server) bool { return s.ops["web"] != nil },
		"mcp":           func(s *server) bool { return s.ops["tools"] != nil },
		"idempotent":    func(s *server) bool { return s.ops["run"].idempotent },
		"timeout":       func(s *server) bool { return s.ops["run"].timeout != 0 },
		"concurrency":   func(s *server) bool { return s.cfg.Pools["run"].Concurrency == 3 },
		"client-roots":  func(s *server) bool { return s.ops["tools"].clientRoots },
	}
	plain := configured(t)
	plain.flags.VisitAll(func(f *pflag.Flag) {
		values := []string{""}
		if f.Value.Type() == "bool" {
			values = append(values, "false", "0")
		}
		inForce := fromFile[f.Name]
		switch {
		case f.Name == "invite" || f.Name == "api": // The file has no such keys.
			inForce = func(*server) bool { return false }
		case inForce == nil || !inForce(plain):
			t.Fatalf("the test's file sets nothing for --%s", f.Name)
		}
		for _, value := range values {
			t.Run(f.Name+"="+value, func(t *testing.T) {
				if inForce(configured(t, "--"+f.Name+"="+value)) {
					t.Error("the flag did not override the file")
				}
				t.Setenv(envName(f.Name), value)
				want := value == "" && inForce(plain)
				if got := inForce(configured(t)); got != want {
					t.Errorf("with the variable, the file's setting is in force: %v, want %v", got, want)
				}
			})
		}
	})
}

func TestAFlagOverridesItsVariable(t *testing.T) {
	t.Setenv("WILCO_LAN", "true")
	t.Setenv("WILCO_VIA", "p")
	t.Setenv("WILCO_KEY_FILE", "key")
	t.Setenv("WILCO_CONFIG", "other.toml")
	args := []string{"--lan=false", "--via="}
	if cfg := configured(t, args...).cfg; cfg.LAN || len(cfg.Via) > 0 {
		t.Errorf("wilco serve has LAN %v and Via %v", cfg.LAN, cfg.Via)
	}

	a := appWithFullConfig(t)
	ping, _, _ := a.rootCommand().Find([]string{"ping"})
	if err := ping.ParseFlags(append(args, "--key-file=", "--config=", "--home", a.home)); err != nil {
		t.Fatal(err)
	}
	if err := a.resolvePaths(); err != nil {
		t.Fatal(err)
	}
	cfg, err := a.nodeConfig(slog.LevelError)
	if err != nil || !cfg.LAN {
		t.Fatalf("the directory's own file was not read: %v", err)
	}
	if err := a.applyDiscovery(&cfg); err != nil || cfg.LAN || len(cfg.Via) > 0 || cfg.KeyFile != "" {
		t.Errorf("wilco ping has %+v, %v", cfg, err)
	}
	if line := a.discoveryLine("doctor"); !strings.HasSuffix(line, "--key-file '' --config '' --via= --lan=false") {
		t.Errorf("advice would lose the flags: %s", line)
	}
}

func TestAnAdditiveFlagKeepsTheFilesEntries(t *testing.T) {
	s := configured(t, "--allow", "q", "--exec", "more=true", "--idempotent", "more")
	if len(s.cfg.Allow) != 1 || len(s.allow) != 1 || len(s.ops) != 4 || !s.ops["run"].idempotent {
		t.Errorf("got %v and %v allowed, and the operations %v", s.cfg.Allow, s.allow, s.ops)
	}
}
