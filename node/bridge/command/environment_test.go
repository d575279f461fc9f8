//go:build unix

package command

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/loopback"
)

func TestMetadataArrivesAsTextAndSetsNothingElse(t *testing.T) {
	const text = "$(exit 1) `id`\nPATH=/x é"
	r := serve(t, `printf '%s|' "$WILCO_META_USER_ID" "$WILCO_META_PATH" "$WILCO_META_A_B" "$WILCO_OP" "$PATH"`)
	meta := map[string]string{"user-id": text, "PATH": "/theirs", "a=b": "c", "WILCO_OP": "forged"}
	reply, err := r.caller.Call(t.Context(), "far", "op", nil, node.Meta(meta))
	if want := text + "|/theirs|c|op|" + os.Getenv("PATH") + "|"; string(reply) != want {
		t.Errorf("got %q, %v; want %q", reply, err, want)
	}
}

func TestMetadataThatNoVariableCanHoldIsRefused(t *testing.T) {
	r := serve(t, "exit 1")
	r.wantError(node.ErrBadRequest, node.RanYes, "would both be the variable WILCO_META_A_B", node.Meta(map[string]string{"a-b": "1", "A.b": "2"}))
	r.wantError(node.ErrBadRequest, node.RanYes, `"a" holds a NUL`, node.Meta(map[string]string{"a": "\x00"}))
}

func TestTheIdempotencyKeyDiffersBetweenCallersOfOneKey(t *testing.T) {
	r := serve(t, `printf %s "$WILCO_IDEMPOTENCY_KEY"`)
	var keys []string
	for _, caller := range []*node.Node{r.caller, loopback.Caller(t, r.server, node.Config{})} {
		key, err := caller.Call(t.Context(), "far", "op", nil, node.Key("k"))
		r.must(err)
		keys = append(keys, string(key))
	}
	if keys[0] == keys[1] {
		t.Errorf("both got %q", keys[0])
	}
}

func TestTheNodesCredentialsAreNotInherited(t *testing.T) {
	for _, name := range []string{"PGPASSWORD", "PGPASSFILE", "PGSSLPASSWORD", "WILCO_LEDGER", "WILCO_API_TOKEN", "OTEL_EXPORTER_OTLP_HEADERS", "WILCO_META_USER"} {
		t.Setenv(name, "not-for-commands")
	}
	t.Setenv("APP_PASSWORD", "its-own")
	env := Environ()
	if i := slices.IndexFunc(env, func(entry string) bool { return strings.HasSuffix(entry, "=not-for-commands") }); i >= 0 {
		t.Errorf("a command gets %s", env[i])
	}
	if !slices.Contains(env, "APP_PASSWORD=its-own") {
		t.Error("a command lacks its own variable")
	}
}
