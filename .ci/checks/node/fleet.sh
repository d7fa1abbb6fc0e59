# shellcheck shell=bash disable=SC2154 # .ci/checks/node.sh says what a scenario is given
# Mode `node` under load: replicas come and go, and the DaemonSet is rolled out. The servers have no sidecar.

daemon=daemonset/fleet-infertap
scale_to() { kubectl scale deployment chat --replicas "$1" && kubectl rollout status deployment chat --timeout 4m; }
served() { totals 'map(.counted.requests) | add // 0'; }
has_served() { (($(served) >= $1)); }
serve_more() { wait_for 120 "more requests" has_served $(($(served) + 10)); }
servers_left() { [[ $(kubectl get pods -l app=chat -o name | wc -l) == "$1" ]]; }
has_logged() { kubectl logs "$daemon" | grep "$1" >/dev/null; }

kubectl apply -f - >/dev/null <<YAML
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat}
spec:
  selector: {matchLabels: {app: chat}}
  template:
    metadata: {labels: {app: chat}}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: server
          image: mock:1
          imagePullPolicy: Never
          env: [{name: TRUTH_URL, value: "$sink"}]
          resources: {requests: {cpu: 50m}}
          readinessProbe: {httpGet: {path: /health, port: 8000}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 10}
          # SIGTERM closes the server's port, so it must come after the last request, as the manual says.
          lifecycle: {preStop: {sleep: {seconds: 20}}}
YAML
kubectl expose deployment chat --port 8000 >/dev/null
check "the chart installs" install_chart fleet --set mode=node --set 'settings.targets[0].url=pod:8000' \
  --set "settings.targets[0].kubernetes.selector=app=chat,settings.targets[0].kubernetes.namespaces={$namespace}"
wait_for 120 "the first replica to be found" has_logged "of $namespace/chat-.* is up"
url=$(service_url chat)
wait_for 60 "the Service" curl -fsS --max-time 5 "$url/health"

start_load "$url" --clients 4 --tokens 5
check "two replicas come" scale_to 3
wait_for 120 "every replica to serve" totals -e 'map(select(.counted.requests > 2)) | length == 3'

before=$(kubectl get pods -l app.kubernetes.io/name=infertap -o name)
kubectl rollout restart "$daemon" >/dev/null
check "a replica comes during the DaemonSet's rollout" scale_to 4
check "the DaemonSet rolls out" kubectl rollout status "$daemon" --timeout 4m
check "its pod is a new one" test "$before" != "$(kubectl get pods -l app.kubernetes.io/name=infertap -o name)"
wait_for 120 "every replica to serve" totals -e 'map(select(.counted.requests > 2)) | length == 4'

check "three replicas go" scale_to 1
wait_for 180 "them to be gone" servers_left 1
serve_more
stop_load
check "the servers counted the tokens that the clients got" test "$(totals 'map(.counted.output) | add')" = "$(jq .output <<<"$load")"
wait_for 60 "exact totals" totals_are_exact 4
echo "ok: the backend has what each replica counted"
# shellcheck disable=SC2016 # jq has variables of its own
check "each is named as a sidecar would name it" totals -e --arg namespace "$namespace" 'to_entries | all(.key as $pod
  | .value.resource | [.["service.name", "service.instance.id", "k8s.node.name"]] == ["chat", "\($namespace).\($pod)", "node"])'
check "doctor finds the last replica from inside the pod" \
  grep -q "of $namespace/chat-" <(kubectl exec "$daemon" -- infertap doctor)
