{{- if and (eq .Values.mode "sidecar") .Values.server.ports }}
apiVersion: v1
kind: Service
metadata:
  name: {{ replace "." "-" .Release.Name | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "infertap.labels" . | nindent 4 }}
spec:
  selector: {{- include "infertap.selector" . | nindent 4 }}
  ports:
    {{- range .Values.server.ports }}
    - {name: {{ quote .name }}, port: {{ .containerPort }}, targetPort: {{ quote .name }}}
    {{- end }}
{{- end }}
