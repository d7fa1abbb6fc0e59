{{/* Names the ConfigMap, the PodMonitor and the standalone Deployment. */}}
{{- define "infertap.name" -}}
{{- $suffix := contains "infertap" .Release.Name | ternary "" "-infertap" -}}
{{ .Release.Name }}{{ $suffix }}
{{- end }}

{{- define "infertap.image" -}}
{{ .Values.image.repository }}{{ if not (contains "@" .Values.image.repository) }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ end }}
{{- end }}

{{- define "infertap.selector" -}}
app.kubernetes.io/name: infertap
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "infertap.labels" -}}
{{ include "infertap.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The user's settings over those that the other values imply. */}}
{{- define "infertap.settings" -}}
{{- $implied := dict "state_dir" "/var/lib/infertap" }}
{{- if .Values.podMonitor.enabled }}
{{- $_ := set $implied "admin" (dict "listen" "0.0.0.0:9464") }}
{{- end }}
{{- if eq .Values.mode "sidecar" }}
{{- $_ := set $implied "resource" (dict "service.name" .Release.Name) }}
{{- if .Values.server.spans }}
{{- $_ := set $implied "spans" (dict "listen" "127.0.0.1:4319") }}
{{- end }}
{{- end }}
{{- mergeOverwrite $implied (.Values.settings | default dict | deepCopy) | toYaml }}
{{- end }}

{{/* Takes (list CONTEXT SECTION DEFAULT). Gives the port of SECTION.listen, or nothing if that is off. */}}
{{- define "infertap.port" -}}
{{- $name := index . 1 }}
{{- $section := get (include "infertap.settings" (first .) | fromYaml) $name | default dict }}
{{- $listen := get $section "listen" }}
{{- if not (has (toString $listen | lower) (list "off" "false")) }}
{{- $listen = $listen | default (last .) | toString }}
{{- $problem := printf "settings.%s.listen is %q; the chart needs HOST:PORT with a fixed port, or off" $name $listen }}
{{- regexFind ":[1-9][0-9]*$" $listen | trimPrefix ":" | required $problem }}
{{- end }}
{{- end }}

{{- define "infertap.adminPort" -}}
{{ include "infertap.port" (list . "admin" "127.0.0.1:9464") }}
{{- end }}

{{- define "infertap.spanFlags" -}}
{{- $port := include "infertap.port" (list . "spans" "") | required "server.spans needs settings.spans.listen, which is off" }}
{{- if not .Values.server.image }}
{{- fail "server.spans needs a real server; set server.image" }}
{{- else if eq .Values.server.kind "vllm" }}
- --otlp-traces-endpoint=http://127.0.0.1:{{ $port }}
{{- else if eq .Values.server.kind "triton" }}
- --trace-config=mode=opentelemetry
- --trace-config=opentelemetry,url=http://127.0.0.1:{{ $port }}/v1/traces
- --trace-config=level=TIMESTAMPS
- --trace-config=rate=1
- --trace-config=count=-1
{{- else }}
{{- fail "JetStream sends no spans; set server.spans to false" }}
{{- end }}
{{- end }}

{{/* The model server, as an item of containers. */}}
{{- define "infertap.server" -}}
{{- $server := omit .Values.server "kind" "replicas" "spans" | deepCopy | merge (dict "name" "server") }}
{{- $hook := include "infertap.preStop" . | fromYaml }}
{{- if not $server.image }}
{{- $_ := set $server "image" (include "infertap.image" .) }}
{{- $_ := set $server "imagePullPolicy" .Values.image.pullPolicy }}
{{- $simulate := list "simulate" "--listen=0.0.0.0:8000" (print "--server=" .Values.server.kind) }}
{{- $_ := set $server "args" (concat $simulate ($server.args | default list)) }}
{{- if $hook }}
{{- $_ := set $hook.preStop.exec "command" (list "infertap" "flush" (print "--admin=127.0.0.1:" (include "infertap.adminPort" .))) }}
{{- end }}
{{- end }}
{{- if .Values.server.spans }}
{{- $_ := set $server "args" (include "infertap.spanFlags" . | fromYamlArray | concat ($server.args | default list)) }}
{{- end }}
{{- range $name, $own := $server.lifecycle }}
{{- $_ := set $hook $name $own }}
{{- end }}
{{- $_ := set $server "lifecycle" $hook }}
{{- list $server | toYaml }}
{{- end }}
