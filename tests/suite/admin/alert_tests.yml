rule_files: [../../../configs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: wasmill_dead_letters_total{pipeline="quiet"}
        values: 0x60
      - series: wasmill_dead_letters_total{pipeline="later"}
        values: 0x30 1x30
      - series: wasmill_dead_letters_total{pipeline="at-once"}
        values: 1x60
    alert_rule_test:
      - alertname: WasmillDeadLetters
        eval_time: 5m
        exp_alerts:
          - exp_labels: { pipeline: at-once, severity: warning }
            exp_annotations: { summary: at-once has new dead letters; see wasmill dlq list }
      - alertname: WasmillDeadLetters
        eval_time: 35m
        exp_alerts:
          - exp_labels: { pipeline: later, severity: warning }
            exp_annotations: { summary: later has new dead letters; see wasmill dlq list }
      - alertname: WasmillDeadLetters
        eval_time: 55m
