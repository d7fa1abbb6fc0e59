# vLLM on one NVIDIA GPU. Its metrics are on unless it is given --disable-log-stats.
settings:
  targets:
    - {url: "http://127.0.0.1:8000/metrics", server: vllm}
  metrics:
    profile: essential
  exporters:
    - endpoint: http://otel-collector.observability:4318
      histograms: compact

server:
  kind: vllm
  image: docker.io/vllm/vllm-openai:v0.35.0
  command: [vllm, serve]
  args:
    - Qwen/Qwen3-0.6B
    - --port=8000
    # Or each scrape is a line in the log. Take it out for a vLLM before 0.16.
    - --disable-access-log-for-endpoints=/health,/metrics
  # true: exact latencies, from vLLM's request spans.
  spans: false
  # The image's own account, vllm. Its caches are writable for group 0.
  securityContext: {runAsUser: 2000, runAsGroup: 0}
  env:
    # For an older image, which has no such account.
    - {name: USER, value: vllm}
    - {name: HOME, value: /home/vllm}
    - name: HF_TOKEN
      valueFrom: {secretKeyRef: {name: huggingface, key: token, optional: true}}
  ports:
    - {name: http, containerPort: 8000}
  resources:
    requests: {cpu: "4", memory: 16Gi}
    limits: {nvidia.com/gpu: 1}
  # Up to 30 minutes to download and load the model.
  startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 10, failureThreshold: 180}
  readinessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 5}
  livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 5, failureThreshold: 6}
  volumeMounts:
    - {name: home, mountPath: /home/vllm}
    - {name: shm, mountPath: /dev/shm}

pod:
  terminationGracePeriodSeconds: 60
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  volumes:
    - {name: home, emptyDir: {}}
    - {name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
