package main

import (
	"cmp"
	"log/slog"
	"strings"

	"github.com/spf13/pflag"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/config"
)

// monitorSettings say who may watch a serving node, and what it logs.
type monitorSettings struct {
	Inspect             []string
	Metrics             string
	LogLevel, LogFormat string
}

func (m *monitorSettings) addFlags(flags *pflag.FlagSet) {
	flags.Var(words(&m.Inspect), "inspect", "let `PEER` see this node's traffic and traces, and what it may see of others")
	flags.StringVar(&m.Metrics, "metrics", "", "serve Prometheus metrics at `HOST:PORT`, with no token")
	flags.StringVar(&m.LogLevel, "log-level", "", "log from this `LEVEL` up: debug (every call), info (the default), warn or error")
	flags.StringVar(&m.LogFormat, "log-format", "", "log in this `FORMAT`: text (the default) or json")
}

func (m *monitorSettings) adopt(file config.Monitor) {
	m.Metrics, m.LogLevel, m.LogFormat = cmp.Or(m.Metrics, file.Metrics), cmp.Or(m.LogLevel, file.LogLevel), cmp.Or(m.LogFormat, file.LogFormat)
}

// configureMonitor gives the node its logger, and the monitor its port.
func (s *server) configureMonitor() error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(cmp.Or(strings.TrimSpace(s.Monitor.LogLevel), "info"))); err != nil {
		return usagef("the log level is debug, info, warn or error, not %q", s.Monitor.LogLevel)
	}
	switch strings.ToLower(strings.TrimSpace(s.Monitor.LogFormat)) {
	case "", "text":
	case "json":
		s.logJSON = true
	default:
		return usagef("the log format is text or json, not %q", s.Monitor.LogFormat)
	}
	s.cfg.Logger, s.metricsAt = s.logger(s.stderr, level), strings.TrimSpace(s.Monitor.Metrics)
	return nil
}

func (s *server) grantInspect() error {
	for _, peer := range s.Monitor.Inspect {
		if err := s.node.Allow(peer, node.OpInspect); err != nil {
			return usagef("--inspect: %v", err)
		}
	}
	return nil
}
