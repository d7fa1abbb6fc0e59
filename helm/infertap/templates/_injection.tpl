{{/* The newest version of the admission policy's API that the cluster serves. */}}
{{- define "infertap.injection.apiVersion" -}}
{{- $group := "admissionregistration.k8s.io" }}
{{- if .Capabilities.APIVersions.Has (print $group "/v1/MutatingAdmissionPolicy") }}
{{- print $group "/v1" }}
{{- else if .Capabilities.APIVersions.Has (print $group "/v1beta1/MutatingAdmissionPolicy") }}
{{- print $group "/v1beta1" }}
{{- else }}
{{- fail (print "injection.enabled needs MutatingAdmissionPolicy, which this cluster does not serve. Kubernetes has it from 1.36. "
  "For 1.34 and 1.35, give the API server --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=" $group "/v1beta1=true. "
  "Otherwise use mode=node. To render without a cluster, add --api-versions=" $group "/v1/MutatingAdmissionPolicy") }}
{{- end }}
{{- end }}

{{/*
Writes a value as a CEL literal. The map {"(cel)": EXPRESSION} stands for that expression.
Each element is made dyn, since Kubernetes refuses a list or map whose elements differ in type.
*/}}
{{- define "infertap.cel" -}}
{{- $elements := list }}
{{- if kindIs "slice" . }}
{{- range . }}{{ $elements = append $elements (printf "dyn(%s)" (include "infertap.cel" .)) }}{{ end }}
{{- printf "[%s]" (join ", " $elements) }}
{{- else if not (kindIs "map" .) }}
{{- toJson . }}
{{- else if hasKey . "(cel)" }}
{{- get . "(cel)" }}
{{- else }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $elements = append $elements (printf "%s: dyn(%s)" (toJson $key) (include "infertap.cel" $value)) }}
{{- end }}
{{- end }}
{{- printf "{%s}" (join ", " $elements) }}
{{- end }}
{{- end }}

{{/* Takes (list PARENT POINTER FIELD ITEMS), where PARENT, POINTER and ITEMS are CEL. Patches that append the items. */}}
{{- define "infertap.injection.append" -}}
{{- $parent := index . 0 }}{{ $field := index . 2 }}
{{- $path := printf `%s + "/%s"` (index . 1) $field -}}
(has({{ $parent }}.{{ $field }}) ? [] : [JSONPatch{op: "add", path: {{ $path }}, value: []}]) +
({{ last . }}).map(item, JSONPatch{op: "add", path: {{ $path }} + "/-", value: item})
{{- end }}
