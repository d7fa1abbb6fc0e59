# shellcheck shell=bash disable=SC2154,SC2016 # .ci/checks/node.sh says what a scenario is given; jq has variables
# The admission policy adds the sidecar to pods that know nothing of it, under Pod Security `restricted`.

kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted >/dev/null
kubectl create namespace "$namespace-release" >/dev/null
inject() {
  install_chart "$@" --namespace "$namespace-release" --set "mode=existing,injection.enabled=true,injection.namespaces={$namespace}"
}

refuses "a sidecar that would get pods refused fails the install" "must be less than or equal to memory limit" \
  inject bad --set resources.requests.memory=1Gi
check "that leaves no policy" test -z "$(kubectl get mutatingadmissionpolicies -l app.kubernetes.io/instance=bad -o name)"
check "the chart installs" inject infertap --set 'pod.imagePullSecrets[0].name=registry'

# A server with no Python on its PATH.
template=$(jq -n --arg sink "$sink" '{
  metadata: {labels: {app: "chat", "infertap/settings": "infertap"}},
  spec: {terminationGracePeriodSeconds: 90, containers: [{
    name: "server", image: "mock:1", ports: [{containerPort: 8000}], resources: {requests: {cpu: "50m"}},
    env: [{name: "TRUTH_URL", value: $sink}, {name: "PATH", value: "/nowhere"}],
    readinessProbe: {httpGet: {path: "/health", port: 8000}, periodSeconds: 1, timeoutSeconds: 10},
    securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]},
      seccompProfile: {type: "RuntimeDefault"}}}]}}')

# admitted EDIT TEST: the template, after a jq edit, is admitted as a pod that passes the jq test.
admitted() {
  jq '{apiVersion: "v1", kind: "Pod"} + . | .metadata.name = "trial" | '"$1" <<<"$template" |
    kubectl create --dry-run=server -o json -f - |
    jq -ce 'def sidecar: .spec.initContainers[]? | select(.name == "infertap");
      def hook: .lifecycle.preStop.exec.command; .spec, any(.; '"$2)"
}
untouched='[sidecar] == [] and (.spec.containers[0] | hook == null)'

wait_for 60 "the policy to take effect" admitted . 'sidecar | .restartPolicy == "Always" and (.args | index("--supervise"))'
check "the drain gets two thirds of the pod's grace period" admitted . '.spec.containers[0] | hook | index("--drain=60s")'
check "a pod without the label is untouched" admitted '.metadata.labels = {}' "$untouched"
check "so is one in another namespace" admitted '.metadata.namespace = "default"' "$untouched"
check "so is one whose label names no ConfigMap" admitted '.metadata.labels["infertap/settings"] = ""' "$untouched"
check "so is one that has a volume of ours" admitted '.spec.volumes = [{name: "infertap-state", emptyDir: {}}]' "$untouched"
check "so is one that has the sidecar" admitted '.spec.containers[0].name = "infertap"' "$untouched"
check "the sidecar follows other init containers" \
  admitted '.spec.initContainers = [.spec.containers[0] | {name: "download", image, securityContext}]' \
  '[.spec.initContainers[].name] == ["download", "infertap"]'
check "the server's own hook stays" admitted '.spec.containers[0].lifecycle.preStop.exec.command = ["own"]' \
  'sidecar and (.spec.containers[0] | hook == ["own"])'
check "the default container gets the hook" \
  admitted '.spec.containers |= [.[0] + {name: "proxy"}] + . | .metadata.annotations["kubectl.kubernetes.io/default-container"] = "server"' \
  '[.spec.containers[] | hook != null] == [false, true]'
check "a server on infertap's port keeps it" admitted '.spec.containers[0].ports[0].containerPort = 9464' \
  '(sidecar | .env[-1].value == "127.0.0.1:29464") and (.spec.containers[0] | hook | index("--admin=127.0.0.1:29464"))'
check "a Guaranteed pod stays so" admitted '.spec.containers[0].resources = {limits: {cpu: 1, memory: "1Gi"}}' \
  'sidecar and .status.qosClass == "Guaranteed"'
check "a pod with no room in its own budget is admitted" admitted '.spec.resources.requests.cpu = "50m"' 'sidecar != null'
check "the pull secret is added" admitted . '.spec.imagePullSecrets == [{name: "registry"}]'
check "but not twice" admitted '.spec.imagePullSecrets = [{name: "own"}, {name: "registry"}]' \
  'sidecar and [.spec.imagePullSecrets[].name] == ["own", "registry"]'

jq '{apiVersion: "apps/v1", kind: "Deployment", metadata: {name: "chat"}, spec: {selector: {matchLabels: {app: "chat"}}, template: .}}' \
  <<<"$template" | kubectl create -f - >/dev/null
kubectl expose deployment chat >/dev/null
check "an injected pod runs under Pod Security restricted" kubectl rollout status deployment/chat --timeout 4m
url=$(service_url chat)
wait_for 60 "the Service" curl -fsS --max-time 5 "$url/health"
wait_for 60 "the sidecar's first push" totals -e 'length == 1'

start_load "$url" --clients 7 --tokens 80
wait_for 60 "some answers" totals -e 'any(.counted.requests > 0)'
kubectl rollout restart deployment/chat >/dev/null
check "it is replaced under load" kubectl rollout status deployment/chat --timeout 4m
one_pod_is_left() { [[ $(kubectl get pods -o name | wc -l) == 1 ]]; }
wait_for 120 "the old pod to go" one_pod_is_left
wait_for 60 "the new pod to serve" totals -e 'map(select(.counted.requests > 0)) | length == 2'
stop_load
check "every request is answered" jq -e '.refused + .broken == 0' <<<"$load"
wait_for 60 "exact totals" totals_are_exact 2
echo "ok: the backend has what each pod counted"
check "with each pod's attributes" totals -e --arg namespace "$namespace" \
  'all(.resource | .["k8s.namespace.name"] == $namespace and .["service.namespace"] == $namespace and .["k8s.pod.uid"])'

# Only now, since `restricted` forbids the node's network.
kubectl label --overwrite namespace "$namespace" pod-security.kubernetes.io/enforce=privileged >/dev/null
wait_for 30 "a pod on the node's network" admitted '.spec.hostNetwork = true | .spec.containers[0].ports[0].containerPort = 8001' \
  'sidecar | .ports == null and .env[-1].value == "127.0.0.1:28001"'
echo "ok: on the node's network, the sidecar's port follows from the server's"
