# infertap beside vLLM, on one NVIDIA GPU:
#   OTEL_EXPORTER_OTLP_ENDPOINT=https://otlp.example.com docker compose -f docker/compose.vllm.yaml up --build
#
# Compose stops them against the order of depends_on: drain, then vllm, then infertap.
name: infertap-vllm

x-infertap: &infertap
  build: {context: .., dockerfile: docker/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  vllm:
    image: docker.io/vllm/vllm-openai:${VLLM_TAG:-v0.35.0}
    command:
      - ${MODEL:-Qwen/Qwen3-0.6B}
      # Or each scrape is a line in the log. Take it out for a vLLM before 0.16.
      - --disable-access-log-for-endpoints=/health,/metrics
      - --otlp-traces-endpoint=http://infertap:4319
    # The image's own account. For a tag that has none, set VLLM_USER=0:0.
    user: ${VLLM_USER:-2000:0}
    environment:
      HOME: /home/vllm
      HF_TOKEN:
    ports: ["127.0.0.1:8000:8000"]
    # A folder that the image has, so that a new volume inherits its owner.
    volumes: ["cache:/home/vllm/.cache"]
    shm_size: 2gb
    # infertap starts first and stops last. vLLM never waits for it to be healthy.
    depends_on: [infertap]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  infertap:
    <<: *infertap
    # The container outlives a crash, so that drain stays in its network.
    command: [run, --supervise]
    # The host's name is part of service.instance.id, and would otherwise change with each new container.
    hostname: ${INSTANCE:-infertap}
    environment:
      INFERTAP_TARGETS: http://vllm:8000/metrics
      INFERTAP_SPANS__LISTEN: 0.0.0.0:4319
      INFERTAP_STATE_DIR: /var/lib/infertap
      OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-http://host.docker.internal:4318}
      OTEL_EXPORTER_OTLP_HEADERS:
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes: ["state:/var/lib/infertap"]

  # A stopping vLLM closes its port at once, so requests that end later are never counted. This service sleeps until
  # it is stopped, and then holds vLLM's stop back until vLLM is idle. It needs nothing in vLLM's image.
  drain:
    <<: *infertap
    command: [flush, --on-stop, --drain, "${DRAIN:-60s}"]
    # The sum of the two.
    stop_grace_period: ${DRAIN:-60s}15s
    # /flush is for loopback only.
    network_mode: service:infertap
    # With restart, `up` also stops it before it replaces vLLM.
    depends_on: {vllm: {condition: service_started, restart: true}}
    healthcheck: {disable: true}

volumes:
  cache:
  state:
