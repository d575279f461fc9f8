package web

import (
	"context"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestAStreamableHTTPMCPServerWorksThroughThePort(t *testing.T) {
	heard := make(chan struct{})
	server := mcp.NewServer(&mcp.Implementation{Name: "greeter", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "greet"}, func(ctx context.Context, req *mcp.CallToolRequest, in struct {
		Name string `json:"name"`
	},
	) (*mcp.CallToolResult, any, error) {
		err := req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1})
		select {
		case <-heard: // while the answer is still open
		case <-ctx.Done():
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "hello " + in.Name}}}, nil, err
	})
	r := newRig(t, "/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil).ServeHTTP)

	client := mcp.NewClient(&mcp.Implementation{Name: "client", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { close(heard) },
	})
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: r.port.URL, HTTPClient: r.port.Client()}, nil)
	r.must(err)
	tools, err := session.ListTools(t.Context(), nil)
	r.must(err)
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{
		Meta: mcp.Meta{"progressToken": "p"}, Name: tools.Tools[0].Name, Arguments: map[string]any{"name": "far"},
	})
	r.must(err)
	if text := result.Content[0].(*mcp.TextContent).Text; text != "hello far" {
		t.Errorf("the tool said %q", text)
	}
	r.must(session.Close())
}
