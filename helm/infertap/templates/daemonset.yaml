{{- if eq .Values.mode "node" }}
{{- /* The container is that of mode `standalone`, told which node it is on. */}}
{{- $alone := dict "Values" (set (deepCopy .Values) "mode" "standalone") "Release" .Release "Chart" .Chart }}
{{- $container := include "infertap.container" $alone | fromYamlArray | first }}
{{- range $name, $field := dict "K8S_NODE_NAME" "spec.nodeName" "K8S_NODE_IP" "status.hostIP" }}
{{- $variable := dict "name" $name "valueFrom" (dict "fieldRef" (dict "fieldPath" $field)) }}
{{- $_ := set $container "env" (prepend $container.env $variable) }}
{{- end }}
{{- $volumes := include "infertap.volumes" . | fromYamlArray }}
{{- with $parent := (.Values.node | default dict).stateHostPath }}
{{- $path := printf "%s/%s.%s" (trimSuffix "/" $parent) $.Release.Namespace $.Release.Name }}
{{- range $volumes }}
{{- if eq .name "infertap-state" }}
{{- $_ := set (unset . "emptyDir") "hostPath" (dict "path" $path "type" "DirectoryOrCreate") }}
{{- end }}
{{- end }}
{{- /* The kubelet makes the folder for root alone, whatever fsGroup says. No capability is needed. */}}
{{- $context := omit ($container.securityContext | default dict) "runAsUser" "runAsNonRoot" }}
{{- $_ := set $container "securityContext" (set $context "runAsUser" 0) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "infertap.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "infertap.labels" . | nindent 4 }}
spec:
  {{- /* No surge: two on one node would count every request twice. */}}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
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
      enableServiceLinks: false
      {{- /* GPU nodes are usually tainted. */}}
      {{- $implied := dict "tolerations" (list (dict "operator" "Exists")) "automountServiceAccountToken" false }}
      {{- if .Values.pod.hostNetwork }}
      {{- $_ := set $implied "dnsPolicy" "ClusterFirstWithHostNet" }}
      {{- end }}
      {{- $spec := include "infertap.withoutNulls" (omit .Values.pod "labels" "annotations" "volumes") | fromYaml }}
      {{- mergeOverwrite $implied (include "infertap.account" . | fromYaml) $spec | toYaml | nindent 6 }}
      containers: {{- list $container | toYaml | nindent 8 }}
      volumes: {{- concat $volumes (.Values.pod.volumes | default list) | toYaml | nindent 8 }}
{{- end }}
