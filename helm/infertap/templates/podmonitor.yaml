{{- if .Values.podMonitor.enabled }}
{{- $listen := (include "infertap.settings" . | fromYaml).admin.listen | toString }}
{{- if or (not (include "infertap.adminPort" .)) (regexMatch `^(127\.|localhost:|\[::1\])` $listen) }}
{{- fail "Prometheus cannot reach settings.admin.listen; remove that setting, or use 0.0.0.0:PORT" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "infertap.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "infertap.labels" . | fromYaml) (.Values.podMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "infertap.podLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: infertap
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
{{- end }}
