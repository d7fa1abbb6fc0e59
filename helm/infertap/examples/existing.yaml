# The settings alone, for pods that get infertap from the named templates or the patch.
# Here Prometheus collects the metrics, and nothing is pushed.
mode: existing

settings:
  targets:
    - url: http://127.0.0.1:8000/metrics
  exporters: []

podMonitor:
  enabled: true
