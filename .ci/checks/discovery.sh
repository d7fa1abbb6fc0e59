#!/bin/bash
# Discovery against a real kube-apiserver: the chart's RBAC, the manual's selectors, and one process with 1,000 pods.
# shellcheck source=.ci/lib.sh
# shellcheck disable=SC2016 # jq has variables of its own
source "$(dirname "$0")/../lib.sh"
need_apt jq curl
need_conda helm=kubernetes-helm
# shellcheck source=.ci/api_server.sh
source .ci/api_server.sh
end_of_installs
need_infertap

chart=helm/infertap
fixtures=.ci/checks/discovery
readonly PODS=1000 TOKENS=7 MAX_MIB=64

# certificate NAME OPENSSL_ARGUMENT...
certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$1" \
    -keyout "$scratch/$1.key" -out "$scratch/$1.crt" "${@:2}" 2>/dev/null
}
certificate people
certificate laptop -CA "$scratch/people.crt" -CAkey "$scratch/people.key" -addext basicConstraints=CA:FALSE
start_api_server --authorization-mode RBAC --client-ca-file "$scratch/people.crt" --disable-admission-plugins ServiceAccount
for namespace in operators fleet; do kubectl create namespace $namespace >/dev/null; done

# log_in NAME FLAG...: writes $scratch/NAME.kubeconfig, with its certificates inline.
log_in() {
  local -x KUBECONFIG=$scratch/$1.kubeconfig
  kubectl config set-cluster test --server "$api_url" --certificate-authority "$api_ca" --embed-certs
  kubectl config set-credentials user "${@:2}"
  kubectl config set-context test --cluster test --user user
  kubectl config use-context test
} >/dev/null

# run_as NAME ARGUMENT...: starts infertap, which pushes to $scratch/NAME.otlp when asked. Sets $admin and $pid.
run_as() {
  admin=127.0.0.1:$(free_port)
  start "$1" env KUBECONFIG="$scratch/$1.kubeconfig" bash -c 'exec "${@:2}" >"$1"' - "$scratch/$1.otlp" \
    "$infertap" run --set "admin.listen=$admin" --set 'exporters=[{protocol: stdout}]' --set export.interval=1h "${@:2}"
  pid=$!
}

make_pods() {
  start "kubelet-$1" python3 $fixtures/kubelet.py "$api_url" "$api_ca" "$api_token" "$1" "$2"
  wait_for 300 "the pods of $1" grep -qx running "$scratch/kubelet-$1.log"
}

status_is() { curl -fsS "$admin/status" | jq -e "$1"; }
all_up() { status_is ".targets | length == $1 and all(.state == \"up\")"; }

# For each resource in NAME.otlp that has tokens: its attributes and theirs, with their number as `tokens`.
pushed() {
  jq -s 'def named: map({key, value: .value[]}) | from_entries;
    [.[].resourceMetrics[] | (.resource.attributes | named) as $resource | .scopeMetrics[].metrics[]
      | select(.name == "inference.tokens").sum.dataPoints[] | $resource + (.attributes | named) + {tokens: (.asInt // .asDouble | tonumber)}]
    | unique' "$scratch/$1.otlp"
}

# The chart.
may() { kubectl auth can-i --quiet --as "system:serviceaccount:default:$1-infertap" "${@:2}"; }
rights() { kubectl auth can-i --list --no-headers --as "system:serviceaccount:default:$1" "${@:2}" | tr -s ' '; }
added_rights() { comm -23 <(rights "$1-infertap" "${@:2}" | sort) <(rights default "${@:2}" | sort); }
check "mode node installs" helm install everywhere $chart -f $chart/examples/node.yaml
wait_for 30 "its ClusterRole" may everywhere list pods --all-namespaces
check "it may list and watch pods, and no more" test "$(added_rights everywhere)" = "pods [] [] [list watch]"
kubectl get configmap everywhere-infertap -o 'jsonpath={.data.infertap\.yaml}' >"$scratch/node.yaml"
check "its settings load, and keep to the node" grep -q 'node: gpu-1' \
  <(K8S_NODE_NAME=gpu-1 "$infertap" config print --config "$scratch/node.yaml")
refuses "a target that every node would scrape is refused" "every node" \
  helm template $chart --set mode=node,settings.targets=vllm:8000
kubectl label namespace operators pod-security.kubernetes.io/warn=restricted >/dev/null
check "without its hostPath it passes Pod Security restricted" kubectl apply --dry-run=server --warnings-as-errors \
  -f <(helm template $chart --namespace operators --set mode=node,node.stateHostPath=)
check "standalone installs with discovery" helm install narrow $chart --set mode=standalone \
  --set-json 'settings.targets=[{"discover": "kubernetes", "kubernetes": {"selector": "app=vllm", "namespaces": ["fleet"]}}]'
wait_for 30 "its Role" may narrow list pods --namespace fleet
check "it has no rights outside its namespaces" test -z "$(added_rights narrow --namespace operators)"
check "its pod has the account" grep -qx 'narrow-infertap true' <(kubectl get deployment narrow-infertap \
  -o 'jsonpath={.spec.template.spec.serviceAccountName} {.spec.template.spec.automountServiceAccountToken}')

# The manual's selectors, from a laptop with a client certificate.
sed -n '/^targets:/,/^```/{/^```/!p}' docs/kubernetes.md >"$scratch/operators.yaml"
log_in laptop --client-certificate "$scratch/laptop.crt" --client-key "$scratch/laptop.key" --embed-certs
doctor() { KUBECONFIG=$scratch/laptop.kubeconfig "$infertap" doctor --config "$scratch/operators.yaml" --set 'exporters=[]' "$@"; }
refuses "doctor explains a refusal by RBAC" 'answers 403 .*User "laptop" cannot list' doctor
kubectl create clusterrolebinding laptop --clusterrole default:everywhere-infertap --user laptop >/dev/null
wait_for 30 "the laptop's rights" kubectl auth can-i --quiet --as laptop list pods --all-namespaces
refuses "doctor explains a malformed selector" "check kubernetes.selector" doctor --set 'targets.0.kubernetes.selector=a in'
kubectl --kubeconfig "$scratch/laptop.kubeconfig" config set-cluster test --insecure-skip-tls-verify >/dev/null
make_pods operators $fixtures/operators.json
run_as laptop --config "$scratch/operators.yaml"
wait_for 60 "the operators' pods" all_up "$(jq 'map(select(.port)) | length' $fixtures/operators.json)"
stop "$pid"
check "each operator's pods have their port, service and role" diff \
  <(jq -r '.[] | select(.port) | "\(.name) \(.port) \(.service) \(.role)"' $fixtures/operators.json | sort) \
  <(pushed laptop | jq -r '.[] | "\(.["k8s.pod.name"]) \(.["server.port"]) \(.["service.name"]) \(.["inference.role"])"' | sort)

# A fleet, with the chart's account. Half of it is there before infertap, and counts from its first page.
for half in 0 1; do
  jq -n --argjson count $((PODS / 2)) --arg half $half \
    '[range($count) | {name: "vllm-\($half)-\(.)", port: 8000, labels: {app: "vllm", half: $half}}]' >"$scratch/half-$half.json"
done
make_pods fleet "$scratch/half-0.json"
log_in narrow --token "$(kubectl create token narrow-infertap)"
run_as narrow --set 'targets=[{url: "pod:8000", discover: kubernetes, kubernetes: {selector: app=vllm, namespaces: [fleet]}}]' \
  --set scrape.timeout=1m --set scrape.ask_version=false --set export.shutdown_timeout=2m
wait_for 180 "the first half" all_up $((PODS / 2))
make_pods fleet "$scratch/half-1.json"
wait_for 180 "every pod" all_up $PODS
mib() { awk -v field="$1:" '$1 == field { print int($2 / 1024) }' "/proc/$pid/status"; }
check "one process follows $PODS pods, with $(mib RssAnon) MiB of anonymous memory" test "$(mib RssAnon)" -lt $MAX_MIB

kill_api_server
wait_for 60 "the outage to show" status_is '.discovery_errors != []'
scrapes=$(status_is '.targets | map(.scrapes) | max')
wait_for 120 "scrapes during the outage" status_is ".targets | length == $PODS and all(.scrapes > $scrapes)"
resume_api_server
kubectl delete pods --namespace fleet vllm-{0,1}-{0..4} --wait=false >/dev/null
wait_for 120 "the deleted pods to go" all_up $((PODS - 10))
echo "ok: every pod is scraped while the API server is down, and the watch resumes"
stop "$pid"
check "new pods count whole, and old ones from their first page" jq -e --argjson half $((PODS / 2)) --argjson tokens $TOKENS \
  'group_by(.["k8s.pod.name"][:6]) | map([length, (map(.tokens) | unique)]) == [[$half, [0]], [$half, [$tokens]]]' <(pushed narrow)
