# Prometheus alert rules for wasmill. docs/operations.md says what to do about each.
groups:
  - name: wasmill
    rules:
      - alert: WasmillRecordsLost
        # The second half catches a loss that a new process found before its first scrape.
        expr: increase(wasmill_records_lost_total[15m]) > 0 or (wasmill_records_lost_total > 0 unless wasmill_records_lost_total offset 15m)
        labels: { severity: critical }
        annotations:
          summary: The broker deleted input of {{ $labels.pipeline }} before it was processed
      - alert: WasmillDeadLetters
        expr: increase(wasmill_dead_letters_total[15m]) > 0 or (wasmill_dead_letters_total > 0 unless wasmill_dead_letters_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has new dead letters; see wasmill dlq list"
      - alert: WasmillSessionsHeld
        expr: sum by (job, pipeline) (wasmill_held_sessions) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} sessions of {{ $labels.pipeline }} wait behind dead letters"
      - alert: WasmillSessionStuck
        expr: wasmill_longest_wait_seconds > 300
        labels: { severity: warning }
        annotations:
          summary: A record of {{ $labels.pipeline }} has been under way for over 5 minutes; see wasmill status
      - alert: WasmillFallingBehind
        expr: wasmill_oldest_unfinished_seconds > 300 and on (job, pipeline) sum by (job, pipeline) (deriv(wasmill_lag_records[10m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is over 5 minutes behind, and its lag is growing"
      - alert: WasmillUpstreamDown
        expr: wasmill_breaker_open == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Calls to {{ $labels.upstream }} are waiting out an outage
      - alert: WasmillOutboxStuck
        expr: wasmill_outbox_failing == 1 or wasmill_outbox_refused_rows > 0 or wasmill_outbox_oldest_seconds > 300
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Rows of the outbox are not reaching Kafka; see wasmill status
      - alert: WasmillNotReady
        expr: wasmill_ready == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot join its group, restore or commit; see wasmill status"
      - alert: WasmillCanaryWithdrawn
        expr: wasmill_canary_withdrawn == 1
        labels: { severity: warning }
        annotations:
          summary: The canary of {{ $labels.pipeline }}/{{ $labels.stage }} failed, and takes no sessions
      - alert: WasmillAbsent
        expr: absent(wasmill_ready)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No wasmill process is being scraped
