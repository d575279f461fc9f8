package config

import (
	"net"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node"
)

// Monitor says how a node is watched. What is not given is empty.
type Monitor struct {
	// Metrics is a HOST:PORT.
	Metrics string
	// LogLevel is debug, info, warn or error, and LogFormat text or json.
	LogLevel, LogFormat string
}

func (r *reader) readMonitor() {
	doc, out, k := &r.doc.Monitor, &r.file.Monitor, key{"monitor"}
	for i, text := range doc.Inspect {
		for _, peer := range r.peers(k.at("inspect", i), text) {
			r.file.Node.Grants[peer] = append(r.file.Node.Grants[peer], node.OpInspect)
		}
	}
	if out.Metrics = strings.TrimSpace(doc.Metrics); out.Metrics != "" {
		if _, _, err := net.SplitHostPort(out.Metrics); err != nil {
			r.failf(k.at("metrics"), "it is HOST:PORT, such as 127.0.0.1:9464, not %q", out.Metrics)
		}
	}
	out.LogLevel = r.choice(k.at("log_level"), doc.LogLevel, "debug", "info", "warn", "error")
	out.LogFormat = r.choice(k.at("log_format"), doc.LogFormat, "text", "json")
}

// choice is one of words, or empty.
func (r *reader) choice(k key, text string, words ...string) string {
	word := strings.ToLower(strings.TrimSpace(text))
	if word != "" && !slices.Contains(words, word) {
		r.failf(k, "it is one of %s, not %q", strings.Join(words, ", "), text)
	}
	return word
}
