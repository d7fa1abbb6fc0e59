{{/*
The settings, with `targets` as a list of sections. In mode `node`, each is kept to the pod's own node.
*/}}
{{- define "infertap.placedSettings" -}}
{{- $settings := include "infertap.settings" . | fromYaml }}
{{- $given := $settings.targets | default list }}
{{- $given = kindIs "slice" $given | ternary $given (list $given) }}
{{- $isNode := eq .Values.mode "node" }}
{{- if and $isNode (not $given) }}
{{- $given = list (dict "url" "http://pod:8000/metrics" "kubernetes" (dict "selector" "infertap/scrape=true")) }}
{{- end }}
{{- $targets := list }}
{{- range $given }}
{{- $target := kindIs "map" . | ternary . (dict "url" .) }}
{{- if and $isNode (eq ($target.discover | default ($target.kubernetes | empty | ternary "none" "kubernetes") | lower) "kubernetes") }}
{{- $_ := set $target "discover" "kubernetes" }}
{{- $_ := set $target "kubernetes" (merge (dict "node" "${K8S_NODE_NAME}") ($target.kubernetes | default dict)) }}
{{- else if and $isNode (not (contains "${" (toString $target.url))) }}
{{- fail "in mode node, every node would scrape this target; give it kubernetes.selector, or put ${K8S_NODE_IP} in its url" }}
{{- end }}
{{- $targets = append $targets $target }}
{{- end }}
{{- $_ := set $settings "targets" $targets }}
{{- if $isNode }}
{{- /* The id is for targets that are no pods. By default it comes from the pod's name, which a rollout changes. */}}
{{- $id := printf "%s.%s.${K8S_NODE_NAME}" .Release.Namespace (include "infertap.name" .) }}
{{- $own := dict "k8s.node.name" "${K8S_NODE_NAME}" "service.instance.id" $id }}
{{- $_ := set $settings "resource" (merge ($settings.resource | default dict) $own) }}
{{- end }}
{{- toYaml $settings }}
{{- end }}

{{/* The namespaces in which the chart's own pods discover others, with spaces between them: `*` for all, or nothing. */}}
{{- define "infertap.discoveredNamespaces" -}}
{{- $all := list }}
{{- if has .Values.mode (list "node" "standalone") }}
{{- range (include "infertap.placedSettings" . | fromYaml).targets }}
{{- if eq (.discover | toString | lower) "kubernetes" }}
{{- $all = concat $all ((.kubernetes | default dict).namespaces | default "*" | join "," | nospace | splitList ",") }}
{{- end }}
{{- end }}
{{- end }}
{{- $all = $all | compact | uniq }}
{{- or (has "*" $all) (contains "${" (join " " $all)) | ternary "*" (join " " $all) }}
{{- end }}
