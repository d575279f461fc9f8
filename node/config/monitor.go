package config

import (
	"net"
	"slices"
	"strings"
)

// Monitor says how a node is watched. What is not given is empty.
type Monitor struct {
	// Metrics is a HOST:PORT.
	Metrics string
	// LogLevel is debug, info, warn or error, and LogFormat text or json.
	LogLevel, LogFormat string
}

func (r *reader) monitor() Monitor {
	doc, k := &r.doc.Monitor, key{"monitor"}
	out := Monitor{
		Metrics:   strings.TrimSpace(doc.Metrics),
		LogLevel:  r.choice(k.at("log_level"), doc.LogLevel, "debug", "info", "warn", "error"),
		LogFormat: r.choice(k.at("log_format"), doc.LogFormat, "text", "json"),
	}
	if _, _, err := net.SplitHostPort(out.Metrics); err != nil && out.Metrics != "" {
		r.failf(k.at("metrics"), "it is HOST:PORT, such as 127.0.0.1:9464, not %q", out.Metrics)
	}
	return out
}

// choice reads a value that must be one of words, or empty.
func (r *reader) choice(k key, text string, words ...string) string {
	word := strings.ToLower(strings.TrimSpace(text))
	if word != "" && !slices.Contains(words, word) {
		r.failf(k, "it is one of %s, not %q", strings.Join(words, ", "), text)
	}
	return word
}
