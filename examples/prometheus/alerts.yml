# Alerts for Prometheus. Each points to its section of docs/operating/runbook.md. The job is taken to be called unskew.
groups:
  - name: unskew
    rules:
      - alert: UnskewP99IsUp
        # Streams and the calls that manage a cluster are slow by nature.
        expr: |
          histogram_quantile(0.99, sum by (instance, method, le) (rate(unskew_request_duration_seconds_bucket{
            method=~"Events/(Read|Get|Write)|Records/(Get|GetMany|Put)|Sets/(Add|Contains|Count)|Feeds/(Timeline|Post)|get|set|sadd|sismember"
          }[5m]))) > 0.25
        for: 10m
        labels: { severity: page, runbook: p99-is-up }
        annotations: { summary: "The p99 of {{ $labels.method }} on {{ $labels.instance }} is over 250 ms." }

      - alert: UnskewDiskIsFilling
        # Set 1e12 to the bytes that the store may take: on Cassandra, half of all disks of a data centre.
        expr: max(predict_linear(unskew_disk_bytes[6h], 3 * 86400)) > 1e12
        for: 1h
        labels: { severity: warning, runbook: a-disk-is-filling }
        annotations: { summary: At this rate the store outgrows its room within three days. }

      - alert: UnskewRefusesForLoad
        expr: sum by (instance, namespace) (rate(unskew_gate_refused_total[5m])) > 1
        for: 5m
        labels: { severity: page, runbook: requests-are-refused }
        annotations: { summary: "{{ $labels.instance }} refuses requests of {{ $labels.namespace }} for the load." }

      - alert: UnskewRefusesTokens
        expr: sum by (instance) (rate(unskew_request_errors_total{code=~"unauthenticated|permission_denied"}[5m])) > 1
        for: 10m
        labels: { severity: warning, runbook: requests-are-refused }
        annotations: { summary: "{{ $labels.instance }} refuses tokens." }

      - alert: UnskewRequestsFail
        expr: sum by (instance, code) (rate(unskew_request_errors_total{code=~"unavailable|unknown|data_loss|internal"}[5m])) > 0.1
        for: 5m
        labels: { severity: page, runbook: requests-are-refused }
        annotations: { summary: "Requests on {{ $labels.instance }} fail as {{ $labels.code }}." }

      - alert: UnskewNodeIsGone
        expr: up{job="unskew"} == 0 or unskew_ready == 0
        for: 2m
        labels: { severity: page, runbook: a-node-is-gone }
        annotations: { summary: "{{ $labels.instance }} is down, or not ready." }

      - alert: UnskewNodesCannotCallEachOther
        expr: max(unskew_failing_members + unskew_unreachable_members + unskew_outdated_members) > 0
        for: 5m
        labels: { severity: warning, runbook: a-node-is-gone }
        annotations: { summary: "Some members cannot call others, or are too old for the store." }

      - alert: UnskewClockIsWrong
        expr: unskew_clock_error_seconds > 0.25
        for: 5m
        labels: { severity: warning, runbook: a-node-is-gone }
        annotations: { summary: "{{ $labels.instance }} sees a clock that is wrong." }

      - alert: UnskewSplitsFail
        expr: max(unskew_splits{state="failed"}) > 0 or sum(increase(unskew_shadow_differences_total[1h])) > 0
        for: 30m
        labels: { severity: warning, runbook: p99-is-up }
        annotations: { summary: "A split has failed, or differs from its rows." }

      - alert: UnskewFanOutLags
        expr: max(unskew_fan_out_lag_seconds) > 300
        for: 10m
        labels: { severity: warning, runbook: p99-is-up }
        annotations: { summary: Posts take over five minutes to reach their timelines. }
