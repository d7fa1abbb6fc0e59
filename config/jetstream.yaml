# yaml-language-server: $schema=infertap.schema.json
# infertap beside JetStream:  infertap run --config config/jetstream.yaml
# docs/settings.md lists every key. Remove the # that touches a key to use it.

targets:
  # JetStream opens no metrics port until it is given one: start it with prometheus_port=9100.
  - url: http://127.0.0.1:9100/metrics
    server: jetstream
    # Used where the server's metrics name no model.
    #model: gemma-7b

metrics:
  # Only what the dashboard and the alerts use; `full` keeps everything. `infertap cost` counts the series.
  profile: essential
  # The value of gen_ai.operation.name. JetStream completes plain text.
  operation: text_completion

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
