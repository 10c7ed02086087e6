# For `promtool test rules`. In each case the pipeline "ill" must raise the alert, and "well" must not.
rule_files: [../../services/prometheus/rules.yml]
evaluation_interval: 1m
tests:
  - name: a service that vanished or only stands by is down, and one with a leader is not
    interval: 1m
    input_series:
      - { series: 'stream_cp_active{pipeline="ill", stream_cp_service="scorer"}', values: 1 1 stale }
      - { series: 'stream_cp_active{pipeline="ill", stream_cp_service="monitor"}', values: 1 1 0x20 }
      - { series: 'stream_cp_active{pipeline="well", stream_cp_service="monitor", instance="a"}', values: 0x20 }
      - { series: 'stream_cp_active{pipeline="well", stream_cp_service="monitor", instance="b"}', values: 1x20 }
    alert_rule_test:
      - { alertname: StreamCpServiceDown, eval_time: 4m }
      - alertname: StreamCpServiceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pipeline: ill, stream_cp_service: scorer, severity: critical }
            exp_annotations: { summary: No scorer of ill is at work. }
          - exp_labels: { pipeline: ill, stream_cp_service: monitor, severity: critical }
            exp_annotations: { summary: No monitor of ill is at work. }

  - name: low coverage fires only if it is clear and is not repaired
    interval: 1m
    input_series:
      - { series: 'stream_cp_coverage_high_ratio{pipeline="ill"}', values: 0.7x20 }
      - { series: 'stream_cp_coverage_target_ratio{pipeline="ill"}', values: 0.9x20 }
      - { series: 'stream_cp_coverage_high_ratio{pipeline="well"}', values: 0.5x5 0.895x15 }
      - { series: 'stream_cp_coverage_target_ratio{pipeline="well"}', values: 0.9x20 }
    alert_rule_test:
      - alertname: StreamCpCoverageLow
        eval_time: 18m
        exp_alerts:
          - exp_labels: { pipeline: ill, severity: critical }
            exp_annotations: { summary: "Coverage of ill is at most 70%, below its target." }

  - name: repairs that do not come, fail or are paused
    interval: 1m
    input_series:
      - { series: 'stream_cp_alarm{pipeline="ill", kind="set-size"}', values: 1x70 }
      - { series: 'stream_cp_alarm{pipeline="well", kind="set-size"}', values: 1x20 0x50 }
      - { series: 'stream_cp_repairs_total{pipeline="ill", result="failed"}', values: 0x30 1x40 }
      - { series: 'stream_cp_repairs_total{pipeline="well", result="refused"}', values: 0x30 1x40 }
      - { series: 'stream_cp_paused{pipeline="ill"}', values: 1x70 }
      - { series: 'stream_cp_paused{pipeline="well"}', values: 0x70 }
    alert_rule_test:
      - alertname: StreamCpAlarmStands
        eval_time: 65m
        exp_alerts:
          - exp_labels: { pipeline: ill, kind: set-size, severity: warning }
            exp_annotations: { summary: No repair has answered the set-size alarm of ill. }
      - alertname: StreamCpRepairsFail
        eval_time: 65m
        exp_alerts:
          - exp_labels: { pipeline: ill, severity: warning }
            exp_annotations: { summary: A repair of ill failed; the recalibrator's log says why. }
      - alertname: StreamCpRepairsPaused
        eval_time: 65m
        exp_alerts:
          - exp_labels: { pipeline: ill, severity: warning }
            exp_annotations:
              summary: Labels of ill are selective or all one class, so tracking and repair are paused.

  - name: each problem of the monitor's health that lasts raises one alert
    interval: 1m
    input_series:
      - { series: 'stream_cp_problem{pipeline="ill", kind="no-labels"}', values: 1x70 }
      - { series: 'stream_cp_problem{pipeline="ill", kind="no-scorer"}', values: 1x70 }
      - { series: 'stream_cp_problem{pipeline="well", kind="no-labels"}', values: 0x70 }
      - { series: 'stream_cp_problem{pipeline="well", kind="no-scorer"}', values: 0x64 1 0x4 }
    alert_rule_test:
      - alertname: StreamCpUnhealthy
        eval_time: 65m
        exp_alerts:
          - exp_labels: { pipeline: ill, kind: no-scorer, severity: critical }
            exp_annotations: { summary: ill has the problem no-scorer; its dashboard says what to do. }
      - alertname: StreamCpLabelsStopped
        eval_time: 65m
        exp_alerts:
          - exp_labels: { pipeline: ill, severity: warning }
            exp_annotations: { summary: "ill gets events but no labels, so its coverage is unknown." }

  - name: lag, dead letters and lost alerts
    interval: 1m
    input_series:
      - { series: 'stream_cp_lag_seconds{pipeline="ill", stream_cp_service="scorer"}', values: 120x20 }
      - { series: 'stream_cp_lag_seconds{pipeline="well", stream_cp_service="scorer"}', values: 0x12 500 0x7 }
      - { series: 'stream_cp_events_total{pipeline="ill", stream_cp_service="scorer"}', values: 0+1000x20 }
      - { series: 'stream_cp_dead_letters_total{pipeline="ill", stream_cp_service="scorer"}', values: 0+50x20 }
      - { series: 'stream_cp_events_total{pipeline="well", stream_cp_service="scorer"}', values: 0+1000x20 }
      - { series: 'stream_cp_dead_letters_total{pipeline="well", stream_cp_service="scorer"}', values: 0+1x20 }
      - { series: 'stream_cp_webhook_alerts_total{pipeline="ill", result="dropped"}', values: 0x5 1x15 }
      - { series: 'stream_cp_webhook_alerts_total{pipeline="well", result="sent"}', values: 0x5 1x15 }
    alert_rule_test:
      - alertname: StreamCpLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: ill, stream_cp_service: scorer, severity: warning }
            exp_annotations: { summary: The scorer of ill is 2m 0s behind. }
      - alertname: StreamCpDeadLetters
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: ill, severity: warning }
            exp_annotations: { summary: ill refuses 5% of its events. }
      - alertname: StreamCpWebhookFails
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: ill, severity: warning }
            exp_annotations: { summary: Alerts of ill did not reach the webhook. }

  - name: one HTTP scorer that cannot report is enough, and a short outage is not
    interval: 1m
    input_series:
      - { series: 'stream_cp_reporting{pipeline="ill", instance="a"}', values: 1x20 }
      - { series: 'stream_cp_reporting{pipeline="ill", instance="b"}', values: 0x20 }
      - { series: 'stream_cp_reporting{pipeline="well"}', values: 1x7 0x12 }
    alert_rule_test:
      - alertname: StreamCpAnswersUnmonitored
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pipeline: ill, severity: critical }
            exp_annotations:
              summary: An HTTP scorer of ill answers, but cannot report to the monitor; its /readyz says why.
