{{/*
The templates for other charts. Each takes this chart's context: from a parent, .Subcharts.infertap.
Only ports pass from the settings into a pod's spec, so other changes to them roll no pods.
*/}}

{{/* An item of initContainers, or of containers when nativeSidecar is false. */}}
{{- define "infertap.container" -}}
{{- $standalone := eq .Values.mode "standalone" -}}
{{- $port := include "infertap.adminPort" . -}}
- name: infertap
  image: {{ include "infertap.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  {{- if $standalone }}
  args: [run]
  {{- if $port }}
  livenessProbe:
    exec:
      command: [infertap, health]
    periodSeconds: 30
    timeoutSeconds: 5
  {{- end }}
  {{- else }}
  {{- /* No probes: a sidecar that is unready, or is being restarted, makes its whole pod unready. */}}
  args: [run, --supervise, --idle-on-error{{ if include "infertap.copiesItself" . }}, --copy-to=/opt/infertap{{ end }}]
  {{- if .Values.nativeSidecar }}
  restartPolicy: Always
  {{- else if $port }}
  {{- /* A plain container is stopped together with the server, and must outlast the server's hook. */}}
  lifecycle:
    preStop:
      exec:
        command: [infertap, {{ include "infertap.drainArgs" . }}]
  {{- end }}
  {{- end }}
  env:
    - name: INFERTAP_CONFIG
      value: /etc/infertap/infertap.yaml
    {{- /* A standalone pod's own name and node would mislabel the servers that it scrapes. */}}
    {{- if not $standalone }}
    - name: K8S_POD_NAME
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
    - name: K8S_POD_UID
      valueFrom: {fieldRef: {fieldPath: metadata.uid}}
    - name: K8S_NAMESPACE_NAME
      valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
    - name: K8S_NODE_NAME
      valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
    {{- /* The default instance id comes from the host's name, which replicas share if their spec sets one. */}}
    - name: OTEL_RESOURCE_ATTRIBUTES
      value: k8s.pod.name=$(K8S_POD_NAME),k8s.pod.uid=$(K8S_POD_UID),k8s.namespace.name=$(K8S_NAMESPACE_NAME),k8s.node.name=$(K8S_NODE_NAME),service.instance.id=$(K8S_NAMESPACE_NAME).$(K8S_POD_NAME)
    {{- end }}
    {{- range .Values.env | default list | deepCopy }}
    {{- if and (eq .name "OTEL_RESOURCE_ATTRIBUTES") (not $standalone) }}
    {{- fail "OTEL_RESOURCE_ATTRIBUTES in env would replace the pod's attributes; put yours in settings.resource" }}
    {{- end }}
    {{- range pick (.valueFrom | default dict) "secretKeyRef" "configMapKeyRef" }}
    {{- $_ := set . "optional" true }}
    {{- end }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
  {{- /* Only a port that other pods can reach: under hostNetwork, a declared one keeps a second pod off the node. */}}
  {{- $listen := ((include "infertap.settings" . | fromYaml).admin | default dict).listen | default "127.0.0.1" | toString }}
  {{- $mayBeOpen := or (not (regexMatch `^(127\.|localhost:|\[::1\])` $listen)) (toJson .Values.env | contains "INFERTAP_ADMIN") }}
  {{- if and $port $mayBeOpen }}
  ports:
    - {name: infertap, containerPort: {{ $port }}}
  {{- end }}
  resources: {{- toYaml .Values.resources | nindent 4 }}
  securityContext: {{- toYaml .Values.securityContext | nindent 4 }}
  volumeMounts:
    {{- /* No subPath: the kubelet never updates such a mount. */}}
    - {name: infertap-settings, mountPath: /etc/infertap, readOnly: true}
    - {name: infertap-state, mountPath: /var/lib/infertap}
    {{- if include "infertap.copiesItself" . }}
    - {name: infertap-program, mountPath: /opt/infertap}
    {{- end }}
    {{- range $index, $name := .Values.secretMounts }}
    - {name: infertap-secret-{{ $index }}, mountPath: /var/run/secrets/infertap/{{ $name }}, readOnly: true}
    {{- end }}
{{- end }}

{{/* Items of volumes. A required volume that is missing, or an emptyDir over a size limit, would stop the server too. */}}
{{- define "infertap.volumes" -}}
- name: infertap-settings
  configMap: {name: {{ include "infertap.name" . | quote }}, optional: true}
- name: infertap-state
  emptyDir: {}
{{- if include "infertap.copiesItself" . }}
- name: infertap-program
  emptyDir: {}
{{- end }}
{{- range $index, $name := .Values.secretMounts }}
- name: infertap-secret-{{ $index }}
  secret: {secretName: {{ quote $name }}, optional: true}
{{- end }}
{{- end }}

{{/* An entry of the server's lifecycle. An httpGet hook will not do: /flush takes POST, from loopback. */}}
{{- define "infertap.preStop" -}}
{{- with include "infertap.adminPort" . -}}
preStop:
  exec:
    {{- if include "infertap.copiesItself" $ }}
    command: [/opt/infertap/infertap, {{ include "infertap.drainArgs" $ }}]
    {{- else }}
    {{- $seconds := include "infertap.drainSeconds" $ }}
    command:
      - python3
      - -c
      - import http.client as h; c = h.HTTPConnection("127.0.0.1", {{ . }}, timeout={{ add $seconds 15 }}); c.request("POST", "/flush?drain={{ $seconds }}s"); c.getresponse()
    {{- end }}
{{- end }}
{{- end }}

{{/* Items of the server's volumeMounts, for `drain.hook: infertap`. */}}
{{- define "infertap.serverMounts" -}}
{{- if include "infertap.copiesItself" . -}}
- {name: infertap-program, mountPath: /opt/infertap, readOnly: true}
{{- end }}
{{- end }}

{{/* The pod label by which the PodMonitor finds infertap. */}}
{{- define "infertap.podLabels" -}}
infertap/settings: {{ include "infertap.name" . | quote }}
{{- end }}
