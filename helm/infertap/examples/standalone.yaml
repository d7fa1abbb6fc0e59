# infertap in a pod of its own, for servers whose pods you cannot change.
mode: standalone

settings:
  targets:
    # Every pod behind a headless Service. An ordinary Service would mix its replicas' counters.
    - url: http://vllm-pods.models.svc.cluster.local:8000/metrics
      discover: dns
      attributes: {service.name: chat}
    # One server at a fixed address.
    - url: http://triton-0.triton.models.svc.cluster.local:8002/metrics
      attributes: {service.name: ranking}
  exporters:
    - endpoint: https://otlp.example.com
      bearer_token_file: /var/run/secrets/infertap/otlp/token

secretMounts: [otlp]
