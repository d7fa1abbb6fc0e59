# yaml-language-server: $schema=infertap.schema.json
# infertap beside Triton:  infertap run --config config/triton.yaml
# docs/settings.md lists every key. Remove the # that touches a key to use it.

targets:
  # Metrics have a port of their own. A model on the vLLM backend reports tokens and their
  # latencies only with the parameter REPORT_CUSTOM_METRICS in its config.pbtxt:
  # "true", or "yes" before release 24.12.
  - url: http://127.0.0.1:8002/metrics
    server: triton

metrics:
  # Only what the dashboard and the alerts use; `full` keeps everything. `infertap cost` counts the series.
  profile: essential
  # The latency of every model, also of those that make no tokens.
  #include: [triton.request.duration]
  # Triton stops its clock when an asynchronous model, such as the vLLM backend, takes the request.
  # List only the models that answer before they return: their request time is their whole latency.
  synchronous_models: []
  #models: {exclude: ["preprocess*", "postprocess*"]}

# For exact latencies, have Triton send OpenTelemetry traces to http://127.0.0.1:4319/v1/traces.
#spans: {listen: "127.0.0.1:4319"}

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
