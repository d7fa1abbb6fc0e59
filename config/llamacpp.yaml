# yaml-language-server: $schema=infertap.schema.json
# infertap beside llama.cpp:  infertap run --config config/llamacpp.yaml
# docs/settings.md lists every key. Remove the # that touches a key to use it.

targets:
  # llama-server serves metrics on its API port, when started with --metrics.
  # In router mode add ?model=NAME&autoload=false. Scrapes can defeat --sleep-idle-seconds.
  - url: http://127.0.0.1:8080/metrics
    server: llamacpp
    # The page names no model.
    #model: qwen

metrics:
  # Only what the dashboard and the alerts use; `full` keeps everything. `infertap cost` counts the series.
  profile: essential
  # With `full`, mapped families also go out as llamacpp.*, for dashboards built on those names. New ones need none.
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
