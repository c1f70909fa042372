# For `promtool test rules`.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'unskew_request_duration_seconds_bucket{instance="a",method="Events/Read",le="0.25"}', values: 0+60x200 }
      - { series: 'unskew_request_duration_seconds_bucket{instance="a",method="Events/Read",le="0.5"}', values: 0+120x200 }
      - { series: 'unskew_request_duration_seconds_bucket{instance="a",method="Events/Read",le="+Inf"}', values: 0+120x200 }
      - { series: 'unskew_request_duration_seconds_bucket{instance="b",method="Events/Read",le="0.25"}', values: 0+60x200 }
      - { series: 'unskew_request_duration_seconds_bucket{instance="b",method="Events/Read",le="0.5"}', values: 0+60x200 }
      - { series: 'unskew_request_duration_seconds_bucket{instance="b",method="Events/Read",le="+Inf"}', values: 0+60x200 }
    alert_rule_test:
      - { eval_time: 1m, alertname: UnskewP99IsUp }
      - eval_time: 2h
        alertname: UnskewP99IsUp
        exp_alerts:
          - exp_labels: { severity: page, runbook: p99-is-up, instance: a, method: Events/Read }
            exp_annotations: { summary: "The p99 of Events/Read on a is over 250 ms." }
  - interval: 1m
    input_series:
      - { series: 'unskew_disk_bytes{instance="a"}', values: 0+1000000000x200 }
    alert_rule_test:
      - { eval_time: 1m, alertname: UnskewDiskIsFilling }
      - eval_time: 2h
        alertname: UnskewDiskIsFilling
        exp_alerts:
          - exp_labels: { severity: warning, runbook: a-disk-is-filling }
            exp_annotations: { summary: "At this rate the store outgrows its room within three days." }
  - interval: 1m
    input_series:
      - { series: 'unskew_gate_refused_total{instance="a",class="write",namespace="chat"}', values: 0+600x200 }
      - { series: 'unskew_gate_refused_total{instance="a",class="write",namespace="calm"}', values: 5+0x200 }
    alert_rule_test:
      - { eval_time: 1m, alertname: UnskewRefusesForLoad }
      - eval_time: 2h
        alertname: UnskewRefusesForLoad
        exp_alerts:
          - exp_labels: { severity: page, runbook: requests-are-refused, instance: a, namespace: chat }
            exp_annotations: { summary: "a refuses requests of chat for the load." }
  - interval: 1m
    input_series:
      - { series: 'up{job="unskew",instance="a"}', values: 1 1 0+0x200 }
      - { series: 'up{job="unskew",instance="b"}', values: 1+0x200 }
    alert_rule_test:
      - { eval_time: 1m, alertname: UnskewNodeIsGone }
      - eval_time: 2h
        alertname: UnskewNodeIsGone
        exp_alerts:
          - exp_labels: { severity: page, runbook: a-node-is-gone, instance: a, job: unskew }
            exp_annotations: { summary: "a is down, or not ready." }
