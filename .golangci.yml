version: "2"

run:
  build-tags: [all]

linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    misspell:
      ignore-rules: [cancelled, dialled, dialler, dialling]
    usetesting:
      context-background: false
    # Imports run one way: cmd → node → transport, dedup → protocol.
    depguard:
      rules:
        protocol:
          files: ["**/protocol/*.go", "!$test"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco, desc: protocol is the bottom layer }
            - { pkg: net, desc: protocol does no I/O }
            - { pkg: os, desc: protocol does no I/O }
        below-node:
          files: ["**/transport/**", "**/dedup/**", "**/internal/kv/**"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/node, desc: node is above this layer }
        transport:
          files: ["**/transport/**"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/dedup, desc: transport and dedup do not know each other }
        dedup:
          files: ["**/dedup/**"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/transport, desc: transport and dedup do not know each other }
        # Inside node: node → links → caller, receiver; outbox → caller; all → peers → home → core → policy.
        inner:
          files: ["**/node/internal/**", "!**/node/internal/loopback/**", "!$test"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/node$, desc: no inner package holds the whole node }
        core:
          files: ["**/node/internal/core/**", "**/node/internal/policy/**", "!$test"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/node/internal/home, desc: it is above core }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/peers, desc: it is above core }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/caller, desc: it is above core }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/receiver, desc: it is above core }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/outbox, desc: it is above core }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/links, desc: it is above core }
        home:
          files: ["**/node/internal/home/**", "!$test"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/node/internal/peers, desc: it is above home }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/caller, desc: it is above home }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/receiver, desc: it is above home }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/outbox, desc: it is above home }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/links, desc: it is above home }
        peers:
          files: ["**/node/internal/peers/**", "!$test"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/node/internal/caller, desc: it is above peers }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/receiver, desc: it is above peers }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/outbox, desc: it is above peers }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/links, desc: it is above peers }
        caller:
          files: ["**/node/internal/caller/**", "!$test"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/node/internal/receiver, desc: a call knows its parent only as core.Parent }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/outbox, desc: it is above the caller }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/links, desc: it is above the caller }
        receiver:
          files: ["**/node/internal/receiver/**", "!$test"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/node/internal/caller, desc: a run knows its calls only as core.Parent }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/outbox, desc: a run knows its calls only as core.Parent }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/peers, desc: the receiver asks an Authorizer }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/links, desc: it is above the receiver }
        outbox:
          files: ["**/node/internal/outbox/**", "!$test"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/node/internal/receiver, desc: the outbox needs only the caller }
            - { pkg: github.com/wilco-p2p/wilco/node/internal/links, desc: the outbox needs only the caller }
        links:
          files: ["**/node/internal/links/**", "!$test"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/node/internal/outbox, desc: links and the outbox do not know each other }
        state-machine:
          files: ["**/node/internal/caller/fsm/**", "!$test"]
          list-mode: strict
          allow: [cmp, slices, time, github.com/wilco-p2p/wilco/protocol]
        libp2p:
          files: ["!**/transport/**", "!**/bench/**", "!$test"]
          deny:
            - { pkg: github.com/libp2p/go-libp2p, desc: only transport knows libp2p }
        conformance:
          files: ["**/interop/**", "!**/interop/internal/gotestee/**"]
          deny:
            - { pkg: github.com/wilco-p2p/wilco/node, desc: the runner shares nothing with what it tests }
            - { pkg: github.com/wilco-p2p/wilco/transport, desc: the runner shares nothing with what it tests }
        lean-node:
          files: ["**/node/*.go", "**/node/internal/**", "**/dedup/*.go", "**/transport/**", "!$test"]
          deny:
            - { pkg: github.com/jackc/pgx, desc: importing node must link no database driver }
            - { pkg: github.com/modelcontextprotocol, desc: importing node must link no MCP SDK }
            - { pkg: go.opentelemetry.io/otel/exporters, desc: importing node must link no exporter }
            - { pkg: github.com/spf13/cobra, desc: importing node must link no CLI library }
  exclusions:
    presets: [std-error-handling]
    rules:
      # These assert by themselves, and return the error only for a closer look.
      - { linters: [gocritic], path: example.*_test\.go, text: exitAfterDefer }
      - { linters: [errcheck], path: example_test\.go, source: "defer .*Shutdown" }
      - { linters: [errcheck], path: _test\.go, source: "wantError\\(|mustFail\\(" }

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/wilco-p2p/wilco]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
