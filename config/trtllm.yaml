# yaml-language-server: $schema=infertap.schema.json
# infertap beside trtllm-serve:  infertap run --config config/trtllm.yaml
# docs/settings.md lists every key. Remove the # that touches a key to use it.

targets:
  # This page needs return_perf_metrics: true, and its gauges enable_iter_perf_stats: true.
  # Never scrape /metrics: it is JSON, and reading it empties it.
  - url: http://127.0.0.1:8000/prometheus/metrics
    server: trtllm

metrics:
  # Only what the dashboard and the alerts use; `full` keeps everything. `infertap cost` counts the series.
  profile: essential
  # With `full`, mapped families also go out as trtllm_*, for dashboards built on those names. New ones need none.
  #old_names: false
  unmapped: keep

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
