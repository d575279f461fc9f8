# The MCP bridge, between the official TypeScript client and server-everything.

TEST_ALL += test-mcp
LINT += lint-mcp

MCP := cmd/wilco/testdata/mcp
MCP_INSTALLED := $(MCP)/node_modules/.package-lock.json

.PHONY: setup-mcp test-mcp lint-mcp
setup-mcp: $(MCP_INSTALLED) | setup-node

test-mcp: $(MCP_INSTALLED) | setup-node
	PATH="$(NODE_BIN):$$PATH" go test -race -tags all -count 1 -timeout 5m -run TestMCPWithTheTypeScriptSDK ./cmd/wilco

lint-mcp: $(MCP_INSTALLED) | setup-node
	PATH="$(NODE_BIN):$$PATH" npm --prefix $(MCP) run lint

$(MCP_INSTALLED): $(MCP)/package-lock.json | setup-node
	PATH="$(NODE_BIN):$$PATH" npm --prefix $(MCP) ci --ignore-scripts --no-audit --no-fund
