{{- $namespaces := include "infertap.discoveredNamespaces" . | splitList " " | compact }}
{{- $account := (include "infertap.account" . | fromYaml).serviceAccountName }}
{{- if and $account (not .Values.pod.serviceAccountName) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $account }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "infertap.labels" . | nindent 4 }}
  {{- with (.Values.serviceAccount | default dict).annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if (.Values.rbac | default dict).create }}
{{- /* Releases of one name may be in several namespaces. */}}
{{- $name := printf "%s:%s" .Release.Namespace (include "infertap.name" .) }}
{{- range $namespace := $namespaces }}
{{- $kind := eq $namespace "*" | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $name "labels" (include "infertap.labels" $ | fromYaml) }}
{{- if eq $kind "Role" }}
{{- $_ := set $metadata "namespace" $namespace }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
