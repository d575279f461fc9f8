package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// turnWait bounds the wait for short-lived nodes to let go of the directory.
// After turnNote the user is told of it.
const turnNote, turnWait = 2 * time.Second, 30 * time.Second

// inTurn repeats try while another node holds the directory. The wait counts
// from the first refusal, since a try may itself last for hours.
func (a *app) inTurn(ctx context.Context, try func() error) error {
	note := sync.OnceFunc(func() { a.notef("wilco: waiting for another node to let go of %s", a.home) })
	err := try()
	for refused := time.Now(); errors.Is(err, node.ErrDirHeld); err = try() {
		if time.Since(refused) > turnNote {
			note()
		}
		if time.Since(refused) > turnWait || !pause(ctx, 50*time.Millisecond) {
			return advise(err, "That node offers no local API. Use its own, or stop it first.")
		}
	}
	return err
}

// withDir is withClient for the outbox, the ledger and the saved peers. A short-lived
// node borrows them for each operation, and gives way to a wilco serve that starts.
func (a *app) withDir(ctx context.Context, use func(*client) error) error {
	return a.inTurn(ctx, func() error { return a.withClient(ctx, anyNode, use) })
}

// checkNotServing is for a command that needs the directory to itself. Its
// error is not ErrDirHeld, because waiting for wilco serve is pointless.
func (a *app) checkNotServing(ctx context.Context, advice string) error {
	api, err := gateway.Dial(ctx, a.home)
	if err != nil {
		return nil
	}
	api.Close()
	return advise(fmt.Errorf("another node is serving from %s", a.home), "%s", advice)
}
