# yaml-language-server: $schema=infertap.schema.json
# infertap beside NVIDIA Dynamo:  infertap run --config config/dynamo.yaml
# docs/settings.md lists every key. Remove the # that touches a key to use it.

targets:
  # The frontend sees each request whole, so take latencies and counts from it.
  - url: http://127.0.0.1:8000/metrics
    server: dynamo
  # A worker serves metrics on DYN_SYSTEM_PORT, and has its engine's queues and cache.
  # A prefill worker's page shows its role; a decode worker needs the setting.
  #- {url: "http://127.0.0.1:9090/metrics", server: dynamo, role: decode}

metrics:
  # Only what the dashboard and the alerts use; `full` keeps everything. `infertap cost` counts the series.
  profile: essential
  # With `full`, mapped families also go out as dynamo_*, for dashboards built on those names. New ones need none.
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
