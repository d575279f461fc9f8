//go:build unix

package command

import (
	"errors"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

// counted makes line count its starts.
func counted(line string) string { return `echo >> "$DIR/starts"; ` + line }

func (r *rig) starts() int { return len(r.read("starts")) }

func (r *rig) wantError(code node.Code, ran node.Ran, text string, opts ...node.CallOption) {
	r.Helper()
	_, err := r.caller.Call(r.Context(), "far", "op", nil, opts...)
	if e, _ := errors.AsType[*node.Error](err); e == nil || e.Code != code || e.Ran != ran || !strings.Contains(e.Message, text) {
		r.Errorf("got %v; want %s, ran %s, with %q", err, code, ran, text)
	}
}

func TestACommandThatSaysItDidNothingIsTriedAgain(t *testing.T) {
	for name, say := range map[string]string{
		"echo":        `echo "$WILCO_DID_NOTHING"`,
		"no line end": `printf %s "$WILCO_DID_NOTHING"`,
		"in pieces":   `printf '%s ' "$WILCO_DID_NOTHING"; sleep 0.1; printf '\r\n'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			serve(t, `mkdir "$DIR/once" && { `+say+`; exit 75; }; printf "again=$WILCO_AGAIN"`).want(nil, "again=0")
		})
	}
}

func TestNothingElseProvesThatACommandDidNothing(t *testing.T) {
	for name, line := range map[string]string{
		"a tool's 75":          `sh -c 'exit 75'`,
		"its environment":      `env | grep WILCO_DID; exit 75`,
		"a trace":              `set -x; : "$WILCO_DID_NOTHING"; exit 75`,
		"a captured child":     `out=$(echo "$WILCO_DID_NOTHING"; exit 75)`,
		"another run's token":  `echo wilco-did-nothing-AAAAAAAAAAAAAAAAAAAAAAAAAA; exit 75`,
		"output before":        `echo sent; echo "$WILCO_DID_NOTHING"; exit 75`,
		"output after":         `echo "$WILCO_DID_NOTHING"; sleep 0.1; echo sent; exit 75`,
		"the token and 0":      `echo "$WILCO_DID_NOTHING"`,
		"the token and status": `echo "$WILCO_DID_NOTHING"; exit 1`,
	} {
		t.Run(name, func(t *testing.T) {
			r := serve(t, counted(line))
			r.wantError(node.ErrFailed, node.RanYes, "exit status", node.Key("k"))
			r.wantError(node.ErrFailed, node.RanYes, "exit status", node.Key("k"))
			if r.starts() != 1 {
				t.Errorf("it started %d times", r.starts())
			}
		})
	}
}

func TestAnIdempotentCommandIsTriedAgainAfterStatus75(t *testing.T) {
	serve(t, `mkdir "$DIR/once" && exit 75; printf "again=$WILCO_AGAIN"`, node.Idempotent()).want(nil, "again=1")
}

func TestDeathByASignalIsACrash(t *testing.T) {
	for name, die := range map[string]string{
		"of the shell": `kill -KILL $$`,
		"of its child": `sh -c 'kill -KILL $$'; exit $?`,
		"of the group": `kill -KILL 0`,
	} {
		t.Run(name, func(t *testing.T) {
			r := serve(t, counted(die))
			r.wantError(node.ErrInterrupted, node.RanUnknown, "the command was killed by signal 9", node.Key("k"))
			r.wantError(node.ErrInterrupted, node.RanUnknown, "", node.Key("k"))
			if r.starts() != 1 {
				t.Errorf("it started %d times", r.starts())
			}
			serve(t, `mkdir "$DIR/once" && { `+die+`; }; printf "again=$WILCO_AGAIN"`, node.Idempotent()).want(nil, "again=1")
		})
	}
}

func TestAfterACrashMidReplyOnlyANewCallStartsAgain(t *testing.T) {
	r := serve(t, `printf part; mkdir "$DIR/once" && kill -KILL $$; printf ' and the rest'`, node.Idempotent())
	r.wantError(node.ErrInterrupted, node.RanUnknown, "killed", node.Key("k"))
	if reply, err := r.caller.Call(t.Context(), "far", "op", nil, node.Key("k")); string(reply) != "part and the rest" {
		t.Errorf("%q, %v", reply, err)
	}
}

func TestACommandsOwnStatusIsItsAnswerAndOpensNoBreaker(t *testing.T) {
	r := serve(t, `exit $WILCO_META_STATUS`)
	for range 3 {
		for _, status := range []string{"1", "127", "128", "129", "141", "255"} {
			r.wantError(node.ErrFailed, node.RanYes, "exit status "+status, node.Meta(map[string]string{"status": status}))
		}
	}
}
