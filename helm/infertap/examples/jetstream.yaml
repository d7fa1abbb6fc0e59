# JetStream with MaxText on eight TPU v5e chips in GKE. Set load_parameters_path to your checkpoint,
# and pod.serviceAccountName to an account that may read it.
settings:
  targets:
    # MaxText's server does not name its model in its metrics.
    - {url: "http://127.0.0.1:9100/metrics", server: jetstream, model: gemma-7b}
  metrics:
    profile: essential
    operation: text_completion
  exporters:
    - endpoint: http://otel-collector.observability:4318
      histograms: compact

server:
  kind: jetstream
  # Latency histograms need a JetStream from August 2024 or later.
  image: us-docker.pkg.dev/cloud-tpu-images/inference/maxengine-server:v0.2.4
  args:
    # Without this, JetStream has no metrics.
    - prometheus_port=9100
    - model_name=gemma-7b
    - load_parameters_path=gs://YOUR_BUCKET/gemma-7b/items
    - tokenizer_path=assets/tokenizer.gemma
    - weight_dtype=bfloat16
    - scan_layers=false
    - per_device_batch_size=4
    - max_prefill_predict_length=1024
    - max_target_length=2048
    - ici_fsdp_parallelism=1
    - ici_autoregressive_parallelism=-1
  env:
    - {name: HOME, value: /home/server}
  ports:
    - {name: grpc, containerPort: 9000}
    - {name: metrics, containerPort: 9100}
  resources:
    requests: {google.com/tpu: 8}
    limits: {google.com/tpu: 8}
  # Up to 30 minutes to load the model.
  startupProbe: {tcpSocket: {port: grpc}, periodSeconds: 10, failureThreshold: 180}
  readinessProbe: {tcpSocket: {port: grpc}}
  livenessProbe: {tcpSocket: {port: grpc}, failureThreshold: 6}
  volumeMounts:
    - {name: home, mountPath: /home/server}

pod:
  terminationGracePeriodSeconds: 60
  nodeSelector:
    cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
    cloud.google.com/gke-tpu-topology: 2x4
  volumes:
    - {name: home, emptyDir: {}}
