package mcp_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/bridge/mcp"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// world is two callers, a and c, and b, which serves MCP as "tools".
type world struct {
	*nodetest.Network
	// running counts b's servers, and starts and cancels the runs of their tool "work".
	running, starts, cancels atomic.Int64
	opened                   sync.Map // by session ID
}

func (w *world) sessions() (ids []string) {
	for id := range w.opened.Range {
		ids = append(ids, id.(string))
	}
	return ids
}

// withWorld serves the SDK's server unless cfg has another.
func withWorld(t *testing.T, cfg mcp.Config, test func(*testing.T, *world)) {
	t.Helper()
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		w, server := &world{Network: net}, cfg.Server
		if server == nil {
			server = w.serve
		}
		cfg.Server = func(ctx context.Context, req *node.Request, stdin io.ReadCloser, stdout io.Writer) error {
			w.opened.Store(req.ID.String(), true)
			w.running.Add(1)
			defer w.running.Add(-1)
			defer context.AfterFunc(ctx, func() { stdin.Close() })()
			return server(ctx, req, stdin, stdout)
		}
		net.Start("a", node.Config{}, nil)
		net.Start("c", node.Config{}, nil)
		net.Start("b", node.Config{Allow: []string{"a", "c"}}, func(n *node.Node) {
			n.Handle("tools", mcp.Handler(cfg))
			n.Handle("plain", func(context.Context, *node.Request) ([]byte, error) { return []byte("hello\n"), nil })
		})
		test(t, w)
	})
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

type work struct {
	Seconds int `json:"seconds"`
}

func text(format string, args ...any) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprintf(format, args...)}}}
}

func (w *world) serve(ctx context.Context, _ *node.Request, stdin io.ReadCloser, stdout io.Writer) error {
	s, count := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil), 0
	sdk.AddTool(s, &sdk.Tool{Name: "count"}, func(context.Context, *sdk.CallToolRequest, work) (*sdk.CallToolResult, any, error) {
		count++
		return text("%d", count), nil, nil
	})
	sdk.AddTool(s, &sdk.Tool{Name: "work"}, w.work)
	sdk.AddTool(s, &sdk.Tool{Name: "ask"}, func(ctx context.Context, req *sdk.CallToolRequest, _ work) (*sdk.CallToolResult, any, error) {
		answer, err := req.Session.Elicit(ctx, &sdk.ElicitParams{Message: "go on?"})
		if err != nil {
			return nil, nil, err
		}
		return text("%s", answer.Action), nil, nil
	})
	s.AddResource(&sdk.Resource{Name: "note", URI: "test:note"}, func(context.Context, *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
		return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{Text: "noted"}}}, nil
	})
	s.AddPrompt(&sdk.Prompt{Name: "greet"}, func(context.Context, *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
		return &sdk.GetPromptResult{Description: "a greeting"}, nil
	})
	return s.Run(ctx, &sdk.IOTransport{Reader: stdin, Writer: unclosed{stdout}})
}

// work reports its progress each second.
func (w *world) work(ctx context.Context, req *sdk.CallToolRequest, in work) (*sdk.CallToolResult, any, error) {
	w.starts.Add(1)
	for i := range in.Seconds {
		select {
		case <-time.After(time.Second):
			_ = req.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: "p", Progress: float64(i)})
		case <-ctx.Done():
			w.cancels.Add(1)
			return nil, nil, ctx.Err()
		}
	}
	return text("done"), nil, nil
}

// bridge is a running Connect, as its MCP client sees it.
type bridge struct {
	io.ReadCloser
	in   io.WriteCloser
	done chan struct{}
	err  error
}

func (b *bridge) wait() error { <-b.done; return b.err }

func (w *world) bridge(t *testing.T, from, op string) *bridge {
	stdin, in := io.Pipe()
	out, stdout := io.Pipe()
	b := &bridge{ReadCloser: out, in: in, done: make(chan struct{})}
	api := gateway.New(gateway.Config{Node: w.Host(from).Node()}).Client()
	go func() {
		defer close(b.done)
		defer api.Close()
		b.err = mcp.Connect(t.Context(), api, "b", op, stdin, stdout)
		stdin.Close()
		stdout.Close()
	}()
	t.Cleanup(func() { out.Close(); <-b.done })
	return b
}

// user is the SDK's client.
type user struct {
	*sdk.ClientSession
	bridge   *bridge
	progress chan float64
}

// user speaks the given version of MCP, or the SDK's newest.
func (w *world) user(t *testing.T, from string, version ...string) *user {
	t.Helper()
	u := &user{bridge: w.bridge(t, from, "tools"), progress: make(chan float64, 1000)}
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *sdk.ProgressNotificationClientRequest) { u.progress <- req.Params.Progress },
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			return &sdk.ElicitResult{Action: "decline"}, nil
		},
	})
	opts := sdk.ClientSessionOptions{ProtocolVersion: cmp.Or(version...)}
	var err error
	u.ClientSession, err = client.Connect(t.Context(), &sdk.IOTransport{Reader: u.bridge, Writer: u.bridge.in}, &opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { u.Close() })
	return u
}

// call returns a tool's text, or the error's.
func (u *user) call(ctx context.Context, tool string, seconds int) string {
	res, err := u.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: work{seconds}})
	if err != nil {
		return err.Error()
	}
	return res.Content[0].(*sdk.TextContent).Text
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
