# Stands for a user's own Deployment.
apiVersion: apps/v1
kind: Deployment
metadata: {name: vllm}
spec:
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: vllm
          image: vllm
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
