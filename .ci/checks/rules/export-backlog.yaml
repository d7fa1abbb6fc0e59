# For `promtool test rules`.
rule_files: [../../../monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: A backend that accepts every push, too slowly. Downsampling keeps the queue young, but never empty.
    interval: 10s
    input_series:
      - {series: 'infertap_export_queue_age_seconds{instance="chat-0", exporter="0"}', values: 20x60}
      - {series: 'infertap_export_backlog_duration_seconds{instance="chat-0", exporter="0"}', values: 0+10x60}
    alert_rule_test:
      - eval_time: 10m
        alertname: InfertapExportBacklog
        exp_alerts:
          - exp_labels: {severity: warning, instance: chat-0, exporter: "0"}
            exp_annotations:
              summary: infertap on chat-0 has held data for exporter 0 for 10m 0s
              description: The backend is down, slow or throttling. Totals are kept, and time resolution goes once the queue is full.

  - name: A backend that is sometimes late, and catches up.
    interval: 10s
    input_series:
      - {series: 'infertap_export_queue_age_seconds{instance="chat-0", exporter="0"}', values: 0x20 10+10x5 0x33}
      - {series: 'infertap_export_backlog_duration_seconds{instance="chat-0", exporter="0"}', values: 0x20 10+10x11 0x27}
    alert_rule_test:
      - {eval_time: 6m, alertname: InfertapExportBacklog, exp_alerts: []}
      - {eval_time: 10m, alertname: InfertapExportBacklog, exp_alerts: []}
