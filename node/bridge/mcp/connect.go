package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	retryPause = time.Second
	// closeGrace is how long a session that refuses messages has to end by itself,
	// with the rest of its output and a better reason.
	closeGrace = 10 * time.Second
)

var (
	errNotMCP = errors.New("that operation is not an MCP server")
	errEnded  = errors.New("the MCP server has ended, or its node has shut down")
)

// client is the near end of a session.
type client struct {
	api      *gateway.Client
	peer, op string
	out      io.Writer
	pending  *pending
	outgoing chan piece
	probed   chan struct{}
	// finished means that the MCP client has closed its end.
	finished atomic.Bool

	// id and lease are set before greeted is closed.
	greeted chan struct{}
	id      string
	lease   time.Duration
}

// Connect opens a session with op on peer, for the MCP client that writes to in
// and reads from out. It returns nil when in has ended and the server has too.
// If the session is lost, every request that waits is answered with an error.
//
// One Read of in may still be under way when it returns.
func Connect(ctx context.Context, api *gateway.Client, peer, op string, in io.Reader, out io.Writer) error {
	c := &client{api: api, peer: peer, op: op, out: out, pending: newPending()}
	c.outgoing, c.probed, c.greeted = make(chan piece), make(chan struct{}, 1), make(chan struct{})
	ctx, lose := context.WithCancelCause(ctx)
	go func() {
		if err := c.read(ctx, in); err != nil {
			lose(err)
		}
	}()
	var forwarding sync.WaitGroup
	forwarding.Go(func() { lose(c.forward(ctx)) })
	forwarding.Go(func() { c.answerProbes(ctx) })

	err := c.listen(ctx)
	err = cmp.Or(context.Cause(ctx), err)
	lose(nil)
	forwarding.Wait()
	if err == nil && !c.finished.Load() {
		err = errEnded
	}
	if err != nil {
		c.failPending(err)
	}
	return err
}

// listen makes the session's own call.
func (c *client) listen(ctx context.Context) error {
	var failed error
	messages := &lines{emit: func(batch []byte) error {
		failed = c.receive(batch)
		return failed
	}}
	meta := map[string]string{protocol.MetaProtocol: protocolName, metaVerb: verbOpen, metaProbes: "1"}
	open := gateway.Request{Peer: c.peer, Op: c.op, Timeout: protocol.MaxTimeout, Meta: meta}
	_, err := c.api.Call(ctx, open, messages, nil)
	switch {
	case err != nil:
		return cmp.Or(failed, err)
	case c.id == "":
		return errNotMCP
	}
	return messages.flush()
}

func (c *client) receive(batch []byte) error {
	if c.id == "" {
		var millis uint32
		if _, err := fmt.Sscanf(string(batch), greeting, &c.id, &millis); err != nil {
			return errNotMCP
		}
		c.lease = max(time.Duration(millis)*time.Millisecond, time.Second)
		close(c.greeted)
		_, batch, _ = bytes.Cut(batch, []byte("\n"))
	}
	if line := fmt.Appendf(nil, probe, c.id); bytes.Contains(batch, line) {
		batch = bytes.ReplaceAll(batch, line, nil)
		signal(c.probed)
	}
	if len(batch) == 0 {
		return nil
	}
	c.pending.fromServer(batch)
	_, err := c.out.Write(batch)
	return err
}

// answerProbes is apart from forward, which may be waiting for the server to read.
func (c *client) answerProbes(ctx context.Context) {
	for {
		select {
		case <-c.probed:
			renew := gateway.Request{Peer: c.peer, Op: c.op, Timeout: probeTimeout, Meta: map[string]string{metaVerb: verbRenew, metaSession: c.id}}
			_, _ = c.api.Call(ctx, renew, io.Discard, nil) // if it is lost, so is the session, which listen then reports
		case <-ctx.Done():
			return
		}
	}
}

func (c *client) failPending(why error) {
	failure := &jsonrpc.Error{
		Code:    jsonrpc.CodeInternalError,
		Message: fmt.Sprintf("wilco: the MCP session is lost, and this request may or may not have run: %v", why),
	}
	for _, id := range c.pending.list() {
		line, _ := jsonrpc.EncodeMessage(&jsonrpc.Response{ID: id, Error: failure}) // it holds only an ID and text
		if _, err := c.out.Write(append(line, '\n')); err != nil {
			return
		}
	}
}

// read hands the MCP client's messages to forward.
func (c *client) read(ctx context.Context, in io.Reader) error {
	hand := func(p piece) error {
		select {
		case c.outgoing <- p:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	messages := &lines{emit: func(batch []byte) (err error) {
		c.pending.fromClient(batch)
		for data := range slices.Chunk(batch, maxPiece) {
			err = cmp.Or(err, hand(piece{data: data}))
		}
		return err
	}}
	if _, err := io.Copy(messages, in); err != nil {
		return err
	}
	c.finished.Store(true)
	return cmp.Or(messages.flush(), hand(piece{last: true}))
}

// forward sends each piece, and renews the lease while there is none. It returns
// why the session is lost, unless ctx ends first.
func (c *client) forward(ctx context.Context) error {
	select {
	case <-c.greeted:
	case <-time.After(defaultLease):
		return fmt.Errorf("no MCP session began in %v", defaultLease)
	case <-ctx.Done():
		return nil
	}
	for number := 0; ; {
		verb, p := verbRenew, piece{}
		select {
		case p = <-c.outgoing:
			if verb = verbSend; p.last {
				verb = verbClose
			}
		case <-time.After(c.lease / renewalsPerLease):
		case <-ctx.Done():
			return nil
		}
		meta := map[string]string{metaVerb: verb, metaSession: c.id, metaNumber: strconv.Itoa(number)}
		if err := c.deliver(ctx, gateway.Request{Peer: c.peer, Op: c.op, Body: p.data, Meta: meta}); err != nil {
			return err
		}
		if p.last { // The lease now runs out, which bounds the server's time.
			pause(ctx, c.lease+closeGrace)
			return fmt.Errorf("the MCP server did not end within %v", c.lease)
		}
		if verb != verbRenew {
			number++
		}
	}
}

// deliver keeps trying for as long as the session may be there.
func (c *client) deliver(ctx context.Context, q gateway.Request) error {
	for heard := time.Now(); ; {
		var reply bytes.Buffer
		q.Timeout = max(c.lease-time.Since(heard), retryPause)
		info, err := c.api.Call(ctx, q, &reply, nil)
		switch {
		case info.Degraded != nil:
			return undelivered(errors.New("a route's fallback answered in the server's place"))
		case err == nil && reply.String() != replyFull:
			return nil
		case err == nil:
			heard = time.Now()
		case permanent(err):
			pause(ctx, closeGrace)
			return undelivered(err)
		case time.Since(heard) >= c.lease:
			return undelivered(err)
		}
		if !pause(ctx, retryPause) {
			return nil
		}
	}
}

// undelivered does not wrap err, whose ran is about one message and not the session.
func undelivered(err error) error {
	return errors.New("a message could not be delivered: " + err.Error())
}

func permanent(err error) bool {
	codes := []node.Code{node.ErrBadRequest, node.ErrTooLarge, node.ErrDenied, node.ErrUnknownOp}
	return slices.ContainsFunc(codes, func(code node.Code) bool { return errors.Is(err, code) })
}
