# shellcheck shell=bash disable=SC2154,SC2016 # .ci/checks/node.sh says what a scenario is given
# Two replicas are restarted under load, through the Python hook. Then one is removed, through the hook that needs none.

pods_left() { test "$(kubectl get pods -o name | wc -l)" = "$1"; }
have_served() { totals -e "map(select(.counted.requests > 0)) | length == $1"; }

check "the chart installs" install_chart chat --set server.replicas=2,pod.terminationGracePeriodSeconds=120
url=$(service_url chat)
wait_for 60 "the Service" curl -fsS --max-time 5 "$url/health"

# Requests last 2 to 4 s, and with this many a replica always has some.
start_load "$url" --clients 16
wait_for 120 "both replicas to serve" have_served 2
check "the pods roll" helm upgrade chat helm/infertap --reuse-values --wait --timeout 4m \
  --set 'drain.hook=infertap,server.env[1].name=PATH,server.env[1].value=/no-python' \
  --set "server.env[0].name=TRUTH_URL,server.env[0].value=$sink"
wait_for 180 "the old pods to end" pods_left 2
wait_for 120 "the new replicas to serve" have_served 4
for pod in $(kubectl get pods -o name); do
  wait_for 60 "the sidecar's copy" kubectl exec "$pod" -c server -- /opt/infertap/infertap --version
done
kubectl scale deployment chat --replicas 1 >/dev/null
wait_for 180 "a replica to end" pods_left 1
stop_load

check "every request is answered" jq -e '.answered > 0 and .refused + .broken == 0' <<<"$load"
check "the servers counted the tokens that the clients got" test "$(totals 'map(.counted.output) | add')" = "$(jq .output <<<"$load")"
wait_for 60 "exact totals" totals_are_exact 4
echo "ok: the backend has what each of the four servers counted: $load"
check "no hook failed" test -z "$(kubectl get events --field-selector reason=FailedPreStopHook -o name)"
check "each has its namespace and its own UID" totals -e --arg namespace "$namespace" \
  'map(.resource) | all(.["service.namespace"] == $namespace) and (map(.["k8s.pod.uid"] | values) | unique | length == 4)'
