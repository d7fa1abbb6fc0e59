{{/* Names the ConfigMap, the PodMonitor and the standalone Deployment or the DaemonSet. */}}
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
{{- $adminPort := include "infertap.freePort" (list . 9464 20000) }}
{{- if .Values.podMonitor.enabled }}
{{- $_ := set $implied "admin" (dict "listen" (print "0.0.0.0:" $adminPort)) }}
{{- else if ne $adminPort "9464" }}
{{- $_ := set $implied "admin" (dict "listen" (print "127.0.0.1:" $adminPort)) }}
{{- end }}
{{- if has .Values.mode (list "sidecar" "existing") }}
{{- /* Prometheus keeps it, in `job`, and drops k8s.namespace.name. */}}
{{- $_ := set $implied "resource" (dict "service.namespace" .Release.Namespace) }}
{{- end }}
{{- if eq .Values.mode "sidecar" }}
{{- $_ := set $implied.resource "service.name" .Release.Name }}
{{- if .Values.server.spans }}
{{- $_ := set $implied "spans" (dict "listen" (print "127.0.0.1:" (include "infertap.freePort" (list . 4319 10000)))) }}
{{- end }}
{{- end }}
{{- mergeOverwrite $implied (.Values.settings | default dict | deepCopy) | toYaml }}
{{- end }}

{{/* The ports that the values show to be the server's, with spaces between them. */}}
{{- define "infertap.serverPorts" -}}
{{- $targets := (.Values.settings | default dict).targets | toJson }}
{{- range regexFindAll `(127\.0\.0\.1|localhost|\[::1\]):[0-9]+` $targets -1 }}{{ regexFind "[0-9]+$" . }} {{ end }}
{{- if eq .Values.mode "sidecar" }}{{ range .Values.server.ports }}{{ int .containerPort }} {{ end }}{{ end }}
{{- end }}

{{/*
Takes (list CONTEXT USUAL BASE). Gives the usual port, unless the server has it or the pod shares its node's network.
Then it is BASE plus the last four digits of the server's port, which no other server on the node can have.
*/}}
{{- define "infertap.freePort" -}}
{{- $usual := index . 1 | toString }}
{{- $taken := include "infertap.serverPorts" (first .) | splitList " " | compact }}
{{- if or (has $usual $taken) ((first .).Values.pod | default dict).hostNetwork }}
{{- mod (first $taken | default 8000) 10000 | add (last .) }}
{{- else }}
{{- $usual }}
{{- end }}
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

{{/* The rest of the grace period is the server's, for requests that began late, and then the last push's. */}}
{{- define "infertap.drainSeconds" -}}
{{- $grace := (.Values.pod | default dict).terminationGracePeriodSeconds | default 30 }}
{{- (.Values.drain | default dict).seconds | default (div (mul $grace 2) 3) | max 1 }}
{{- end }}

{{/* The arguments of infertap that drain the server. */}}
{{- define "infertap.drainArgs" -}}
flush, --drain={{ include "infertap.drainSeconds" . }}s, --timeout=15s, "--admin=127.0.0.1:{{ include "infertap.adminPort" . }}"
{{- end }}

{{/* Not empty if the server's hook runs a copy of infertap. */}}
{{- define "infertap.copiesItself" -}}
{{ if eq ((.Values.drain | default dict).hook | toString) "infertap" }}true{{ end }}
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
{{- $_ := set $hook.preStop.exec "command" (printf "[infertap, %s]" (include "infertap.drainArgs" .) | fromYamlArray) }}
{{- end }}
{{- end }}
{{- if .Values.server.spans }}
{{- $_ := set $server "args" (include "infertap.spanFlags" . | fromYamlArray | concat ($server.args | default list)) }}
{{- end }}
{{- range $name, $own := $server.lifecycle }}
{{- $_ := set $hook $name $own }}
{{- end }}
{{- $_ := set $server "lifecycle" (include "infertap.withoutNulls" $hook | fromYaml) }}
{{- with include "infertap.serverMounts" . | fromYamlArray }}
{{- $_ := set $server "volumeMounts" (concat ($server.volumeMounts | default list) .) }}
{{- end }}
{{- include "infertap.withoutNulls" $server | fromYaml | list | toYaml }}
{{- end }}

{{/* Helm removes a key that is set to null only if this chart's own values have it. */}}
{{- define "infertap.withoutNulls" -}}
{{- $kept := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $kept $key $value }}{{ end }}
{{- end }}
{{- toYaml $kept }}
{{- end }}

{{/* The fields of a pod's spec that give it a service account, if it discovers pods or a cloud is to know it. */}}
{{- define "infertap.account" -}}
{{- $account := .Values.serviceAccount | default dict }}
{{- $discovers := include "infertap.discoveredNamespaces" . }}
{{- if and $account.annotations .Values.pod.serviceAccountName }}
{{- fail "serviceAccount.annotations are for the chart's own account; put them on that of pod.serviceAccountName" }}
{{- end }}
{{- if or $discovers $account.create $account.annotations -}}
serviceAccountName: {{ .Values.pod.serviceAccountName | default (include "infertap.name" .) | quote }}
{{- end }}
{{- if $discovers }}
automountServiceAccountToken: true
{{- end }}
{{- end }}
