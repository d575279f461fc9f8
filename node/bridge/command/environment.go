package command

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"

	"github.com/wilco-p2p/wilco/node"
)

const metaPrefix = "WILCO_META_"

// Environ is this process's environment, less the variables that hold or lead to
// a node's credentials, and less the metadata of a request that it may itself
// be serving.
func Environ() []string {
	withheld := []string{
		"WILCO_LEDGER", "WILCO_KEY_FILE", "WILCO_API_TOKEN", "WILCO_DID_NOTHING",
		"PGPASSWORD", "PGPASSFILE", "PGSSLKEY", "PGSSLPASSWORD", "PGSERVICE", "PGSERVICEFILE",
		"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
		"OTEL_EXPORTER_OTLP_CLIENT_KEY", "OTEL_EXPORTER_OTLP_TRACES_CLIENT_KEY",
	}
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		name = strings.ToUpper(name) // Windows ignores case
		return slices.Contains(withheld, name) || strings.HasPrefix(name, metaPrefix)
	})
}

func requestVariables(ctx context.Context, req *node.Request) []string {
	deadline, _ := ctx.Deadline()
	trace := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, trace)
	again := "0"
	if req.Again {
		again = "1"
	}
	return []string{
		"WILCO_REQUEST_ID=" + req.ID.String(),
		"WILCO_CALLER=" + req.Caller,
		"WILCO_IDEMPOTENCY_KEY=" + req.GlobalID().String(),
		"WILCO_OP=" + req.Op,
		"WILCO_DEADLINE=" + deadline.UTC().Format("2006-01-02T15:04:05.000Z"),
		"WILCO_AGAIN=" + again,
		"WILCO_CONTEXT=" + req.Handoff(),
		"TRACEPARENT=" + trace["traceparent"],
		"TRACESTATE=" + trace["tracestate"],
	}
}

// metaVariables gives each entry a variable under a prefix that nothing else
// reads, so that a caller cannot set PATH or any of the request's own.
func metaVariables(meta map[string]string) (vars []string, _ error) {
	keys := map[string]string{} // by variable
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		name := metaPrefix + strings.Map(shellLetter, strings.ToUpper(key))
		if other, taken := keys[name]; taken {
			return nil, fmt.Errorf("the metadata %.40q and %.40q would both be the variable %.60s; rename one", other, key, name)
		}
		if strings.ContainsRune(meta[key], 0) {
			return nil, fmt.Errorf("the metadata %.40q holds a NUL byte, which a variable cannot; encode it, or put it in the body", key)
		}
		keys[name] = key
		vars = append(vars, name+"="+meta[key])
	}
	return vars, nil
}

func shellLetter(r rune) rune {
	if 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}
