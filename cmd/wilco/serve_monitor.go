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
	inspect                      []string
	metrics, logLevel, logFormat override[string]
}

func (m *monitorSettings) addFlags(flags *pflag.FlagSet) {
	flags.Var(textFlag(&m.metrics), "metrics", "serve Prometheus metrics at `HOST:PORT`, with no token")
	flags.Var(textFlag(&m.logLevel), "log-level", "log from this `LEVEL` up: debug (every call), info (the default), warn or error")
	flags.Var(textFlag(&m.logFormat), "log-format", "log in this `FORMAT`: text (the default) or json")
}

// configureMonitor gives the node its logger, and the monitor its port.
func (s *server) configureMonitor(file config.Monitor) error {
	m := &s.monitoring
	levelName, format := m.logLevel.or(file.LogLevel), m.logFormat.or(file.LogFormat)
	var level slog.Level
	if err := level.UnmarshalText([]byte(cmp.Or(strings.TrimSpace(levelName), "info"))); err != nil {
		return usagef("the log level is debug, info, warn or error, not %q", levelName)
	}
	switch strings.ToLower(strings.TrimSpace(format)) {
	case "", "text":
	case "json":
		s.logJSON = true
	default:
		return usagef("the log format is text or json, not %q", format)
	}
	s.cfg.Logger, s.metricsAt = s.logger(s.stderr, level), strings.TrimSpace(m.metrics.or(file.Metrics))
	return nil
}

func (s *server) grantInspect() error {
	for _, peer := range s.monitoring.inspect {
		if err := s.node.Allow(peer, node.OpInspect); err != nil {
			return usagef("--inspect: %v", err)
		}
	}
	return nil
}
