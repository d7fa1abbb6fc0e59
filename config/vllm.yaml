# yaml-language-server: $schema=infertap.schema.json
# infertap beside vLLM:  infertap run --config config/vllm.yaml
# docs/settings.md lists every key. Remove the # that touches a key to use it.

targets:
  # vLLM serves metrics on its API port, unless started with --disable-log-stats.
  # From 0.16, --disable-access-log-for-endpoints=/health,/metrics keeps the scrapes out of its log.
  - url: http://127.0.0.1:8000/metrics
    server: vllm
    # The version is recognised from the page. To pin it:
    #version: "0.10.2"

scrape:
  # vLLM answers scrapes in the process that streams tokens, so an idle server is read less often.
  interval: 1s
  idle_interval: 5s

metrics:
  # Only what the dashboard and the alerts use; `full` keeps everything. `infertap cost` counts the series.
  profile: essential
  #include: [inference.inter_token_latency]

# For exact latencies and exemplars, start vLLM with --otlp-traces-endpoint http://127.0.0.1:4319.
#spans: {listen: "127.0.0.1:4319"}

exporters:
  - endpoint: http://127.0.0.1:4318
    protocol: http/protobuf
    # exponential is cheaper and finer still, where the backend stores it as one series.
    histograms: compact
    # Datadog, Dynatrace and Elasticsearch need delta.
    temporality: cumulative
    #headers: {api-key: "${OTLP_API_KEY}"}

#resource: {deployment.environment.name: production}

# Keeps totals and undelivered data across a restart of infertap.
#state_dir: /var/lib/infertap
