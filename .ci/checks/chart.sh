#!/bin/bash
# Installs the chart and the patch against a real kube-apiserver. There is no kubelet, so no pod runs.
# shellcheck source=.ci/lib.sh
# shellcheck disable=SC2016 # jq has variables of its own
source "$(dirname "$0")/../lib.sh"
need_apt jq
need_conda helm=kubernetes-helm
# shellcheck source=.ci/api_server.sh
source .ci/api_server.sh
end_of_installs
need_infertap

chart=helm/infertap
fixtures=.ci/checks/chart
vllm=--values=$chart/examples/vllm.yaml

# Later commands act in this new namespace.
enter() {
  printf 'apiVersion: v1\nkind: Namespace\nmetadata: {name: %s, labels: {%s}}\n' \
    "$1" "pod-security.kubernetes.io/warn: restricted" | kubectl create -f - >/dev/null
  kubectl config set-context test --namespace "$1" >/dev/null
}

render() { helm template infertap $chart "$@"; }

# helm install ignores Pod Security's warnings, and a dry run alone misses some invalid fields, so both are needed.
admit() { helm template infertap "$@" | kubectl apply --dry-run=server --warnings-as-errors -f -; }
install() { admit "$@" && helm install infertap "$@"; }

stored_settings() { kubectl get configmap infertap -o 'jsonpath={.data.infertap\.yaml}'; }
settings_load() {
  stored_settings >"$scratch/infertap.yaml" && [[ -s $scratch/infertap.yaml ]] &&
    "$infertap" config check --config "$scratch/infertap.yaml"
}

pod() { kubectl get deployments -o json | jq -S '.items[0].spec.template'; }
pod_is() { pod | jq -e "$1"; }

install_in() {
  enter "$1"
  check "$1: installs under Pod Security restricted" install "${@:2}"
  check "$1: its settings load" settings_load
}

harmless='.spec | .volumes as $volumes | .initContainers[] | select(.name == "infertap")
  | .restartPolicy == "Always" and (.args | index("--supervise")) and (keys | all(endswith("Probe") | not))
    and (.volumeMounts | all(has("subPath") | not))
    and ([.env[].valueFrom.secretKeyRef, ($volumes[] | select(.name | startswith("infertap")) | .configMap, .secret)]
      | all(. == null or .optional))'

check "the chart lints" helm lint --strict $chart
for value in moed=existing image.tags=1 server.readinesProbe=1 pod.nodeSelectors.a=b resources.limit.cpu=1 \
  settings.scrape.intervall=1s 'settings.exporters[0].protocol=grcp' 'server.ports[0].name=not_a_port'; do
  refuses "the value $value is refused" "specifications of the schema" render "$vllm" --set "$value"
done
refuses "spans from JetStream are refused" "sends no spans" render -f $chart/examples/jetstream.yaml --set server.spans=true
refuses "the pod's attributes cannot be replaced" "settings.resource" \
  render --set 'env[0].name=OTEL_RESOURCE_ATTRIBUTES,env[0].value=team=ml'
check "a digest takes no tag" grep -q 'i@sha256:ab"' <(render --set image.repository=r/i@sha256:ab)
check "the admin port moves for a server on 9464" grep -q 'listen: 127.0.0.1:29464' <(render --set settings.targets=localhost:9464)
check "a service.namespace of the user's stays" grep -q 'service.namespace: ml' \
  <(render --set 'settings.resource.service\.namespace=ml')
refuses "standalone needs a target" "nothing to scrape" render --set mode=standalone
refuses "injection needs its API" "needs MutatingAdmissionPolicy" render --set injection.enabled=true
refuses "a PodMonitor needs a reachable port" "cannot reach" \
  render --set podMonitor.enabled=true,settings.admin.listen=127.0.0.1:9464

# shellcheck disable=SC2119 # it needs no flags here
start_api_server
kubectl apply -f $fixtures/podmonitor-crd.yaml >/dev/null
wait_for 60 "the PodMonitor type" kubectl get podmonitors

install_in defaults $chart
refuses "Pod Security is in force" "would violate PodSecurity" admit $chart --set securityContext.runAsNonRoot=false
check "the admin port can be off" admit $chart --set settings.admin.listen=off
check "optional values can be null" admit $chart --set env=null,secretMounts=null,settings=null,pod.labels=null
check "an example's fields can be null" \
  admit $chart "$vllm" --set server.livenessProbe=null,server.lifecycle.preStop=null,server.args=null,pod.tolerations=null,drain=null

for example in "$chart"/examples/*.yaml; do
  name=$(basename "$example" .yaml)
  # Its hostPath does not pass `restricted`. discovery.sh installs it.
  [[ $name != node ]] || continue
  install_in "$name" $chart -f "$example"
  grep -q '^server:' "$example" || continue
  check "$name: the sidecar cannot hold back the server" pod_is "$harmless"
  check "$name: the sidecar asks for no port" pod_is '.spec.initContainers[0].ports == null'
  check "$name: the server drains before it stops" \
    pod_is '.spec.containers[0].lifecycle.preStop.exec.command[2] | contains("/flush?drain=40s")'
done

for name in vllm triton; do
  install_in "$name-spans" $chart -f "$chart/examples/$name.yaml" --set server.spans=true
  check "$name-spans: infertap listens" grep -q 'listen: 127.0.0.1:4319' <(stored_settings)
  check "$name-spans: the server sends there" pod_is '.spec.containers[0].args | any(test("http://127.0.0.1:4319"))'
done

install_in plain $chart "$vllm" --set nativeSidecar=false
check "plain: infertap is an ordinary container" \
  pod_is '.spec | .initContainers == null and (.containers[1] | .name == "infertap" and .restartPolicy == null)'

install_in secrets $chart "$vllm" --set 'podMonitor.enabled=true,secretMounts={otlp}' \
  --set-json 'env=[{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "otlp", "key": "key"}}}]'
check "a missing Secret cannot hold back the server" pod_is "$harmless"
check "the PodMonitor's port is declared" pod_is '.spec.initContainers[0].ports[0] | .name == "infertap" and .containerPort == 9464'
selector=$(kubectl get podmonitor infertap -o json | jq -c .spec.selector.matchLabels)
check "the PodMonitor selects the pods" pod_is ".metadata.labels | contains($selector)"

before=$(pod)
check "new settings install" helm upgrade infertap $chart --reuse-values \
  --set-json 'settings.exporters=[{"endpoint": "backend:4318", "max_queue_bytes": 16000000}]'
check "new settings reach the ConfigMap" grep -q 16000000 <(stored_settings)
check "new settings roll no pods" diff <(echo "$before") <(pod)

# What a kubelet would do with the pod: run the sidecar's arguments and, later, the server's hook.
server=127.0.0.1:$(free_port) admin=127.0.0.1:$(free_port)
install_in lifecycle $chart "$vllm" --set "settings.admin.listen=$admin,settings.state_dir=$scratch/state" \
  --set "settings.targets[0].url=$server,settings.exporters[0].protocol=stdout,settings.export.interval=1h,drain.seconds=1"
mapfile -t arguments < <(pod | jq -r '.spec.initContainers[0].args[]')
mapfile -t hook < <(pod | jq -r '.spec.containers[0].lifecycle.preStop.exec.command[]')
mount=$scratch/mount
mkdir -p "$mount"/{bad,good}
printf 'admin: {listen: "%s"}\nscrap: {}\n' "$admin" >"$mount/bad/infertap.yaml"
stored_settings >"$mount/good/infertap.yaml"
ln -s bad "$mount/..data"
ln -s ..data/infertap.yaml "$mount/infertap.yaml"
start server "$infertap" simulate --listen "$server"
start sidecar env "INFERTAP_CONFIG=$mount/infertap.yaml" "$infertap" "${arguments[@]}"
wait_for 30 "a healthy sidecar under bad settings" "$infertap" health --admin "$admin"
check "lifecycle: under bad settings it stays up and says why" grep -q 'scrap .*is unknown' "$scratch/sidecar.log"
ln -sfn good "$mount/..data"
wait_for 30 "the fixed settings to load" grep -q "is up" "$scratch/sidecar.log"
if grep -q inference.requests "$scratch/sidecar.log"; then fail "it pushed before the hook ran"; fi
check "lifecycle: the preStop hook runs" "${hook[@]}"
wait_for 30 "the hook's push" grep -q inference.requests "$scratch/sidecar.log"

install_in cloud $chart --values $fixtures/cloud.yaml
check "cloud: the pod has the account, its label and no token for the API" pod_is '.spec.serviceAccountName == "infertap"
  and .metadata.labels["azure.workload.identity/use"] == "true" and .spec.automountServiceAccountToken == false'
check "cloud: the account has its annotation" grep -q 'client-id: my-client' <(kubectl get serviceaccount infertap -o yaml)
check "cloud: an empty section of the settings is kept" grep -q 'azure: {}' <(stored_settings)
refuses "cloud: annotations for another's account are refused" "chart's own account" \
  render --values $fixtures/cloud.yaml --set pod.serviceAccountName=mine

cp -r $fixtures/parent "$scratch/parent"
mkdir "$scratch/parent/charts"
cp -r $chart "$scratch/parent/charts"
install_in subchart "$scratch/parent"
check "subchart: the sidecar cannot hold back the server" pod_is "$harmless"
expected=$(pod)

# The patch as it is once its optional preStop hook is switched on.
mkdir "$scratch/kustomize"
cp -r helm/patch $fixtures/deployment.yaml "$scratch/kustomize"
sed -i -E '/^ +# To count/d; s/^( +)#/\1/' "$scratch/kustomize/patch/sidecar.yaml"
printf 'resources: [deployment.yaml]\ncomponents: [patch]\n' >"$scratch/kustomize/kustomization.yaml"
enter kustomize
check "kustomize: applies under Pod Security restricted" kubectl apply --warnings-as-errors -k "$scratch/kustomize"
check "kustomize: its settings load" settings_load
check "kustomize: the pod is the one that the named templates give" diff <(echo "$expected") <(pod)

enter patch
kubectl apply -f $fixtures/deployment.yaml >/dev/null
check "patch: applies under Pod Security restricted" \
  kubectl patch deployment vllm --warnings-as-errors --patch-file helm/patch/sidecar.yaml
check "patch: the pod is the same, without the hook" diff <(jq -S 'del(.spec.containers[0].lifecycle)' <<<"$expected") <(pod)
