package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/config"
)

const (
	sample = "testdata/wilco.toml"
	id     = "12D3KooWA4Xop1JaT3MHxwYMkCepYsv4iPVopMXwCz5iHYdBfeSB"
)

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// wantNode holds the file to its promise: what it accepts, a node accepts.
func wantNode(t *testing.T, f *config.File) {
	t.Helper()
	n, err := node.New(f.Node)
	if err == nil {
		err = n.Close()
	}
	if err != nil {
		t.Error(err)
	}
}

func TestEveryKeyReachesTheNode(t *testing.T) {
	f, err := config.Load(sample, nil)
	if err != nil {
		t.Fatal(err)
	}
	wantNode(t, f)
	cfg := f.Node
	for _, pair := range [][2]any{
		{cfg.Listen, []string{"127.0.0.1:4710"}},
		{f.Ledger, "disk"},
		{cfg.DrainTimeout, time.Minute},
		{cfg.Allow, []string{"planner"}},
		{cfg.Groups["research"], node.Group{Members: []string{"r1", "r2"}, SharedLedger: true}},
		{cfg.Grants, map[string][]string{"ops": {"summarize", node.OpInspect}, "research": {"health"}}},
		{cfg.Pools["llm"], node.Pool{Concurrency: 8, Queue: 32, QueueTimeout: 5 * time.Second, Timeout: 5 * time.Minute}},
		{cfg.Pools["batch"], node.Pool{Concurrency: 2, Queue: -1, Callers: []string{"ops"}, Ops: []string{"summarize"}}},
		{fmt.Sprint(cfg.Routes[1].Peer, " ", cfg.Routes[1].Op, " ", len(cfg.Routes[1].Options)), "research search 4"},
		{cfg.Breaker, node.Breaker{Cooldown: 10 * time.Second}},
		{cfg.RetryBudget, node.RetryBudget{Ratio: 0.1}},
		{cfg.Limits, node.Limits{Body: 4 << 20, Hops: 8}},
		{f.Ops["summarize"], config.Op{
			Backend: "exec", Target: "./summarize.sh", Idempotent: true, Timeout: 2 * time.Minute, Pool: "llm",
			Where: config.Place{File: sample, Line: 22, Key: "operations.summarize.exec"},
		}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("got %+v, want %+v", pair[0], pair[1])
		}
	}
}

func TestWhatAnEditorHidesIsNamed(t *testing.T) {
	for text, want := range map[string]string{"lan = true\rrelay = true\r": "CR alone", "\r\nlan\u00a0= true\r\n": "no-break space"} {
		if _, err := config.Parse("w.toml", []byte(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAMistakeNamesItsFileLineAndKey(t *testing.T) {
	const op, peer = "[operations.a]\nexec = 'x'\n", "[peers]\np = '" + id + "'\n"
	for text, want := range map[string]string{
		"\nlisen = []":                                  "2: lisen: unknown key; those here are version, listen,",
		op + "timout = '1s'":                            "3: operations.a.timout: unknown key; those here are exec,",
		"[operation.a]\nexec = 'x'":                     "1: operation: unknown key",
		"limits.bdy = 1":                                "1: limits.bdy: unknown key",
		"listen = ':4710'":                              `1: listen: it must be a list`,
		"listen = [\n':1',\n':99999']":                  "3: listen[2]: ",
		"[[routes]]\npeer = 'reserch'":                  `2: routes[1].peer: "reserch" is neither`,
		"[[routes]]\nfallbacks = [{peer = 'spair'}]":    `2: routes[1].fallbacks[1].peer: "spair" is neither`,
		"[routes]\npeer = 'p@h'":                        "2: routes[1].peer: ",
		"announce = [':1']":                             `1: announce[1]: cannot announce ":1": write the HOST:PORT`,
		"via = ['hub']":                                 `1: via[1]: "hub" is neither`,
		"dead_after = '100ms'":                          "1: dead_after: the silence after which a peer counts as dead must be from 1s to 30s, not 100ms",
		"\ndial_timeout = 90":                           "2: dial_timeout: the dial timeout must be from 1s to 1m0s, not 1m30s",
		"dial_timeout = [1]":                            "1: dial_timeout: it must be a number, or text in quotes",
		"[limits]\n[limits]":                            "2: limits: it is already defined",
		"routes = 1":                                    "1: routes: it must be a list of tables",
		op + "concurrency = '4'":                        "3: operations.a.concurrency: it must be a whole number",
		op + "client_roots = true":                      "3: operations.a.client_roots: only an operation with mcp",
		op + "concurrency = 0":                          "3: operations.a.concurrency: it must be at least 1, not 0",
		op + "timeout = 'soon'":                         `3: operations.a.timeout: "soon" is not a positive length of time`,
		op + "timeout = 5s":                             "3: operations.a.timeout: ",
		op + "Pool = 'llm'":                             `3: operations.a.pool: there is no pool "llm"`,
		op + "exec = 'y'":                               "3: operations.a.exec: ",
		op + "[pools.a]\nconcurrency = 1":               "1: operations.a: a pool has that name",
		"\n[operations.a]\ntimeout = 1":                 "2: operations.a: nothing does the work",
		"[operations.'a b']\nexec = 'x'":                `1: operations."a b": `,
		"version = 2":                                   "1: version: this program reads version 1",
		"ledger = 'mysql://u:secret@h'":                 `1: ledger: it is "disk"`,
		"[peers]\np = 'nobody@h:1'":                     "2: peers.p: bad address",
		"allow = ['planner']":                           `1: allow[1]: "planner" is neither`,
		"\n[pools.p]\nqueue = 1":                        "2: pools.p.concurrency: it is missing",
		"[limits]\nbody = '2GiB'":                       "2: limits.body: the body limit",
		"[limits]\nbody = 'big'":                        `2: limits.body: "big" is not a size`,
		"[breaker]\nratio = 30":                         "2: breaker.ratio: a breaker's ratio is from 0 to 1, not 30",
		"[[routes]]\n[[routes]]\nshare = nan":           "3: routes[2].share: ",
		"[[routes]]\nschema = 'nowhere.json'":           "2: routes[1].schema: open",
		"[[routes]]\nschema = '{\"type\": 4}'":          "2: routes[1].schema: ",
		"[[routes]]\nschema = '{\"type\": \"Object\"}'": `2: routes[1].schema: the type "Object"`,
		"[[routes]]\nschema = '{\"properties\": {\"type\": {\"anyOf\": [{\"type\": [\"null\", \" string\"]}]}}}'": `2: routes[1].schema: the type " string"`,
		"[limits]\nsends = 0": "2: limits.sends: it must be above 0",
		"[[routes]]\nfallbacks = [\n{static = ''},\n{stale = 1}]":                                        "4: routes[1].fallbacks[2].stale: unknown key",
		"[[routes]]\n[[routes.fallbacks]]\nstatic = ''\n[[routes.fallbacks]]":                            "4: routes[1].fallbacks[2]: a fallback has just one of",
		peer + "[groups.g]\nmembers = ['p',\n'" + id + "']":                                              "5: groups.g.members[2]: ",
		peer + "[groups.p]\nmembers = ['p']":                                                             "3: groups.p: a peer has that name",
		peer + "[grants]\np = ['inspect']":                                                               `4: grants.p[1]: the grant that shows this node's statistics is "wilco.inspect"`,
		peer + "[grants]\np = ['*', 'tpyo']":                                                             `4: grants.p[2]: this node has no operation "tpyo"`,
		peer + "[pools]\na = {concurrency = 1, callers = ['p']}\nb = {concurrency = 1, callers = ['p']}": `5: pools.b.callers[1]: "p" is in pool "a" too`,
	} {
		f, err := config.Parse("w.toml", []byte(text), nil)
		if err == nil {
			err = f.CheckServed(func(string) bool { return false })
		}
		if err == nil || !strings.HasPrefix(err.Error(), "w.toml:"+want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q:\n got %v\nwant w.toml:%s", text, err, want)
		}
	}
}

func TestASavedPeerMayBeNamed(t *testing.T) {
	if _, err := config.Parse("w.toml", []byte("allow = ['planner']"), map[string]string{"planner": id}); err != nil {
		t.Error(err)
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := strings.Replace(read(t, sample), `"search.json"`, `'{}'`, 1) + "[operations.two]\nexec = '''\none\ntwo\n'''\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	path := filepath.Join(t.TempDir(), config.Name)
	load := func(text string) *config.File {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		f, err := config.Load(path, nil)
		if err != nil {
			t.Fatal(err)
		}
		f.Node.Routes = nil // functions do not compare
		return f
	}
	want := load(clean)
	for name, text := range map[string]string{
		"CRLF":   strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":    "\uFEFF" + clean,
		"UTF-16": utf16,
		"spaces": regexp.MustCompile(`"([^"\n]*)"`).ReplaceAllString(strings.ReplaceAll(clean, " = ", "\t=  "), `" $1 " `),
	} {
		if got := load(text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	text := read(f, sample)
	f.Add(text)
	for table := range strings.SplitSeq(text, "\n\n") {
		f.Add(table)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "schema") && strings.ContainsAny(text, `/\`) {
			text = strings.NewReplacer("/", "", `\`, "").Replace(text) // so that it names no file outside testdata
		}
		file, err := config.Parse(sample, []byte(text), nil)
		if err == nil {
			wantNode(t, file)
		} else if e, ok := errors.AsType[*config.Error](err); !ok || e.Line < 1 || e.Line > 1+strings.Count(text, "\n") {
			t.Errorf("the error has no line in the file: %v", err)
		}
	})
}

func TestTheManualsExamplesAreRight(t *testing.T) {
	manual := read(t, "../../README.md")
	pages, _ := filepath.Glob("../../docs/*.md") // the pattern is valid
	for _, page := range pages {
		manual += read(t, page)
	}
	blocks := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(manual, -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no example")
	}
	for _, block := range blocks {
		text := regexp.MustCompile(`"ID\d?\b`).ReplaceAllStringFunc(block[1], func(string) string {
			fresh, _ := node.Identify(t.TempDir())
			return `"` + fresh
		})
		if _, err := config.Parse("example.toml", []byte(text), nil); err != nil {
			t.Errorf("%v, in:\n%s", err, block[1])
		}
	}
}
