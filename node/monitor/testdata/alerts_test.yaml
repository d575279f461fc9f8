rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: only the hop where failures begin is critical
    interval: 1m
    input_series:
      - { series: 'wilco_calls_total{job="w",instance="n",peer="c",op="write"}', values: 0+100x30 }
      - { series: 'wilco_calls_failed_total{job="w",instance="n",peer="c",op="write",code="deadline",origin="here"}', values: 0+20x30 }
      - { series: 'wilco_calls_total{job="w",instance="n",peer="d",op="plan"}', values: 0+100x30 }
      - { series: 'wilco_calls_failed_total{job="w",instance="n",peer="d",op="plan",code="failed",origin="downstream"}', values: 0+50x30 }
      - { series: 'wilco_calls_failed_total{job="w",instance="n",peer="d",op="plan",code="cancelled",origin="here"}', values: 0+30x30 }
      - { series: 'wilco_calls_failed_total{job="w",instance="n",peer="d",op="plan",code="busy",origin="here"}', values: 0+4x30 }
    alert_rule_test:
      - eval_time: 30m
        alertname: WilcoHopFailing
        exp_alerts:
          - exp_labels: { job: w, instance: "n", severity: critical, peer: c, op: write }
            exp_annotations: { summary: "20% of calls of write on c fail on that hop" }

  - name: failures that are passed on
    interval: 1m
    input_series:
      - { series: 'wilco_requests_total{job="w",instance="n",peer="a",op="plan"}', values: 0+120x30 }
      - { series: 'wilco_requests_failed_total{job="w",instance="n",peer="a",op="plan",code="failed",origin="downstream"}', values: 0+60x30 }
      - { series: 'wilco_requests_failed_total{job="w",instance="n",peer="a",op="plan",code="failed",origin="here"}', values: 0+60x30 }
      - { series: 'wilco_requests_failed_total{job="w",instance="n",peer="(other)",op="(other)",code="denied",origin="here"}', values: 0+900x30 }
    alert_rule_test:
      - eval_time: 30m
        alertname: WilcoErrorsPropagating
        exp_alerts:
          - exp_labels: { job: w, instance: "n", severity: warning, op: plan }
            exp_annotations: { summary: "plan passes failures from downstream on to its callers; give its calls a fallback" }
    promql_expr_test:
      - eval_time: 30m
        expr: wilco:error_propagation:ratio5m
        exp_samples: [{ labels: 'wilco:error_propagation:ratio5m{job="w",instance="n"}', value: 0.5 }]

  - name: breakers, fallbacks and budgets, beside ones that have mended
    interval: 1m
    input_series:
      - { series: 'wilco_breakers_open{job="w",instance="n",peer="c"}', values: 1x30 }
      - { series: 'wilco_breakers_open{job="w",instance="n",peer="d",op="plan"}', values: 1x20 0x10 }
      - { series: 'wilco_calls_total{job="w",instance="n",peer="c",op="write"}', values: 0+100x30 }
      - { series: 'wilco_fallbacks_total{job="w",instance="n",peer="c",op="write",kind="cached"}', values: 0+30x30 }
      - { series: 'wilco_calls_total{job="w",instance="n",peer="d",op="plan"}', values: 0+100x30 }
      - { series: 'wilco_fallbacks_total{job="w",instance="n",peer="d",op="plan",kind="static"}', values: 0+5x30 }
      - { series: 'wilco_retries_denied_total{job="w",instance="n",peer="c",op="write"}', values: 0+3x30 }
      - { series: 'wilco_retries_denied_total{job="w",instance="n",peer="d",op="plan"}', values: 7x30 }
    alert_rule_test:
      - eval_time: 30m
        alertname: WilcoBreakerOpen
        exp_alerts:
          - exp_labels: { job: w, instance: "n", severity: warning, peer: c }
            exp_annotations: { summary: "The breaker of c (all operations) has not closed" }
      - eval_time: 30m
        alertname: WilcoRepliesDegraded
        exp_alerts:
          - exp_labels: { job: w, instance: "n", severity: warning, peer: c, op: write }
            exp_annotations: { summary: "Fallbacks stand in for write on c" }
      - eval_time: 30m
        alertname: WilcoRetryBudgetSpent
        exp_alerts:
          - exp_labels: { job: w, instance: "n", severity: warning, peer: c, op: write }
            exp_annotations: { summary: "Calls to c need more retries than its budget allows" }

  - name: an operation near its timeout
    interval: 1m
    input_series:
      - { series: 'wilco_requests_duration_seconds_sum{job="w",instance="n",peer="a",op="slow",phase="total"}', values: 0+80x30 }
      - { series: 'wilco_requests_duration_seconds_count{job="w",instance="n",peer="a",op="slow",phase="total"}', values: 0+10x30 }
      - { series: 'wilco_op_timeout_seconds{job="w",instance="n",op="slow"}', values: 10x30 }
      - { series: 'wilco_requests_duration_seconds_sum{job="w",instance="n",peer="a",op="quick",phase="total"}', values: 0+80x30 }
      - { series: 'wilco_requests_duration_seconds_count{job="w",instance="n",peer="a",op="quick",phase="total"}', values: 0+10x30 }
      - { series: 'wilco_op_timeout_seconds{job="w",instance="n",op="quick"}', values: 60x30 }
    alert_rule_test:
      - eval_time: 30m
        alertname: WilcoNearTimeout
        exp_alerts:
          - exp_labels: { job: w, instance: "n", severity: warning, op: slow }
            exp_annotations: { summary: "slow takes over half its timeout on average; see wilco status" }

  - name: pools
    interval: 1m
    input_series:
      - { series: 'wilco_pool_queued{job="w",instance="n",pool="full"}', values: 9x30 }
      - { series: 'wilco_pool_queue_limit{job="w",instance="n",pool="full"}', values: 10x30 }
      - { series: 'wilco_pool_overdue{job="w",instance="n",pool="full"}', values: 1x30 }
      - { series: 'wilco_pool_queued{job="w",instance="n",pool="roomy"}', values: 2x30 }
      - { series: 'wilco_pool_queue_limit{job="w",instance="n",pool="roomy"}', values: 10x30 }
      - { series: 'wilco_pool_overdue{job="w",instance="n",pool="roomy"}', values: 0x28 1 1 }
      - { series: 'wilco_pool_queued{job="w",instance="n",pool="none"}', values: 0x30 }
      - { series: 'wilco_pool_queue_limit{job="w",instance="n",pool="none"}', values: 0x30 }
      - { series: 'wilco_pool_overdue{job="w",instance="n",pool="none"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 30m
        alertname: WilcoQueueFilling
        exp_alerts:
          - exp_labels: { job: w, instance: "n", severity: warning, pool: full }
            exp_annotations: { summary: "The queue of pool full is nearly full" }
      - eval_time: 30m
        alertname: WilcoHandlerOverdue
        exp_alerts:
          - exp_labels: { job: w, instance: "n", severity: warning, pool: full }
            exp_annotations: { summary: "A handler in pool full ignores its cancel; see wilco status" }

  - name: stores that need someone
    interval: 1m
    input_series:
      - { series: 'wilco_ledger_interrupted{job="w",instance="n"}', values: 2x30 }
      - { series: 'wilco_outbox_sends{job="w",instance="n"}', values: 200+10x30 }
    alert_rule_test:
      - eval_time: 30m
        alertname: WilcoRequestsInterrupted
        exp_alerts:
          - exp_labels: { job: w, instance: "n", severity: warning }
            exp_annotations: { summary: "A crash cut requests short; see wilco requests and wilco resolve" }
      - eval_time: 30m
        alertname: WilcoOutboxGrowing
        exp_alerts:
          - exp_labels: { job: w, instance: "n", severity: warning }
            exp_annotations: { summary: "Sends are queued faster than they are delivered; see wilco requests" }

  - name: stores that are well
    interval: 1m
    input_series:
      - { series: 'wilco_ledger_interrupted{job="w",instance="n"}', values: 0x30 }
      - { series: 'wilco_outbox_sends{job="w",instance="n"}', values: 900-10x30 }
    alert_rule_test:
      - { eval_time: 30m, alertname: WilcoRequestsInterrupted, exp_alerts: [] }
      - { eval_time: 30m, alertname: WilcoOutboxGrowing, exp_alerts: [] }
