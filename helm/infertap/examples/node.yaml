# infertap on every node, for a fleet whose pods stay as they are. docs/kubernetes.md has the operators' selectors.
mode: node

settings:
  targets:
    # Each pod's address replaces the host. The chart keeps every target to the node's own pods.
    - url: http://pod:8000/metrics
      discover: kubernetes
      kubernetes:
        selector: app=vllm
        labels: [team]
  exporters:
    - endpoint: https://otlp.example.com
