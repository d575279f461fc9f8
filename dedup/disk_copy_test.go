package dedup_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/internal/kv/kvtest"
	"github.com/wilco-p2p/wilco/protocol"
)

func keyedRequest(caller string) *dedup.Request {
	return &dedup.Request{Key: dedup.Key{Caller: caller, ID: protocol.NewID()}, Op: "op", Kind: protocol.KindKey}
}

func runToTheEnd(t *testing.T, l *dedup.Ledger, req *dedup.Request) {
	t.Helper()
	claim, _, err := l.Claim(t.Context(), req)
	if err == nil {
		err = l.Finish(t.Context(), claim, &dedup.Outcome{Body: []byte("paid")})
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestACopiedLedgerHasANewIDAndKeepsItsRecordsAndFormerIDs(t *testing.T) {
	req, dir := keyedRequest("a"), t.TempDir()
	var ids []protocol.ID // newest first
	for generation := range 3 {
		for restart := range 2 {
			l, err := dedup.Open(dir, dedup.Options{})
			if err != nil {
				t.Fatal(err)
			}
			if restart == 0 && !slices.Contains(ids, l.ID()) {
				ids = slices.Insert(ids, 0, l.ID())
			}
			if len(ids) != generation+1 || l.ID() != ids[0] || !slices.Equal(l.Former(), ids[1:]) {
				t.Fatalf("copy %d is %v, formerly %v; the IDs so far are %v", generation, l.ID(), l.Former(), ids)
			}
			if generation+restart == 0 {
				runToTheEnd(t, l, req)
			}
			rec, err := l.Lookup(t.Context(), req.Key)
			if err := errors.Join(err, l.Close()); err != nil || rec == nil || string(rec.Outcome.Body) != "paid" {
				t.Fatalf("copy %d has the record %v (%v)", generation, rec, err)
			}
		}
		from := os.DirFS(dir)
		dir = t.TempDir()
		if err := os.CopyFS(dir, from); err != nil {
			t.Fatal(err)
		}
	}
}

func TestOnlyTheNewestFormerIDsAreKept(t *testing.T) {
	var former []protocol.ID
	for i := range byte(100) {
		former = dedup.Retire(protocol.ID{i}, former)
	}
	if len(former) != dedup.MaxFormer || former[0] != (protocol.ID{99}) || former[1] != (protocol.ID{98}) {
		t.Errorf("the former IDs are %v", former)
	}
}

func TestAFullLedgerSaysWhichLimitAndUntilWhen(t *testing.T) {
	options := dedup.Options{MaxRecords: 3, MaxCallerRecords: 2, KeyRetention: 10 * time.Hour}
	for name, open := range map[string]func() (*dedup.Ledger, error){
		"memory": func() (*dedup.Ledger, error) { return dedup.NewMemory(options), nil },
		"disk": func() (*dedup.Ledger, error) {
			onDisk := options
			onDisk.FS = kvtest.NewDisk()
			return dedup.Open("ledger", onDisk)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, err := open()
				if err != nil {
					t.Fatal(err)
				}
				defer l.Close()
				refused := func(caller string, want dedup.FullError, text string) {
					t.Helper()
					_, _, err := l.Claim(t.Context(), keyedRequest(caller))
					if full, ok := errors.AsType[*dedup.FullError](err); !ok || *full != want || !strings.Contains(err.Error(), text) {
						t.Errorf("the refusal is %v; want %v", err, &want)
					}
				}
				for range 2 {
					runToTheEnd(t, l, keyedRequest("a"))
					time.Sleep(time.Hour)
				}
				refused("a", dedup.FullError{Share: true, Unit: "records", Used: 2, Limit: 2, RetryAfter: 8 * time.Hour}, "share holds 2 records")
				runToTheEnd(t, l, keyedRequest("b"))
				time.Sleep(time.Hour)
				refused("c", dedup.FullError{Unit: "records", Used: 3, Limit: 3, RetryAfter: 7 * time.Hour}, "room is expected in 7h")
				time.Sleep(7*time.Hour + time.Minute)
				runToTheEnd(t, l, keyedRequest("c"))
			})
		})
	}
}
