openapi: 3.1.0
info:
  title: Wilco local API
  version: "1"
  description: >-
    Makes calls as the node that serves it. It is on the socket `api.sock` in the node's directory,
    which needs no token, and with `wilco serve --api HOST:PORT` on TCP, which does.
  license: { name: Apache-2.0, identifier: Apache-2.0 }
servers:
  - url: http://wilco
    description: Over the socket, any host name will do.
security:
  - {}
  - token: []

paths:
  /v1/call/{peer}/{op}:
    post:
      operationId: call
      summary: Run an operation and return its whole reply, of up to 16 MiB
      description: Hanging up cancels the work, unless the call has a key or a step name.
      parameters: &call
        - $ref: "#/components/parameters/Peer"
        - $ref: "#/components/parameters/Op"
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/Step"
        - $ref: "#/components/parameters/Timeout"
        - $ref: "#/components/parameters/OpenEnded"
        - $ref: "#/components/parameters/Context"
        - $ref: "#/components/parameters/Meta"
        - $ref: "#/components/parameters/TraceParent"
        - $ref: "#/components/parameters/TraceState"
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200":
          description: The reply, byte for byte.
          headers:
            Wilco-Request-Id: { schema: { $ref: "#/components/schemas/ID" } }
            Wilco-Trace-Id: { schema: { type: string } }
            Wilco-Replayed: { description: The result came from the peer's ledger., schema: { type: boolean } }
            Wilco-Meta: { description: "The reply's metadata, as a=1&b=2.", schema: { type: string } }
          content:
            application/octet-stream: {}
        "203": { $ref: "#/components/responses/Degraded" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/stream/{peer}/{op}:
    post:
      operationId: stream
      summary: Run an operation and return its reply as it is written, at any length
      description: Hanging up cancels the work, unless the call has a key or a step name.
      parameters: *call
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200": { $ref: "#/components/responses/Stream" }
        "203": { $ref: "#/components/responses/Degraded" }
        default: { $ref: "#/components/responses/Problem" }

  /v1/streams/{handle}:
    delete:
      operationId: cancelStream
      summary: Cancel the work behind a framed stream, keyed or not
      description: The stream's last event says what came of it.
      parameters:
        - { name: handle, in: path, required: true, description: The stream's Wilco-Stream header., schema: { type: string } }
        - { name: reason, in: query, description: Told to the handler., schema: { type: string } }
      responses:
        "204": { description: The cancel is on its way. }
        default: { $ref: "#/components/responses/Problem" }

  /v1/send/{peer}/{op}:
    post:
      operationId: send
      summary: Queue a request on disk, to be delivered through restarts of either side
      description: Wilco-Timeout is how long to keep trying, 24 h by default. A send outlives its Wilco-Context.
      parameters: *call
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200":
          description: The send is on disk.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Receipt" } }
        default: { $ref: "#/components/responses/Problem" }

  /v1/requests:
    get:
      operationId: requests
      summary: List what is queued, running or interrupted, and sends that failed
      parameters:
        - { name: limit, in: query, description: 0 lists all., schema: { type: integer, minimum: 0, default: 1000 } }
      responses:
        "200":
          description: What needs a person comes first.
          content:
            application/json: { schema: { type: array, items: { $ref: "#/components/schemas/RequestStatus" } } }
        default: { $ref: "#/components/responses/Problem" }

  /v1/requests/{id}:
    get:
      operationId: result
      summary: The state of a send or a call, with its reply or its failure
      parameters: &query
        - { name: id, in: path, required: true, description: "The request's ID, or - to name it by op and key.", schema: { type: string } }
        - { name: peer, in: query, description: "Whom to ask, for a request that is not in the outbox.", schema: { type: string } }
        - { name: op, in: query, schema: { type: string } }
        - { name: key, in: query, schema: { type: string } }
        - { name: wait, in: query, description: Answer only once the request is over., schema: { type: boolean, default: false } }
      responses: &status
        "200":
          description: The question was answered. The request itself may have failed.
          content:
            application/json: { schema: { $ref: "#/components/schemas/RequestStatus" } }
        default: { $ref: "#/components/responses/Problem" }

  /v1/requests/{id}/cancel:
    post:
      operationId: cancel
      summary: Stop a send or a call
      parameters: *query
      responses: *status

  /v1/requests/{id}/resolve:
    post:
      operationId: resolve
      summary: Settle an interrupted request, or a send that failed
      parameters:
        - { name: id, in: path, required: true, schema: { $ref: "#/components/schemas/ID" } }
      requestBody:
        required: true
        content:
          application/json: { schema: { $ref: "#/components/schemas/Resolution" } }
      responses:
        "204": { description: The decision is on disk. }
        default: { $ref: "#/components/responses/Problem" }

  /v1/ping/{peer}:
    get:
      operationId: ping
      summary: Measure one round trip, and list the operations that this node may call
      parameters:
        - $ref: "#/components/parameters/Peer"
        - $ref: "#/components/parameters/Timeout"
      responses:
        "200":
          description: The peer answered.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Pong" } }
        default: { $ref: "#/components/responses/Problem" }

  /v1/status:
    get:
      operationId: status
      summary: The node's operations with their measured latency, its calls, pools, breakers, links, ledger and outbox
      responses:
        "200":
          description: The node, now.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Status" } }
        default: { $ref: "#/components/responses/Problem" }

  /v1/traces/{id}:
    get:
      operationId: trace
      summary: One recent request across all hops, gathered from the peers that grant inspect
      parameters:
        - { name: id, in: path, required: true, description: A request's ID or a trace's., schema: { $ref: "#/components/schemas/ID" } }
        - $ref: "#/components/parameters/AlsoAsk"
      responses:
        "200":
          description: The trace.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Trace" } }
        default: { $ref: "#/components/responses/Problem" }

  /v1/chain:
    get:
      operationId: chain
      summary: The nodes around this one and the last minute's calls between them, as the dashboard draws them
      parameters:
        - $ref: "#/components/parameters/AlsoAsk"
      responses:
        "200":
          description: The chain.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Chain" } }
        default: { $ref: "#/components/responses/Problem" }

  /metrics:
    get:
      operationId: metrics
      summary: Metrics for Prometheus
      responses:
        "200":
          description: The metrics.
          content:
            text/plain: {}
        default: { $ref: "#/components/responses/Problem" }

  /v1/peers:
    get:
      operationId: peers
      summary: Ping the peers that have a name or a grant, and list them
      responses:
        "200":
          description: The peers, by name.
          content:
            application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Peer" } } }

  /v1/peers/{peer}:
    put:
      operationId: addPeer
      summary: Save a peer under a name
      parameters: &peer
        - $ref: "#/components/parameters/Peer"
      requestBody:
        required: true
        content:
          application/json: { schema: { type: object, required: [name], properties: { name: { type: string } } } }
      responses: &changed
        "200":
          description: The peer as it now is, with no state.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Peer" } }
        default: { $ref: "#/components/responses/Problem" }
    delete:
      operationId: removePeer
      summary: Forget a saved peer, and revoke its grants
      parameters: *peer
      responses: *changed

  /v1/peers/{peer}/allow:
    post:
      operationId: allowPeer
      summary: Grant operations, or all if none is named
      parameters: *peer
      requestBody: &ops
        content:
          application/json: { schema: { type: object, properties: { ops: { type: array, items: { type: string } } } } }
      responses: *changed

  /v1/peers/{peer}/revoke:
    post:
      operationId: revokePeer
      summary: Revoke operations, or all grants if none is named, and cancel their calls
      parameters: *peer
      requestBody: *ops
      responses: *changed

  /v1/invites:
    post:
      operationId: invite
      summary: Make a ticket with which one peer can join
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                ops: { type: array, items: { type: string }, description: The default is those that are served now. }
                life_ms: { type: number, description: "1 hour by default, and at most 30 days." }
                name: { type: string, description: What this node will call the joiner. }
                self: { type: string, description: What this node suggests that the joiner call it. }
      responses:
        "200":
          description: The ticket, which is a secret until it is used.
          content:
            application/json:
              schema:
                type: object
                properties:
                  ticket: { type: string }
                  ops: { type: array, items: { type: string } }
                  expires: { type: string, format: date-time }
        default: { $ref: "#/components/responses/Problem" }
    delete:
      operationId: withdrawInvites
      summary: Make every unused ticket worthless
      responses:
        "200":
          description: How many there were.
          content:
            application/json: { schema: { type: object, properties: { withdrawn: { type: integer } } } }
        default: { $ref: "#/components/responses/Problem" }

  /v1/join:
    post:
      operationId: join
      summary: Redeem a ticket, and save the inviter
      description: A used, expired or unknown ticket is `denied`. After any other failure it is safe to try again.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [ticket]
              properties:
                ticket: { type: string }
                name: { type: string, description: What this node will call the inviter. }
                self: { type: string, description: What this node suggests that the inviter call it. }
      responses:
        "200":
          description: The inviter, as it was saved.
          content:
            application/json:
              schema:
                type: object
                properties:
                  name: { type: string }
                  id: { type: string }
                  ops: { type: array, items: { type: string }, description: What the ticket granted to this node. }
                  as: { type: string, description: What the inviter calls this node. }
        default: { $ref: "#/components/responses/Problem" }

  /healthz:
    get:
      operationId: health
      summary: Whether the process answers
      security: []
      responses:
        "200": { description: It does. }

  /readyz:
    get:
      operationId: ready
      summary: Whether the node takes new work
      security: []
      responses:
        "200": { description: It does. }
        "503": { $ref: "#/components/responses/Problem" }

  /v1/node:
    get:
      operationId: self
      summary: This node's peer ID and addresses
      responses:
        "200":
          description: The node.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Self" } }

  /v1/openapi.yaml:
    get:
      operationId: openAPI
      summary: This document
      responses:
        "200":
          description: The document.
          content:
            application/yaml: {}

components:
  securitySchemes:
    token: { type: http, scheme: bearer }

  parameters:
    Peer:
      { name: peer, in: path, required: true, schema: { type: string },
        description: "A saved name, a peer ID, ID@host:port, or a percent-encoded multiaddr." }
    Op: { name: op, in: path, required: true, schema: { type: string, pattern: "^[A-Za-z0-9._/:-]{1,128}$" } }
    Key:
      { name: Idempotency-Key, in: header, schema: { type: string },
        description: "Calls of one operation with one key are one request. Quotes around it are optional." }
    Step:
      { name: Wilco-Step, in: header, schema: { type: string },
        description: "A key within the request of Wilco-Context, so that a re-run does not repeat the step." }
    Timeout:
      { name: Wilco-Timeout, in: header, schema: { type: string, examples: [250ms, "30", 1h30m] },
        description: "One deadline for every attempt and hop. A bare number is seconds." }
    OpenEnded:
      { name: Wilco-Open-Ended, in: header, schema: { type: string, examples: [24h] },
        description: "The deadline of a call for which neither the client nor the operation sets one, in place of 10 minutes." }
    Context:
      { name: Wilco-Context, in: header, schema: { type: string },
        description: "The value that a served request came with. The call inherits its deadline, trace, hops and cancel." }
    Meta: { name: Wilco-Meta, in: header, schema: { type: string }, description: "Metadata for the handler, as a=1&b=2." }
    AlsoAsk:
      { name: peer, in: query, schema: { type: array, items: { type: string } },
        description: A peer to ask beside those that the node has called. }
    TraceParent: { name: traceparent, in: header, schema: { type: string }, description: W3C trace context. }
    TraceState: { name: tracestate, in: header, schema: { type: string }, description: W3C trace context. }

  requestBodies:
    Bytes:
      description: The request, byte for byte, of up to 16 MiB. Its Content-Type is ignored.
      content:
        application/octet-stream: {}

  responses:
    Problem:
      description: The request failed. `ran` says whether it is safe to do the work some other way.
      content:
        application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } }
    Degraded:
      description: >-
        As 200, but a fallback stood in for the real reply, here or down the chain. A stream of plain
        bytes that turns out degraded after its first byte is aborted; a framed one says so in `info`.
      headers:
        Wilco-Degraded: { description: "The fields of Degraded, as kind=cached&cause=deadline.", schema: { type: string } }
      content:
        application/octet-stream: {}
    Stream:
      description: >-
        The reply, in the form that Accept names. Plain bytes are the default: a failure after the
        first of them aborts the response. The framed forms end with a `done` or an `error` event.
      headers:
        Wilco-Request-Id: { description: With plain bytes., schema: { $ref: "#/components/schemas/ID" } }
        Wilco-Stream: { description: "With a framed form: the handle by which to cancel.", schema: { type: string } }
      content:
        application/octet-stream: {}
        application/x-ndjson: { schema: { $ref: "#/components/schemas/Event" } }
        text/event-stream: { schema: { $ref: "#/components/schemas/Event" } }
        application/vnd.wilco.frames: { schema: { $ref: "#/components/schemas/Event" } }

  schemas:
    ID: { type: string, pattern: "^[0-9a-f]{32}$" }
    Code:
      enum: [failed, panic, cancelled, deadline, interrupted, gone, bad_request, too_large,
             busy, draining, stale, not_found, denied, unknown_operation, conflict, ledger_changed, hop_limit, deadlock,
             unreachable, wrong_peer, protocol, circuit_open, invalid_reply, closed]
    Problem:
      type: object
      required: [type, title, status, detail, code, ran]
      properties:
        type: { type: string }
        title: { type: string }
        status: { type: integer }
        detail: { type: string, description: May be a peer's text. Escape it before you show it. }
        code: { $ref: "#/components/schemas/Code" }
        ran: { enum: ["no", "yes", unknown] }
        peer: { type: string }
        op: { type: string }
        id: { $ref: "#/components/schemas/ID" }
        attempts: { type: integer }
        retry_after_ms: { type: number }
        origin:
          type: object
          description: Where down the chain the failure began.
          properties:
            code: { $ref: "#/components/schemas/Code" }
            peer: { type: string }
            op: { type: string }
    Event:
      type: object
      required: [event]
      properties:
        event: { enum: [queued, running, retry, data, done, error] }
        id: { $ref: "#/components/schemas/ID" }
        text: { type: string, description: A chunk that is UTF-8. }
        base64: { type: string, contentEncoding: base64, description: A chunk that is not. }
        size: { type: integer, description: "In application/vnd.wilco.frames: how many raw bytes follow the line." }
        wait_ms: { type: number, description: The pause before a retry. }
        error: { $ref: "#/components/schemas/Problem" }
        info: { $ref: "#/components/schemas/Info" }
    Info:
      type: object
      properties:
        id: { $ref: "#/components/schemas/ID" }
        peer: { type: string }
        trace_id: { type: string }
        attempts: { type: integer }
        replayed: { type: boolean }
        took_ms: { type: number }
        queued_ms: { type: number }
        worked_ms: { type: number }
        meta: { type: object, additionalProperties: { type: string } }
        degraded: { $ref: "#/components/schemas/Degraded" }
    Degraded:
      type: object
      required: [kind]
      properties:
        kind: { type: string, examples: [alternate, cached, partial, static] }
        cause: { $ref: "#/components/schemas/Code" }
        age_ms: { type: number, description: Of a cached reply. }
        missing: { type: string, description: What was not done. May be a peer's text. }
        ran: { enum: ["no", "yes", unknown], description: "Of the call that failed, if this node made it." }
    Receipt:
      type: object
      properties:
        id: { $ref: "#/components/schemas/ID" }
    RequestStatus:
      type: object
      required: [id, direction, peer, state]
      properties:
        id: { $ref: "#/components/schemas/ID" }
        direction: { enum: [in, call, send] }
        peer: { type: string }
        op: { type: string }
        state: { enum: [queued, running, done, failed, interrupted] }
        since: { type: string, format: date-time }
        deadline: { type: string, format: date-time }
        error: { $ref: "#/components/schemas/Problem", description: "While a send is under way, what its last attempt met." }
        asking: { type: boolean, description: "The send has failed, but its peer is still being asked, so this may change." }
        text: { type: string, description: A reply that is UTF-8. }
        base64: { type: string, contentEncoding: base64, description: A reply that is not. }
        meta: { type: object, additionalProperties: { type: string } }
        degraded: { $ref: "#/components/schemas/Degraded" }
    Resolution:
      type: object
      required: [decision]
      properties:
        decision: { enum: [done, failed, retry, dismiss] }
        caller: { type: string, description: Needed if several callers have a request with this ID. }
        message: { type: string, description: With failed. }
        text: { type: string, description: "With done: the reply." }
        base64: { type: string, contentEncoding: base64, description: "With done: a reply that is not UTF-8." }
    Pong:
      type: object
      properties:
        peer: { type: string }
        rtt_ms: { type: number }
        addr: { type: string }
        relayed: { type: boolean }
        trusted: { type: boolean, description: The peer has granted this node something. }
        draining: { type: boolean }
        ops: { type: array, items: { $ref: "#/components/schemas/Op" } }
    Op:
      type: object
      properties:
        name: { type: string }
        timeout_ms: { type: number }
        idempotent: { type: boolean }
    Names: { type: object, description: Peers' names by ID., additionalProperties: { type: string } }
    Status:
      type: object
      properties:
        id: { type: string }
        addrs: { type: array, items: { type: string } }
        draining: { type: boolean }
        names: { $ref: "#/components/schemas/Names" }
        ops: { type: array, items: { allOf: [{ $ref: "#/components/schemas/Op" }, { $ref: "#/components/schemas/Totals" }] } }
        served: { type: array, items: { $ref: "#/components/schemas/Traffic" } }
        calls: { type: array, items: { $ref: "#/components/schemas/Traffic" } }
        pools: { type: array, items: { type: object, required: [name, concurrency, queue, running, queued, overdue] } }
        breakers: { type: array, description: Those that are not closed., items: { type: object, required: [peer, op, state, wait_ms] } }
        links: { type: array, items: { type: object, required: [peer, addr, rtt_ms, relayed, draining, serves] } }
        ledger: { type: object, required: [records, bytes, interrupted] }
        outbox: { type: object, required: [sends, bytes] }
    Totals:
      type: object
      required: [requests, errors, downstream, retries, fallbacks, duplicates, p50_ms, p99_ms]
    Minute:
      type: object
      required: [requests, rate, errors, downstream, fallbacks, began, p50_ms, p99_ms]
    Traffic:
      allOf:
        - $ref: "#/components/schemas/Totals"
        - { type: object, required: [peer, op], properties: { last_minute: { $ref: "#/components/schemas/Minute" } } }
    Trace:
      type: object
      description: Its text may be any peer's. Escape it before you show it.
      properties:
        id: { $ref: "#/components/schemas/ID" }
        start: { type: string, format: date-time }
        took_ms: { type: number }
        hops:
          type: array
          items:
            type: object
            required: [request, from, to, op, depth, start_ms, arrived_ms, took_ms, queued_ms, worked_ms, attempts, replayed, began]
            properties:
              code: { $ref: "#/components/schemas/Code" }
              ran: { enum: ["no", "yes", unknown] }
              message: { type: string }
              began: { type: boolean, description: The failure is this hop's own. }
              fallback: { type: string, description: The kind of degraded reply that stood in. }
        names: { $ref: "#/components/schemas/Names" }
        gaps: { type: array, description: The nodes that did not show their part., items: { type: object, required: [peer, code] } }
        cut: { type: boolean, description: The trace is larger than what is gathered. }
    Chain:
      type: object
      description: Its text may be any peer's. Escape it before you show it.
      properties:
        nodes: { type: array, items: { type: object, required: [id, name, seen, draining, pools] } }
        edges:
          type: array
          items: { allOf: [{ $ref: "#/components/schemas/Minute" }, { type: object, required: [from, to, op, blamed] }] }
        recent: { type: array, items: { type: object, required: [trace, to, op, end, took_ms, degraded] } }
        cut: { type: boolean }
        default: { $ref: "#/components/responses/Problem" }

    Peer:
      type: object
      properties:
        id: { type: string }
        name: { type: string }
        address: { type: string }
        grants: { type: array, items: { type: string }, description: "What it may call; * is all operations." }
        configured: { type: array, items: { type: string }, description: Grants that the configuration gives at every start. }
        saved: { type: boolean }
        state: { enum: [alive, suspect, down] }
        rtt_ms: { type: number }
        relayed: { type: boolean }
        link: { type: string, description: The transport and address of the open link. }
        problem: { type: string, description: Why it is not alive. }
    Self:
      type: object
      properties:
        id: { type: string }
        addrs: { type: array, items: { type: string } }
        ready: { type: boolean }
