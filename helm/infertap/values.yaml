# What the chart installs beside the settings' ConfigMap:
#   sidecar     a Deployment and Service of `server`, with infertap in each pod
#   existing    no pods: add infertap to your own, with the named templates or a patch
#   standalone  a Deployment of infertap alone, which scrapes over the network
#   node        a DaemonSet of infertap, each pod of which scrapes the selected pods of its own node
mode: sidecar

# infertap's settings file. Running pods pick up a change without a restart.
settings: {}
#  exporters:
#    - endpoint: https://otlp.example.com
#      headers: {api-key: "${OTLP_API_KEY}"}

# From here to `nativeSidecar`, values describe the infertap container.
image:
  # Where you pushed the image.
  repository: infertap
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# Variables. References to Secrets and ConfigMaps are made optional, so that a missing one cannot block the pod.
env: []
#  - name: OTLP_API_KEY
#    valueFrom: {secretKeyRef: {name: otlp, key: api-key}}

# Names of Secrets to mount, each at /var/run/secrets/infertap/NAME. Their files may rotate.
secretMounts: []

resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {cpu: 250m, memory: 128Mi}

securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}

# false: a plain container, for Kubernetes before 1.29.
nativeSidecar: true

# The server's preStop hook, which waits for its requests to end and then has them counted.
drain:
  # The longest wait. Empty: two thirds of pod.terminationGracePeriodSeconds, which is 30 unless set.
  seconds:
  # What runs in the server's container: its own python3, or, for any image, a copy of infertap in a shared volume.
  hook: python3

# An admission policy that adds the sidecar to new pods labelled `infertap/settings: CONFIGMAP`. See docs/injection.md.
injection:
  enabled: false
  # Empty: all. In mode `existing`, each of these also gets the settings' ConfigMap.
  namespaces: []

node:
  # In mode `node`, a folder on each node that keeps the totals through a rollout. infertap then runs as user 0, with no
  # capabilities. Empty: an emptyDir, which passes Pod Security `restricted`.
  stateHostPath: /var/lib/infertap

# An account for the chart's pods, by which a cloud knows them. See docs/clouds.md.
serviceAccount:
  # It is also made if it has annotations, or if pods are discovered.
  create: false
  annotations: {}

rbac:
  # Grants `list` and `watch` on pods, if a target has `discover: kubernetes` in mode `node` or `standalone`.
  create: true

# For the Prometheus Operator. Opens the admin port to the pod's network.
podMonitor:
  enabled: false
  interval: 15s
  labels: {}

# The model server of mode `sidecar`. It also takes these fields of a container: command, args, env, envFrom,
# imagePullPolicy, workingDir, resources, volumeMounts, lifecycle, startupProbe, readinessProbe and livenessProbe.
server:
  # vllm, triton or jetstream.
  kind: vllm
  # Empty: infertap's simulation of that kind, which needs no GPU.
  image: ""
  # Empty: 1 at first, and then left to an autoscaler.
  replicas:
  # Adds the flags that send the server's request spans to infertap, for exact latencies. Not for JetStream.
  spans: false
  # The Service has the same ports.
  ports:
    - {name: http, containerPort: 8000}
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}

# The pods that the chart makes. It also takes these fields of a pod's spec: volumes, nodeSelector, tolerations,
# affinity, topologySpreadConstraints, securityContext, serviceAccountName, imagePullSecrets, priorityClassName,
# runtimeClassName, schedulerName, terminationGracePeriodSeconds, automountServiceAccountToken, dnsPolicy and
# hostNetwork. In mode `existing`, repeat your pods' terminationGracePeriodSeconds and hostNetwork here.
pod:
  labels: {}
  annotations: {}
