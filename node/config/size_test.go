package config_test

import (
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node/config"
)

func TestSizes(t *testing.T) {
	parse := func(value string) (*config.File, error) {
		return config.Parse("w.toml", []byte("limits.outbox_bytes = "+value), nil)
	}
	for value, want := range map[string]int64{
		"4096": 4096, "1_000": 1000, "'512'": 512, "'512B'": 512,
		"'64KB'": 64_000, "'64kb'": 64_000, "'64K'": 64_000, "'64KiB'": 64 << 10, "' 64 kib '": 64 << 10,
		"'10MB'": 10_000_000, "'10MiB'": 10 << 20, "'10Mi'": 10 << 20, "'1GB'": 1e9, "'1GiB'": 1 << 30,
	} {
		if f, err := parse(value); err != nil {
			t.Errorf("%s: %v", value, err)
		} else if got := f.Node.Limits.OutboxBytes; got != want {
			t.Errorf("%s is %d bytes, want %d", value, got, want)
		}
	}
	for _, value := range []string{"0", "-1", "''", "'MB'", "'1,5MB'", "'16.000'", "1.5", "'1 000'", "'8EiB'", "'99EiB'", "true"} {
		if _, err := parse(value); err == nil || !strings.HasPrefix(err.Error(), "w.toml:1: limits.outbox_bytes: ") {
			t.Errorf("%s: got %v", value, err)
		}
	}
}
