targets:
  - url: http://127.0.0.1:8000/metrics
exporters:
  - endpoint: http://otel-collector.observability:4318
state_dir: /var/lib/infertap
