package config_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/config"
)

const (
	otherID = "12D3KooWEANr9bt6fo19uyR1aa7CfJ7NdNrnNjqQkN8UKBExwSBt"
	savedID = "12D3KooWSUqK8WDujRhf4uadDpsGkCHejaMP2SB3PEbaZ6C72quQ"
)

// parityCase is one configuration in both languages. A mistake is at key in the
// file and at path in Go, and both are empty if there is none.
type parityCase struct {
	toml      string
	cfg       node.Config
	key, path string
}

func parityCases() []parityCase {
	type (
		cfg    = node.Config
		list   = []string
		grants = map[string]list
	)
	route := func(peer, op string, opts ...node.CallOption) cfg {
		return cfg{Routes: []node.Route{{Peer: peer, Op: op, Options: opts}}}
	}
	pool := func(p node.Pool) cfg { return cfg{Pools: map[string]node.Pool{"p": p}} }
	group := func(name string, members ...string) cfg {
		return cfg{Groups: map[string]node.Group{name: {Members: members}}}
	}
	return []parityCase{
		{},
		{toml: "allow = ['Planner', 'SAVED', ' r1 ']", cfg: cfg{Allow: list{"Planner", "SAVED", " r1 "}}},
		{toml: "allow = ['team']", cfg: cfg{Allow: list{"team"}}},
		{toml: "allow = ['Team']", cfg: cfg{Allow: list{"Team"}}},
		{toml: "grants = {team = ['a'], Planner = ['*']}", cfg: cfg{Grants: grants{"team": {"a"}, "Planner": {"*"}}}},
		{toml: "groups.g.members = ['PLANNER', 'saved']", cfg: group("g", "PLANNER", "saved")},
		{toml: "via = ['R1']\nconnect = ['R1']", cfg: cfg{Via: list{"R1"}, Connect: list{"R1"}}},
		{toml: "pools.p = {concurrency = 1, queue = -1, callers = ['team', 'R1']}", cfg: pool(node.Pool{Concurrency: 1, Queue: -1, Callers: list{"team", "R1"}})},
		{toml: "routes = [{peer = 'team', hedge = 1}]", cfg: route("team", "", node.Hedge(time.Second))},
		{toml: "routes = [{peer = 'Planner', fallbacks = [{peer = 'team'}, {last_good = 0}]}]", cfg: route("Planner", "", node.Fallbacks(node.Alternate("team", ""), node.LastGood(0)))},
		{toml: "routes = [{peer = 'r1', hedge = 1}]", cfg: route("r1", "", node.Hedge(time.Second))},
		{toml: "retry_budget.ratio = 20\nlimits.outbox_bytes = '2TiB'", cfg: cfg{RetryBudget: node.RetryBudget{Ratio: 20}, Limits: node.Limits{OutboxBytes: 2 << 40}}},

		{"listen = [':99999']", cfg{Listen: list{":99999"}}, "listen[1]", "Listen[0]"},
		{"announce = [':1']", cfg{Announce: list{":1"}}, "announce[1]", "Announce[0]"},
		{"connect = ['team']", cfg{Connect: list{"team"}}, "connect[1]", "Connect[0]"},
		{"via = ['nobody']", cfg{Via: list{"nobody"}}, "via[1]", "Via[0]"},
		{"dead_after = 60", cfg{DeadAfter: time.Minute}, "dead_after", "DeadAfter"},
		{"dial_timeout = '1ms'", cfg{DialTimeout: time.Millisecond}, "dial_timeout", "DialTimeout"},
		{"drain_timeout = -1", cfg{DrainTimeout: -time.Second}, "drain_timeout", "DrainTimeout"},
		{"peers.Op = 'x@h:1'", cfg{Peers: map[string]string{"Op": "x@h:1"}}, "peers.Op", `Peers["Op"]`},
		{"peers.'a@b' = '" + id + "'", cfg{Peers: map[string]string{"a@b": id}}, `peers."a@b"`, `Peers["a@b"]`},
		{"allow = ['team', 'nobody']", cfg{Allow: list{"team", "nobody"}}, "allow[2]", "Allow[1]"},
		{"grants.nobody = []", cfg{Grants: grants{"nobody": {}}}, "grants.nobody", `Grants["nobody"]`},
		{"grants.team = ['a', 'b c']", cfg{Grants: grants{"team": {"a", "b c"}}}, "grants.team[2]", `Grants["team"][1]`},
		{"monitor.inspect = ['r1', 'nobody']", cfg{Grants: grants{"nobody": {node.OpInspect}}}, "monitor.inspect[2]", `Grants["nobody"]`},
		{"groups.g.members = []", group("g"), "groups.g.members", `Groups["g"].Members`},
		{"groups.g.members = ['r1', 'R1']", group("g", "r1", "R1"), "groups.g.members[2]", `Groups["g"].Members[1]`},
		{"groups.g.members = ['team']", group("g", "team"), "groups.g.members[1]", `Groups["g"].Members[0]`},
		{"groups.Saved.members = ['r1']", group("Saved", "r1"), "groups.Saved", `Groups["Saved"]`},
		{"pools.p.concurrency = -1", pool(node.Pool{Concurrency: -1}), "pools.p.concurrency", `Pools["p"].Concurrency`},
		{"pools.p = {concurrency = 1, operations = ['a']}", pool(node.Pool{Ops: list{"a"}}), "pools.p.operations", `Pools["p"].Ops`},
		{"pools.p = {concurrency = 1, callers = ['r1'], operations = ['']}", pool(node.Pool{Callers: list{"r1"}, Ops: list{""}}), "pools.p.operations[1]", `Pools["p"].Ops[0]`},
		{
			"pools = {p = {concurrency = 1, callers = ['team']}, q = {concurrency = 1, callers = ['r1']}}",
			cfg{Pools: map[string]node.Pool{"p": {Callers: list{"team"}}, "q": {Callers: list{"r1"}}}}, "pools.q.callers[1]", `Pools["q"].Callers[0]`,
		},
		{"routes = [{peer = 'x@h'}]", route("x@h", ""), "routes[1].peer", "Routes[0].Peer"},
		{"routes = [{operation = 'a b'}]", route("", "a b"), "routes[1].operation", "Routes[0].Op"},
		{"routes = [{timeout = 1, share = 2}]", route("", "", node.Timeout(time.Second), node.Share(2)), "routes[1].share", "Routes[0].Options[1]"},
		{"routes = [{pool = 'x'}]", route("", "", node.Through("x")), "routes[1].pool", "Routes[0].Options[0]"},
		{"routes = [{breaker.ratio = 2}]", route("", "", node.WithBreaker(node.Breaker{Ratio: 2})), "routes[1].breaker.ratio", "Routes[0].Options[0].Ratio"},
		{
			"routes = [{fallbacks = [{static = ''}, {peer = 'x@h'}]}]",
			route("", "", node.Fallbacks(node.Static(nil), node.Alternate("x@h", ""))), "routes[1].fallbacks[2].peer", "Routes[0].Options[0][1].Peer",
		},
		{"breaker.failures = -1", cfg{Breaker: node.Breaker{Failures: -1}}, "breaker.failures", "Breaker.Failures"},
		{"breaker.ratio = nan", cfg{Breaker: node.Breaker{Ratio: math.NaN()}}, "breaker.ratio", "Breaker.Ratio"},
		{"retry_budget.per_second = inf", cfg{RetryBudget: node.RetryBudget{PerSecond: math.Inf(1)}}, "retry_budget.per_second", "RetryBudget.PerSecond"},
		{"limits.hops = -1", cfg{Limits: node.Limits{Hops: -1}}, "limits.hops", "Limits.Hops"},
		{"limits.peer_bytes = '1MiB'", cfg{Limits: node.Limits{PeerBytes: 1 << 20}}, "limits.body", "Limits.Body"},
	}
}

// commonNames are in every case: two peers, and a group of them.
const commonNames = "\npeers.planner = '" + id + "'\npeers.r1 = '" + otherID + "@127.0.0.1:1'\ngroups.team.members = ['planner', 'r1']"

func withCommonNames(cfg node.Config) node.Config {
	if cfg.Peers == nil {
		cfg.Peers = map[string]string{}
	}
	if cfg.Groups == nil {
		cfg.Groups = map[string]node.Group{}
	}
	cfg.Peers["planner"], cfg.Peers["r1"] = id, otherID+"@127.0.0.1:1"
	cfg.Groups["team"] = node.Group{Members: []string{"planner", "r1"}}
	return cfg
}

// grantsOf opens a node in dir, and lists what each peer may call.
func grantsOf(dir string, cfg node.Config) ([]string, error) {
	cfg.Dir, cfg.CallOnly = dir, len(cfg.Listen)+len(cfg.Announce)+len(cfg.Connect) == 0
	n, err := node.New(cfg)
	if err != nil {
		return nil, err
	}
	var grants []string
	for _, p := range n.Peers() {
		if len(p.Grants) > 0 {
			grants = append(grants, fmt.Sprint(p.Name, p.Grants))
		}
	}
	slices.Sort(grants)
	return grants, n.Close()
}

func TestGoAndTheFileGiveTheSameVerdicts(t *testing.T) {
	dir := t.TempDir()
	n, err := node.New(node.Config{Dir: dir, CallOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(n.AddPeer("saved", savedID), n.Close()); err != nil {
		t.Fatal(err)
	}
	for _, c := range parityCases() {
		t.Run(c.toml, func(t *testing.T) {
			goGrants, goErr := grantsOf(dir, withCommonNames(c.cfg))
			file, fileErr := config.Parse("w.toml", []byte(c.toml+commonNames), map[string]string{"saved": savedID})
			if c.key != "" {
				_, typed := errors.AsType[*node.ConfigError](goErr)
				if !typed || !errors.Is(goErr, node.ErrBadRequest) || !strings.HasPrefix(goErr.Error(), c.path+": ") {
					t.Errorf("Go: got %v, want a mistake at %s", goErr, c.path)
				}
				if e, ok := errors.AsType[*config.Error](fileErr); !ok || e.Key != c.key || e.Line != 1 {
					t.Errorf("the file: got %v, want a mistake at %s in line 1", fileErr, c.key)
				}
				return
			}
			if goErr != nil || fileErr != nil {
				t.Fatalf("Go: %v\nthe file: %v", goErr, fileErr)
			}
			if fileGrants, err := grantsOf(dir, file.Node); err != nil || !slices.Equal(fileGrants, goGrants) {
				t.Errorf("the file grants %v (%v), and Go %v", fileGrants, err, goGrants)
			}
		})
	}
}

func TestAGroupsGrantsGoToItsMembers(t *testing.T) {
	file, err := config.Parse("w.toml", []byte("allow = ['team']\nmonitor.inspect = ['team']\ngrants.R1 = ['a']"+commonNames), nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := grantsOf("", file.Node)
	if want := []string{"planner[* wilco.inspect]", "r1[* a wilco.inspect]"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestOnlyAProgramMayRouteToAPeerThatItAddsLater(t *testing.T) {
	route := node.Route{Peer: "later", Options: []node.CallOption{node.Fallbacks(node.Alternate("later2", ""))}}
	cfg := node.Config{Routes: []node.Route{route}}
	if _, err := grantsOf(t.TempDir(), cfg); err != nil {
		t.Errorf("New: %v", err)
	}
	if err := cfg.Validate(nil); !errors.Is(err, node.ErrBadRequest) {
		t.Errorf("Validate gave %v, want a bad request", err)
	}
}
