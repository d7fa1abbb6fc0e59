# No GPU needed: a simulated vLLM, infertap, VictoriaMetrics, and Grafana at http://localhost:3000.
#   docker compose -f docker/compose.demo.yaml up --build
name: infertap-demo

x-infertap: &infertap
  build: {context: .., dockerfile: docker/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *infertap
    command: [simulate, --listen, "0.0.0.0:8000", --server, "${SERVER:-vllm}"]
    healthcheck: {disable: true}

  infertap:
    <<: *infertap
    hostname: demo
    environment:
      INFERTAP_TARGETS: http://server:8000/metrics
      OTEL_EXPORTER_OTLP_ENDPOINT: http://victoriametrics:8428/opentelemetry
      OTEL_METRIC_EXPORT_INTERVAL: "5000"
    # It stops before these, so its last scrape and push still find them.
    depends_on: [server, victoriametrics]

  victoriametrics:
    image: docker.io/victoriametrics/victoria-metrics:v1.112.0
    command: [-opentelemetry.usePrometheusNaming, -search.latencyOffset=5s]

  grafana:
    image: docker.io/grafana/grafana:11.6.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/infertap.json
    depends_on: [victoriametrics]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/infertap.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/infertap.yaml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/infertap.json:ro
