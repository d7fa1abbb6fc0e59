# yaml-language-server: $schema=infertap.schema.json
# infertap beside SGLang:  infertap run --config config/sglang.yaml
# docs/settings.md lists every key. Remove the # that touches a key to use it.

targets:
  # SGLang serves metrics on its API port, when started with --enable-metrics.
  - url: http://127.0.0.1:30000/metrics
    server: sglang

metrics:
  # Only what the dashboard and the alerts use; `full` keeps everything. `infertap cost` counts the series.
  profile: essential
  # With `full`, families that no schema knows go out as sglang.*; drop leaves them out.
  unmapped: keep
  #exclude: ["sglang.*"]

exporters:
  - endpoint: http://127.0.0.1:4318
    protocol: http/protobuf
    # exponential is cheaper and finer still, where the backend stores it as one series.
    histograms: compact
    # Datadog, Dynatrace and Elasticsearch need delta.
    temporality: cumulative
    #headers: {api-key: "${OTLP_API_KEY}"}

# Keeps totals and undelivered data across a restart of infertap.
#state_dir: /var/lib/infertap
