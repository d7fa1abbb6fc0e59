{{- if (.Values.injection | default dict).enabled }}
{{- $apiVersion := include "infertap.injection.apiVersion" . }}
{{- $name := printf "%s.%s" (include "infertap.name" .) .Release.Namespace }}

{{- /* The chart's own sidecar. Its hook runs a copy of infertap, since nothing is known of the server's image. */}}
{{- $values := mergeOverwrite (deepCopy .Values) (dict "mode" "existing" "nativeSidecar" true "drain" (dict "hook" "infertap")) }}
{{- $chart := dict "Values" $values "Chart" .Chart "Release" .Release }}
{{- $container := include "infertap.container" $chart | fromYamlArray | first }}
{{- $volumes := include "infertap.volumes" $chart | fromYamlArray }}
{{- $mounts := include "infertap.serverMounts" $chart | fromYamlArray }}
{{- $port := include "infertap.adminPort" $chart | required "injection needs settings.admin.listen for the server's hook, and it is off" }}
{{- $address := ((include "infertap.settings" $chart | fromYaml).admin | default dict).listen | default "127.0.0.1:" }}
{{- /*
failurePolicy does not cover a patch that makes a pod invalid: that pod is refused. So the API server judges the
sidecar once, in this PodTemplate, and a bad value fails the install before the policy changes.
*/}}
apiVersion: v1
kind: PodTemplate
metadata:
  name: {{ include "infertap.name" . }}-injection-trial
  namespace: {{ quote .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
template:
  spec:
    containers: {{- omit $container "restartPolicy" | list | toYaml | nindent 6 }}
    volumes: {{- toYaml $volumes | nindent 6 }}

{{- /* From here on, what depends on the pod is an expression. */}}
{{- $listen := printf "%q + string(variables.port)" (trimSuffix $port $address) }}
{{- $_ := set $container "env" (append $container.env (dict "name" "INFERTAP_ADMIN__LISTEN" "value" (dict "(cel)" $listen))) }}
{{- range $container.ports }}{{ $_ := set . "containerPort" (dict "(cel)" "variables.port") }}{{ end }}
{{- $resources := $container.resources | default dict }}
{{- $ceiling := merge (deepCopy ($resources.limits | default dict)) ($resources.requests | default dict) }}
{{- $_ := set $container "resources" (dict "(cel)" "variables.resources") }}
{{- $volumeNames := list }}
{{- range $volumes }}
{{- $volumeNames = append $volumeNames .name }}
{{- with .configMap }}{{ $_ := set . "name" (dict "(cel)" `object.metadata.labels["infertap/settings"]`) }}{{ end }}
{{- end }}
{{- $drain := (.Values.drain | default dict).seconds | default "[object.spec.terminationGracePeriodSeconds * 2 / 3, 1].max()" }}
{{- $hook := include "infertap.preStop" $chart | fromYaml }}
{{- $command := list }}
{{- range $hook.preStop.exec.command }}
{{- if hasPrefix "--drain=" . }}
{{- $command = append $command (dict "(cel)" (printf `"--drain=" + string(%v) + "s"` $drain)) }}
{{- else if hasPrefix "--admin=" . }}
{{- $command = append $command (dict "(cel)" `"--admin=127.0.0.1:" + string(variables.port)`) }}
{{- else }}
{{- $command = append $command . }}
{{- end }}
{{- end }}
{{- $_ := set $hook.preStop.exec "command" $command }}
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "infertap.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    objectSelector:
      matchExpressions: [{key: infertap/settings, operator: Exists}]
    {{- with .Values.injection.namespaces }}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
    {{- end }}
  # A fault here must never keep a model server from starting.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  # The first leaves a pod alone that has the sidecar already. The others pass over a pod that it would make invalid.
  matchConditions:
    - name: not-there-yet
      expression: >-
        !object.spec.?initContainers.orValue([]).exists(c, c.name == "infertap") &&
        !object.spec.containers.exists(c, c.name == "infertap")
    - name: label-names-a-configmap
      expression: object.metadata.labels["infertap/settings"].matches("^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")
    - name: volume-names-are-free
      expression: '!object.spec.?volumes.orValue([]).exists(v, v.name in {{ toJson $volumeNames }})'
    - name: not-windows
      expression: object.spec.?os.name.orValue("") != "windows"
  variables:
    # The server is the container that kubectl would choose.
    - name: index
      expression: >-
        [0, object.spec.containers.map(c, c.name).indexOf(
          object.metadata.?annotations["kubectl.kubernetes.io/default-container"].orValue(""))].max()
    - name: server
      expression: object.spec.containers[variables.index]
    # As in the chart's own pods: the usual port, unless the pod has it or shares its node's network.
    - name: port
      expression: >-
        object.spec.?hostNetwork.orValue(false) ||
        [object.spec.containers, object.spec.?initContainers.orValue([])].exists(list,
          list.exists(c, c.?ports.orValue([]).exists(p, p.containerPort == {{ $port }})))
        ? 20000 + variables.server.?ports[?0].containerPort.orValue(8000) % 10000
        : {{ $port }}
    - name: isGuaranteed
      expression: >-
        object.spec.containers.all(c, ["cpu", "memory"].all(kind,
          c.?resources.limits[?kind].hasValue() && c.?resources.limits[?kind] == c.?resources.requests[?kind]))
    # A pod with a budget of its own is refused if its containers exceed that.
    # A Guaranteed pod that became Burstable would lose its pinned CPUs.
    - name: resources
      expression: >-
        has(object.spec.resources) ? dyn({}) :
        variables.isGuaranteed ? dyn({{ include "infertap.cel" (dict "requests" $ceiling "limits" $ceiling) }}) :
        dyn({{ include "infertap.cel" $resources }})
    # A container has one preStop hook, and the server's own stays.
    - name: takesHook
      expression: >-
        !variables.server.?lifecycle.preStop.hasValue() &&
        !variables.server.?volumeMounts.orValue([]).exists(m, m.mountPath.startsWith({{ (first $mounts).mountPath | toJson }}))
    - name: pointer
      expression: '"/spec/containers/" + string(variables.index)'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        # Last among the init containers: after a model's download, and inside the life of a mesh's proxy.
        expression: >-
          {{- include "infertap.injection.append" (list "object.spec" `"/spec"` "initContainers" (include "infertap.cel" (list $container))) | nindent 10 }} +
          {{- include "infertap.injection.append" (list "object.spec" `"/spec"` "volumes" (include "infertap.cel" $volumes)) | nindent 10 }} +
          {{- with .Values.pod.imagePullSecrets }}
          {{- $missing := printf "%s.filter(ours, !object.spec.?imagePullSecrets.orValue([]).exists(s, s.name == ours.name))" (include "infertap.cel" .) }}
          {{- include "infertap.injection.append" (list "object.spec" `"/spec"` "imagePullSecrets" $missing) | nindent 10 }} +
          {{- end }}
          (!variables.takesHook ? [] :
          {{- include "infertap.injection.append" (list "variables.server" "variables.pointer" "volumeMounts" (include "infertap.cel" $mounts)) | nindent 10 }} +
          (has(variables.server.lifecycle) ? [] : [JSONPatch{op: "add", path: variables.pointer + "/lifecycle", value: {}}]) +
          [JSONPatch{op: "add", path: variables.pointer + "/lifecycle/preStop", value: {{ include "infertap.cel" $hook.preStop }}}])
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "infertap.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}

{{- /* A pod mounts ConfigMaps of its own namespace only. In other modes the settings are not a sidecar's to share. */}}
{{- if eq .Values.mode "existing" }}
{{- range without (.Values.injection.namespaces | default list) .Release.Namespace }}
{{- $release := dict "Name" $.Release.Name "Namespace" . "Service" $.Release.Service }}
---
{{ include (print $.Template.BasePath "/configmap.yaml") (dict "Values" $.Values "Chart" $.Chart "Release" $release) }}
{{- end }}
{{- end }}
{{- end }}
