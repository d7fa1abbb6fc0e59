{{- if has .Values.mode (list "sidecar" "standalone") }}
{{- $sidecar := eq .Values.mode "sidecar" }}
{{- $native := and $sidecar .Values.nativeSidecar }}
{{- if not (or $sidecar (.Values.settings | default dict).targets .Values.env) }}
{{- fail "mode standalone has nothing to scrape; list the servers in settings.targets" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $sidecar | ternary .Release.Name (include "infertap.name" .) | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "infertap.labels" . | nindent 4 }}
spec:
  {{- if not $sidecar }}
  {{- /* Two at once would count every request twice. */}}
  replicas: 1
  strategy: {type: Recreate}
  {{- else if not (kindIs "invalid" .Values.server.replicas) }}
  replicas: {{ .Values.server.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "infertap.selector" . | nindent 6 }}
  template:
    metadata:
      {{- $own := printf "%s\n%s" (include "infertap.selector" .) (include "infertap.podLabels" .) | fromYaml }}
      labels: {{- merge $own (.Values.pod.labels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.pod.annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- /* A Service named vllm would otherwise set VLLM_PORT to a URL, on which vLLM refuses to start. */}}
      enableServiceLinks: false
      {{- $implied := dict "automountServiceAccountToken" false }}
      {{- if .Values.pod.hostNetwork }}
      {{- $_ := set $implied "dnsPolicy" "ClusterFirstWithHostNet" }}
      {{- end }}
      {{- if not $sidecar }}
      {{- /* Each server's service.instance.id is this name and a hash of its URL, so it outlives the pod. */}}
      {{- $_ := set $implied "hostname" (print "infertap-" .Release.Namespace | trunc 63 | trimAll "-") }}
      {{- end }}
      {{- $spec := include "infertap.withoutNulls" (omit .Values.pod "labels" "annotations" "volumes") | fromYaml }}
      {{- mergeOverwrite $implied (include "infertap.account" . | fromYaml) $spec | toYaml | nindent 6 }}
      {{- if $native }}
      initContainers:
        {{- include "infertap.container" . | nindent 8 }}
      {{- end }}
      containers:
        {{- if $sidecar }}
        {{- include "infertap.server" . | nindent 8 }}
        {{- end }}
        {{- if not $native }}
        {{- include "infertap.container" . | nindent 8 }}
        {{- end }}
      volumes:
        {{- include "infertap.volumes" . | nindent 8 }}
        {{- with .Values.pod.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
