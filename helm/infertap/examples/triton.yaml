# Triton on one NVIDIA GPU, with its model repository on the PersistentVolumeClaim triton-models.
# A model on the vLLM backend reports tokens only with REPORT_CUSTOM_METRICS: "true" in its config.pbtxt.
settings:
  targets:
    - {url: "http://127.0.0.1:8002/metrics", server: triton}
  metrics:
    profile: essential
  exporters:
    - endpoint: http://otel-collector.observability:4318
      histograms: compact

server:
  kind: triton
  image: nvcr.io/nvidia/tritonserver:25.08-vllm-python-py3
  # The image's entry point sets up CUDA and then runs these.
  args:
    - tritonserver
    - --model-repository=/models
    - --allow-metrics=true
    - --metrics-port=8002
    - --metrics-config=histogram_latencies=true
    - --metrics-config=summary_latencies=true
  # true: exact latencies, from Triton's request spans.
  spans: false
  env:
    - {name: USER, value: server}
    - {name: HOME, value: /home/server}
  ports:
    - {name: http, containerPort: 8000}
    - {name: grpc, containerPort: 8001}
    - {name: metrics, containerPort: 8002}
  resources:
    requests: {cpu: "4", memory: 16Gi}
    limits: {nvidia.com/gpu: 1}
  # Up to 30 minutes to load the models.
  startupProbe: {httpGet: {path: /v2/health/ready, port: http}, periodSeconds: 10, failureThreshold: 180}
  readinessProbe: {httpGet: {path: /v2/health/ready, port: http}, timeoutSeconds: 5}
  livenessProbe: {httpGet: {path: /v2/health/live, port: http}, timeoutSeconds: 5, failureThreshold: 6}
  volumeMounts:
    - {name: models, mountPath: /models, readOnly: true}
    - {name: home, mountPath: /home/server}
    - {name: shm, mountPath: /dev/shm}

pod:
  terminationGracePeriodSeconds: 60
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  volumes:
    - {name: models, persistentVolumeClaim: {claimName: triton-models, readOnly: true}}
    - {name: home, emptyDir: {}}
    - {name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
