package main

import (
	"context"
	"log/slog"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
)

const (
	wilcoRelayed = "Wilco relayed"
	behindRelay  = "behind a relay"
)

// relayed puts a third process between caller and server, and keeps it there.
func relayed(ctx context.Context, b *bench) error {
	var contests []contest
	for _, c := range []struct {
		name string
		load load
	}{
		{"128 B, one caller", load{Size: 128, Callers: 1}},
		{"128 B, 64 callers", load{Size: 128, Callers: 64}},
		{"128 B, 640 callers", load{Size: 128, Callers: 640}},
		{"1 MiB, 4 callers", load{Size: mib, Callers: 4}},
		{"10 MiB, 4 callers", load{Size: 10 * mib, Callers: 4}},
	} {
		contests = append(contests, contest{c.name + ", relayed", c.load, []string{wilcoRelayed, wilco}, []ratio{{wilcoRelayed, wilco, "", target{}}}})
	}
	patient := *b
	patient.cell *= 3 // so that enough of the largest calls finish
	return b.hold(ctx, contests, patient.onLoopback)
}

func serveRelay(ctx context.Context, s setup, ready func(string)) error {
	server, err := node.Identify(s.Dir)
	if err != nil {
		return err
	}
	return serveNode(ctx, node.Config{Listen: []string{s.listenAddr()}, Relay: true, Allow: append(s.Callers, server)}, nil, ready)
}

// serveBehindRelay has a memory ledger, as the direct server does.
func serveBehindRelay(ctx context.Context, s setup, ready func(string)) error {
	return serveNode(ctx, node.Config{
		Dir: s.Dir, Ledger: dedup.NewMemory(dedup.Options{}), Listen: []string{s.listenAddr()},
		Via: []string{s.Addr}, StayRelayed: true, Allow: s.Callers, Logger: slog.New(slog.DiscardHandler),
	}, basicOps(), ready)
}

func dialRelayed(ctx context.Context, s setup) (caller, error) {
	server, err := node.Identify(s.Dir)
	if err != nil {
		return nil, err
	}
	s.Addr = server + "@" + s.Addr
	return newWilcoCaller(ctx, s, node.Config{Dir: s.CallerDir, CallOnly: true, StayRelayed: true})
}
