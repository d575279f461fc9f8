# Alert rules for Prometheus. Each fires on the node, and names the hop, where
# the trouble is: a failure that is only passed on pages nobody a second time.
groups:
  - name: wilco
    rules:
      # The share of a node's failed requests that it only passed on from downstream.
      - record: wilco:error_propagation:ratio5m
        expr: |
          sum by (job, instance) (rate(wilco_requests_failed_total{origin="downstream"}[5m]))
            / sum by (job, instance) (rate(wilco_requests_failed_total{op!="(other)"}[5m]))

      - alert: WilcoHopFailing
        expr: |
          sum by (job, instance, peer, op) (rate(wilco_calls_failed_total{origin="here", code!="cancelled"}[5m]))
            / sum by (job, instance, peer, op) (rate(wilco_calls_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls of {{ $labels.op }} on {{ $labels.peer }} fail on that hop"

      - alert: WilcoErrorsPropagating
        expr: |
          sum by (job, instance, op) (rate(wilco_requests_failed_total{origin="downstream"}[5m]))
            / sum by (job, instance, op) (rate(wilco_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.op }} passes failures from downstream on to its callers; give its calls a fallback"

      - alert: WilcoBreakerOpen
        expr: wilco_breakers_open > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The breaker of {{ $labels.peer }} ({{ or $labels.op \"all operations\" }}) has not closed"

      - alert: WilcoRepliesDegraded
        expr: |
          sum by (job, instance, peer, op) (rate(wilco_fallbacks_total[5m]))
            / sum by (job, instance, peer, op) (rate(wilco_calls_total[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Fallbacks stand in for {{ $labels.op }} on {{ $labels.peer }}"

      - alert: WilcoRetryBudgetSpent
        expr: rate(wilco_retries_denied_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Calls to {{ $labels.peer }} need more retries than its budget allows"

      - alert: WilcoNearTimeout
        expr: |
          sum by (job, instance, op) (rate(wilco_requests_duration_seconds_sum{phase="total"}[15m]))
            / sum by (job, instance, op) (rate(wilco_requests_duration_seconds_count{phase="total"}[15m]))
            > on (job, instance, op) 0.5 * wilco_op_timeout_seconds
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.op }} takes over half its timeout on average; see wilco status"

      - alert: WilcoQueueFilling
        expr: wilco_pool_queued / (wilco_pool_queue_limit > 0) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The queue of pool {{ $labels.pool }} is nearly full"

      - alert: WilcoHandlerOverdue
        expr: wilco_pool_overdue > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A handler in pool {{ $labels.pool }} ignores its cancel; see wilco status"

      - alert: WilcoRequestsInterrupted
        expr: wilco_ledger_interrupted > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A crash cut requests short; see wilco requests and wilco resolve"

      - alert: WilcoOutboxGrowing
        expr: wilco_outbox_sends > 100 and deriv(wilco_outbox_sends[15m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Sends are queued faster than they are delivered; see wilco requests"
