# infertap beside vLLM, on one NVIDIA GPU:
#   OTEL_EXPORTER_OTLP_ENDPOINT=https://otlp.example.com docker compose -f docker/compose.vllm.yaml up --build
name: infertap-vllm

services:
  vllm:
    image: docker.io/vllm/vllm-openai:${VLLM_TAG:-v0.35.0}
    command:
      - --model=${MODEL:-Qwen/Qwen3-0.6B}
      # Or each scrape is a line in the log. Take it out for a vLLM before 0.16.
      - --disable-access-log-for-endpoints=/health,/metrics
      - --otlp-traces-endpoint=http://infertap:4319
    environment:
      HF_TOKEN:
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["models:/root/.cache/huggingface"]
    shm_size: 2gb
    # infertap starts first and stops last. vLLM never waits for it to be healthy.
    depends_on: [infertap]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  infertap:
    build: {context: .., dockerfile: docker/Dockerfile}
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
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  models:
  state:
