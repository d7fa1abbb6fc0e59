apiVersion: apps/v1
kind: Deployment
metadata: {name: vllm}
spec:
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels:
        app: vllm
        {{- include "infertap.podLabels" .Subcharts.infertap | nindent 8 }}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        {{- include "infertap.container" .Subcharts.infertap | nindent 8 }}
      containers:
        - name: vllm
          image: vllm
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          lifecycle:
            {{- include "infertap.preStop" .Subcharts.infertap | nindent 12 }}
      volumes:
        {{- include "infertap.volumes" .Subcharts.infertap | nindent 8 }}
