# The pipeline answers drift by itself. These rules call a person when that is not enough, or when it cannot run.
groups:
  - name: stream-cp
    rules:
      - alert: StreamCpServiceDown
        # Also when its target has vanished, or only standbys are left.
        expr: |
          group by (pipeline, service, stream_cp_service) (last_over_time(stream_cp_active[1d]))
          unless on (pipeline, service, stream_cp_service) stream_cp_active == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No {{ $labels.stream_cp_service }} of {{ $labels.pipeline }} is at work."

      - alert: StreamCpUnhealthy
        # The kinds that are left out have rules of their own below.
        expr: max by (pipeline, kind) (stream_cp_problem{kind!~"low-coverage|selective-labels|stuck-labels|no-labels"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} has the problem {{ $labels.kind }}; its dashboard says what to do."

      - alert: StreamCpCoverageLow
        # By chance alone the interval is under the target one time in forty, hence the margin.
        expr: stream_cp_coverage_high_ratio < stream_cp_coverage_target_ratio - 0.02
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Coverage of {{ $labels.pipeline }} is at most {{ $value | humanizePercentage }}, below its target."

      - alert: StreamCpAlarmStands
        expr: stream_cp_alarm == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "No repair has answered the {{ $labels.kind }} alarm of {{ $labels.pipeline }}."

      - alert: StreamCpRepairsFail
        expr: sum by (pipeline) (increase(stream_cp_repairs_total{result="failed"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A repair of {{ $labels.pipeline }} failed; the recalibrator's log says why."

      - alert: StreamCpRepairsPaused
        expr: stream_cp_paused == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Labels of {{ $labels.pipeline }} are selective or all one class, so tracking and repair are paused."

      - alert: StreamCpLabelsStopped
        # The monitor knows how long this stream's labels usually pause, and --stale-after overrides that.
        expr: max by (pipeline) (stream_cp_problem{kind="no-labels"}) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} gets events but no labels, so its coverage is unknown."

      - alert: StreamCpAnswersUnmonitored
        expr: min by (pipeline) (stream_cp_reporting) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "An HTTP scorer of {{ $labels.pipeline }} answers, but cannot report to the monitor; its /readyz says why."

      - alert: StreamCpLagging
        expr: max by (pipeline, service, stream_cp_service) (avg_over_time(stream_cp_lag_seconds[2m])) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.stream_cp_service }} of {{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind."

      - alert: StreamCpDeadLetters
        expr: |
          sum by (pipeline) (rate(stream_cp_dead_letters_total{stream_cp_service="scorer"}[5m]))
          / sum by (pipeline) (rate(stream_cp_events_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} refuses {{ $value | humanizePercentage }} of its events."

      - alert: StreamCpWebhookFails
        expr: sum by (pipeline) (increase(stream_cp_webhook_alerts_total{result!="sent"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Alerts of {{ $labels.pipeline }} did not reach the webhook."
