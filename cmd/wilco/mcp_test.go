//go:build all && unix

package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMCPWithTheTypeScriptSDK needs what make test-mcp sets up.
func TestMCPWithTheTypeScriptSDK(t *testing.T) {
	dir, err := filepath.Abs(filepath.Join("testdata", "mcp"))
	if err != nil {
		t.Fatal(err)
	}
	params := scriptParams(dir)
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("MCP_DIR", dir)
		return setup(env)
	}
	testscript.Run(t, params)
}
