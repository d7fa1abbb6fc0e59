# shellcheck shell=bash disable=SC2154 # .ci/checks/node.sh says what a scenario is given
# Two servers on the node's own network, one of them on the sidecar's usual port. Each is stopped with requests running:
# the first with a plain container for a sidecar, the second while its backend hangs.

# On the node's network a pod has the node's name, so the mock is told its own.
environment=$(jq -nc --arg sink "$sink" \
  '[{name: "TRUTH_URL", value: $sink}, {name: "SERVER_NAME", valueFrom: {fieldRef: {fieldPath: "metadata.name"}}}]')

# install_on PORT HELM_ARGUMENT...
install_on() {
  install_chart "on-$1" --set "pod.hostNetwork=true,pod.terminationGracePeriodSeconds=120,settings.targets=127.0.0.1:$1" \
    --set "server.args={--port=$1},server.ports[0].name=http,server.ports[0].containerPort=$1" \
    --set-json "server.env=$environment" "${@:2}"
}
is_running() { curl -fsS "http://10.244.0.1:$1/metrics" | grep -q '^vllm:num_requests_running.* 4$'; }

# stop_under_load PORT
stop_under_load() {
  start_load "http://10.244.0.1:$1" --requests 4 --tokens 200
  wait_for 60 "the requests to run" is_running "$1"
  kubectl scale deployment "on-$1" --replicas 0 >/dev/null
  stop_load
  check "on $1: its requests are answered" jq -e '.answered == 4' <<<"$load"
}
is_closed() { ! curl -fsS --max-time 5 "http://10.244.0.1:$1/health"; }

check "a server starts on the node's network" install_on 8101 --set nativeSidecar=false
# This mock tells the sink nothing, since the sink will hang. Its clients say what it served.
check "a second starts beside it, on 9464" install_on 9464 --set-json server.env=null --set settings.export.shutdown_timeout=100s

stop_under_load 8101
wait_for 60 "exact totals" totals_are_exact 1
echo "ok: a plain container outlasts the server's hook"

kill -STOP "$sink_pid"
stop_under_load 9464
# Far less than the 80 s that the drain may take, or the 100 s that the push may.
wait_for 30 "the server's SIGTERM" is_closed 9464
echo "ok: a backend that hangs does not hold the server"
kill -CONT "$sink_pid"
# shellcheck disable=SC2016 # jq has variables of its own
wait_for 60 "the last push" totals -e --argjson load "$load" \
  'to_entries[] | select(.key | startswith("on-9464")).value.delivered | .requests == 4 and .output == $load.output'
echo "ok: the sidecar delivers after its server has gone"
check "no hook failed" test -z "$(kubectl get events --field-selector reason=FailedPreStopHook -o name)"
