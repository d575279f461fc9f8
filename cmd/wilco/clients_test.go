//go:build unix && all

package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestOfficialClients runs the Python and TypeScript clients of MCP, A2A and
// OpenAI against local servers, directly and through two nodes, and compares what
// both ends see. It needs what make test-clients sets up. Its script also has:
//
//	client NAME CMD...                    start a program that runs scenarios
//	same DIRECT THROUGH SCENARIO...       require the same of both, for every client
//	differences DIRECT THROUGH SCENARIO   print what is not the same
//	tamper VAR URL REQUEST RESPONSE       set $VAR to a proxy of URL that drops these two headers
//
// DIRECT and THROUGH are URLs, or the commands of stdio servers.
func TestOfficialClients(t *testing.T) {
	testdata, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	p := scriptParams(filepath.Join(testdata, "clients"))
	setup := p.Setup
	p.Setup = func(env *testscript.Env) error {
		// A script inherits no proxy, API key or exporter from the user's environment.
		env.Vars = append(env.Vars, "TESTDATA="+testdata, "PYTHON="+filepath.Join(testdata, "../../../.tools/a2a/bin/python"),
			"PYTHONUNBUFFERED=1", "OTEL_SDK_DISABLED=true", "DO_NOT_TRACK=1")
		return setup(env)
	}
	var clients []*sdkClient
	p.Cmds["client"] = scriptCommand(2, func(ts *testscript.TestScript, args []string) {
		clients = append(clients, startSDKClient(ts, args[0], args[1:]))
	})
	p.Cmds["same"] = scriptCommand(3, func(ts *testscript.TestScript, args []string) {
		for _, c := range clients {
			for _, scenario := range args[2:] {
				if found := c.differences(scenario, args[0], args[1]); len(found) > 0 {
					ts.Fatalf("%s at %s:\n%s", scenario, args[0], strings.Join(found, "\n"))
				}
			}
		}
	})
	p.Cmds["differences"] = scriptCommand(3, func(ts *testscript.TestScript, args []string) {
		for _, c := range clients {
			fmt.Fprintln(ts.Stdout(), strings.Join(c.differences(args[2], args[0], args[1]), "\n"))
		}
	})
	p.Cmds["tamper"] = scriptCommand(4, scriptTamper)
	testscript.Run(t, p)
}

func scriptTamper(ts *testscript.TestScript, args []string) {
	target, err := url.Parse(args[1])
	ts.Check(err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(target); r.Out.Header.Del(args[2]) },
		ModifyResponse: func(res *http.Response) error { res.Header.Del(args[3]); return nil },
	})
	ts.Defer(proxy.Close)
	ts.Setenv(args[0], proxy.URL)
}

// sdkClient is a program that runs scenarios with one language's SDKs.
type sdkClient struct {
	ts   *testscript.TestScript
	name string
	jobs *json.Encoder
	seen *json.Decoder
}

func startSDKClient(ts *testscript.TestScript, name string, command []string) *sdkClient {
	cmd := exec.Command(command[0], command[1:]...)
	ts.Check(ts.Exec("env"))
	cmd.Dir, cmd.Env, cmd.Stderr = ts.MkAbs("."), strings.Split(strings.TrimSpace(ts.ReadFile("stdout")), "\n"), os.Stderr
	stdin, err := cmd.StdinPipe()
	ts.Check(err)
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	ts.Defer(func() {
		_ = cmd.Process.Kill() // it may have exited
		_ = cmd.Wait()
	})
	return &sdkClient{ts, name, json.NewEncoder(stdin), json.NewDecoder(stdout)}
}

// successes is what a client sees of each kind of scenario when all of it works,
// so that two runs which fail alike do not pass.
var successes = map[string][]string{
	"mcp":    {"😀", `progress[2] = 3`, "counted", "hello, Ada", "noted", "file:///of-the-client"},
	"a2a":    {`"ONE"`, `"TWO"`, "TASK_STATE_COMPLETED", "not found"},
	"openai": {"answered by busy", "status = 429", "status = 401", "org/model|1", "streamed in pieces"},
}

func (c *sdkClient) differences(scenario, direct, through string) (found []string) {
	want, got := c.run(scenario, direct, direct), c.run(scenario, through, direct)
	kind, _, _ := strings.Cut(scenario, "-")
	for _, mark := range successes[kind] {
		if all := strings.Join(want["client"], "\n"); !strings.Contains(all, mark) || len(want["server"]) < 5 {
			c.ts.Fatalf("%s, %s: the direct run lacks %s, or its server saw next to nothing:\n%.4000s", c.name, scenario, mark, all)
		}
	}
	for _, end := range []string{"client", "server"} {
		for _, fact := range surplus(want[end], got[end]) {
			found = append(found, fmt.Sprintf("%s: %s: only directly: %.2000s", c.name, end, fact))
		}
		for _, fact := range surplus(got[end], want[end]) {
			found = append(found, fmt.Sprintf("%s: %s: only through wilco: %.2000s", c.name, end, fact))
		}
	}
	return found
}

// surplus is what is in a more often than in b.
func surplus(a, b []string) []string {
	a = slices.Clone(a)
	for _, fact := range b {
		if i := slices.Index(a, fact); i >= 0 {
			a = slices.Delete(a, i, i+1)
		}
	}
	return a
}

// run returns what the client and the server saw. The server is at direct.
func (c *sdkClient) run(scenario, target, direct string) map[string][]string {
	var seen any
	c.ts.Check(c.jobs.Encode(append([]string{scenario}, strings.Fields(target)...)))
	c.ts.Check(c.seen.Decode(&seen))
	ends := map[string][]string{"client": facts("", seen)}
	if !strings.HasPrefix(direct, "http://") {
		for i, line := range strings.Split(c.ts.ReadFile("received"), "\n") {
			ends["server"] = append(ends["server"], facts(fmt.Sprint("line ", i), line)...)
		}
		return ends
	}
	for _, r := range c.received(direct) {
		delete(r.Headers, "content-length") // of a body that varies, and is itself compared
		if strings.HasPrefix(scenario, "a2a") {
			r.allowForA2A()
		}
		label := varying.ReplaceAllString(r.Method+" "+r.Target, "…")
		ends["server"] = append(ends["server"], facts(label, map[string]any{"headers": r.Headers, "body": r.Body})...)
	}
	return ends
}

type receivedRequest struct {
	Method, Target string
	Headers        map[string]any
	Body           any
}

// allowForA2A leaves out what docs/a2a.md says that a port changes: the order of
// keys, a JSON-RPC id, and the offer of compression.
func (r *receivedRequest) allowForA2A() {
	var members map[string]any
	if json.Unmarshal([]byte(r.Body.(string)), &members) == nil {
		delete(members, "id")
		r.Body = members
	}
	delete(r.Headers, "accept-encoding")
}

func (c *sdkClient) received(server string) (requests []receivedRequest) {
	at, err := url.Parse(server)
	c.ts.Check(err)
	res, err := (&http.Client{Timeout: patience}).Get("http://" + at.Host + "/received")
	c.ts.Check(err)
	defer res.Body.Close()
	c.ts.Check(json.NewDecoder(res.Body).Decode(&requests))
	return requests
}

var (
	// varying matches what differs between any two runs: random IDs, times, and MCP's sealed state.
	varying = regexp.MustCompile(`[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}|\d{4}-\d\d-\d\dT[\d:.]+Z|"requestState": ?"[^"]*"`)
	// ownHeader matches the headers that belong to one connection or moment, and
	// those that docs/http.md says Wilco adds.
	ownHeader = regexp.MustCompile(`\.headers\.(connection|keep-alive|date|wilco-.*|idempotency-key|traceparent|tracestate)$`)
)

// facts flattens a JSON value into one line for each leaf.
func facts(path string, value any) (lines []string) {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			lines = append(lines, facts(path+"."+name, value[name])...)
		}
	case []any:
		for i, item := range value {
			lines = append(lines, facts(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	case string:
		if !ownHeader.MatchString(path) {
			lines = append(lines, fmt.Sprintf("%s = %q", path, varying.ReplaceAllString(value, "…")))
		}
	default:
		lines = append(lines, fmt.Sprintf("%s = %v", path, value))
	}
	return lines
}
