# shellcheck shell=bash disable=SC2154 # .ci/checks/node.sh says what a scenario is given
# The chart's sidecar beside two replicas that stay up.

check "the chart installs" install_chart chat --set server.replicas=2
url=$(service_url chat)
wait_for 60 "the Service" curl -fsS --max-time 5 "$url/health"

start_load "$url" --clients 8 --tokens 10
wait_for 120 "both replicas to serve" totals -e 'map(select(.counted.requests > 2)) | length == 2'
stop_load
check "every request is answered" jq -e '.answered > 0 and .refused + .broken == 0' <<<"$load"
check "the servers counted the tokens that the clients got" test "$(totals 'map(.counted.output) | add')" = "$(jq .output <<<"$load")"
wait_for 60 "exact totals" totals_are_exact 2
echo "ok: the backend has what each replica counted"
