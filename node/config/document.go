package config

// document is the file as it is written. A length of time or a size is "any",
// because it may be text or a number. A number is a pointer, because zero may
// be a mistake, or mean "none", where absence means the default.
type document struct {
	Version      *int     `toml:"version"`
	Listen       []string `toml:"listen"`
	Ledger       string   `toml:"ledger"`
	DrainTimeout any      `toml:"drain_timeout"`
	Allow        []string `toml:"allow"`

	Announce    []string `toml:"announce"`
	Connect     []string `toml:"connect"`
	Via         []string `toml:"via"`
	StayRelayed bool     `toml:"stay_relayed"`
	Relay       bool     `toml:"relay"`
	LAN         bool     `toml:"lan"`
	DeadAfter   any      `toml:"dead_after"`
	DialTimeout any      `toml:"dial_timeout"`

	Peers      map[string]string    `toml:"peers"`
	Groups     map[string]group     `toml:"groups"`
	Grants     map[string][]string  `toml:"grants"`
	Operations map[string]operation `toml:"operations"`
	Pools      map[string]pool      `toml:"pools"`
	Routes     []route              `toml:"routes"`

	Breaker     breaker     `toml:"breaker"`
	RetryBudget retryBudget `toml:"retry_budget"`
	Limits      limits      `toml:"limits"`
	Monitor     monitor     `toml:"monitor"`
}

type monitor struct {
	Inspect   []string `toml:"inspect"`
	Metrics   string   `toml:"metrics"`
	LogLevel  string   `toml:"log_level"`
	LogFormat string   `toml:"log_format"`
}

type group struct {
	Members      []string `toml:"members"`
	SharedLedger bool     `toml:"shared_ledger"`
}

type operation struct {
	Exec *string `toml:"exec"`
	HTTP *string `toml:"http"`
	MCP  *string `toml:"mcp"`

	ClientRoots bool   `toml:"client_roots"`
	Idempotent  bool   `toml:"idempotent"`
	Timeout     any    `toml:"timeout"`
	Pool        string `toml:"pool"`
	Concurrency *int   `toml:"concurrency"`
}

// backends are the keys that say what does an operation's work, of which it has one.
func (o *operation) backends() map[string]*string {
	return map[string]*string{"exec": o.Exec, "http": o.HTTP, "mcp": o.MCP}
}

type pool struct {
	Concurrency  *int     `toml:"concurrency"`
	Queue        *int     `toml:"queue"`
	QueueTimeout any      `toml:"queue_timeout"`
	Timeout      any      `toml:"timeout"`
	Callers      []string `toml:"callers"`
	Operations   []string `toml:"operations"`
}

type route struct {
	Peer      string `toml:"peer"`
	Operation string `toml:"operation"`

	Timeout   any        `toml:"timeout"`
	Share     *float64   `toml:"share"`
	Pool      string     `toml:"pool"`
	Hedge     any        `toml:"hedge"`
	Schema    *string    `toml:"schema"`
	Breaker   *breaker   `toml:"breaker"`
	Fallbacks []fallback `toml:"fallbacks"`
	Reserve   any        `toml:"reserve"`
}

type fallback struct {
	Peer      string  `toml:"peer"`
	Operation string  `toml:"operation"`
	LastGood  any     `toml:"last_good"`
	Partial   *string `toml:"partial"`
	Static    *string `toml:"static"`
}

type breaker struct {
	Failures *int     `toml:"failures"`
	Ratio    *float64 `toml:"ratio"`
	Calls    *int     `toml:"calls"`
	Window   any      `toml:"window"`
	Cooldown any      `toml:"cooldown"`
	Off      bool     `toml:"off"`
}

type retryBudget struct {
	Burst     *int     `toml:"burst"`
	Ratio     *float64 `toml:"ratio"`
	PerSecond *float64 `toml:"per_second"`
	Off       bool     `toml:"off"`
}

type limits struct {
	Body         any  `toml:"body"`
	PeerBytes    any  `toml:"peer_bytes"`
	NodeBytes    any  `toml:"node_bytes"`
	Hops         *int `toml:"hops"`
	Timeout      any  `toml:"timeout"`
	KeyRetention any  `toml:"key_retention"`
	Sends        *int `toml:"sends"`
	OutboxBytes  any  `toml:"outbox_bytes"`
}
