apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "infertap.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "infertap.labels" . | nindent 4 }}
data:
  infertap.yaml: |
    {{- include (eq .Values.mode "node" | ternary "infertap.placedSettings" "infertap.settings") . | nindent 4 }}
