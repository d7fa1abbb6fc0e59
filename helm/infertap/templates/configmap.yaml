apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "infertap.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "infertap.labels" . | nindent 4 }}
data:
  infertap.yaml: |
    {{- include "infertap.settings" . | nindent 4 }}
