#!/bin/bash
# scenario.sh FILE: runs one of node.sh's scenarios, on the node, in a new namespace of the same name.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=.ci/host/inside.sh
source .ci/host/inside.sh
need_infertap

namespace=$(basename "$1" .sh)
cp "$KUBECONFIG" "$scratch/kubeconfig"
export KUBECONFIG=$scratch/kubeconfig
kubectl config set-context test --namespace "$namespace" >/dev/null
kubectl create namespace "$namespace" >/dev/null
wait_for 120 "the namespace's account" kubectl get serviceaccount default

# install_chart RELEASE HELM_ARGUMENT...: pushes to the sink each second. In mode sidecar, the server is the mock.
install_chart() {
  helm install "$1" helm/infertap --wait --timeout 4m --values - "${@:2}" <<YAML
image: {pullPolicy: Never}
settings:
  export: {interval: 1s}
  exporters: [{endpoint: "$sink"}]
server:
  image: mock:1
  env: [{name: TRUTH_URL, value: "$sink"}]
  # Without a request, a busy machine starves it.
  resources: {requests: {cpu: 50m}}
  readinessProbe: {httpGet: {path: /health, port: http}, periodSeconds: 1, timeoutSeconds: 10}
YAML
}

# service_url NAME: the node has no DNS for Services; pods have.
service_url() { kubectl get service "$1" -o 'jsonpath=http://{.spec.clusterIP}:{.spec.ports[0].port}'; }

# The first argument is the scenario's exit status.
explain_failure() {
  local pod
  (($1 != 0)) || return 0
  kubectl get pods -o wide
  kubectl events | tail -n 20
  for pod in $(kubectl get pods -o name); do kubectl logs "$pod" --all-containers --prefix --tail 15; done
  totals -c 'map_values(del(.resource))'
}

# The node has few CPUs to promise, so a scenario that has ended gives its share back.
remove_pods() { kubectl delete namespace "$namespace" --wait=false >/dev/null; }

start_sink
at_exit+=(explain_failure remove_pods)
# shellcheck disable=SC1090 # each scenario is checked alone
source "$1"
