package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	killSends = 10_000
	killCount = 100
)

// sendStatus is what the local API says of a send.
type sendStatus struct{ ID, State, Text string }

// kills passes sends between two wilco processes, and kills one of them after
// every hundred, while those are under way. The handler logs its own starts.
func kills(ctx context.Context, b *bench) error {
	from, err1 := b.newHome(ctx)
	to, err2 := b.newHome(ctx)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	effects := filepath.Join(to.dir, "effects")
	args := map[*home][]string{to: {
		"--allow", from.id, "--concurrency", "pay=4", "--exec", `pay=echo $WILCO_REQUEST_ID >>"$WILCO_HOME/effects"; printf %s $WILCO_REQUEST_ID`,
	}}
	if err := errors.Join(from.serve(ctx), to.serve(ctx, args[to]...)); err != nil {
		return err
	}
	defer from.stop()
	defer to.stop()

	sent := make([]sendStatus, killSends)
	for round := range killCount {
		api := from.api("/v1/send/" + to.addr + "/pay")
		var senders errgroup.Group
		senders.SetLimit(16)
		for i := range killSends / killCount {
			senders.Go(func() error {
				reply, err := api.echo(ctx, nil)
				return errors.Join(err, json.Unmarshal(reply, &sent[round*killSends/killCount+i]))
			})
		}
		if err := senders.Wait(); err != nil {
			return err
		}
		sleep(ctx, rand.N(400*time.Millisecond))
		victim := []*home{from, to}[rand.N(2)]
		victim.signal(syscall.SIGKILL)
		if err := victim.serve(ctx, args[victim]...); err != nil {
			return err
		}
	}
	api := from.api("/v1/requests/")
	for i := range sent {
		if err := getJSON(ctx, api, sent[i].ID+"?wait=true", &sent[i]); err != nil {
			return err
		}
	}
	log, err := os.ReadFile(effects)
	b.judgeKills(sent, strings.Fields(string(log)))
	return err
}

func getJSON(ctx context.Context, api httpCaller, path string, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, api.url+path, nil)
	if err != nil {
		return err
	}
	resp, err := api.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return json.NewDecoder(resp.Body).Decode(into)
}

func (b *bench) judgeKills(sent []sendStatus, started []string) {
	const work = "10,000 sends through 100 kill -9s"
	starts := make(map[string]int)
	for _, id := range started {
		starts[id]++
	}
	var lost, interrupted float64
	for _, s := range sent {
		switch {
		case s.State == "interrupted":
			interrupted++
		case s.State != "done" || s.Text != s.ID || starts[s.ID] == 0:
			lost++
			fmt.Printf("lost: %+v, with %d starts\n", s, starts[s.ID])
		}
	}
	b.note(work, "lost", lost, "", atMost(0))
	b.note(work, "started twice", float64(len(started)-len(starts)), "", atMost(0))
	b.note(work, "interrupted, with 4 running at a time", interrupted, "", target{})
}
