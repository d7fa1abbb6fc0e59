targets:
  - url: http://127.0.0.1:8000/metrics
exporters:
  - endpoint: http://otel-collector.observability:4318
state_dir: /var/lib/infertap
resource:
  service.namespace: ${K8S_NAMESPACE_NAME:-default}
