serviceAccount:
  annotations: {azure.workload.identity/client-id: my-client}
pod:
  labels: {azure.workload.identity/use: "true"}
settings:
  exporters:
    - {endpoint: "http://127.0.0.1:4318", auth: {azure: {}}}
