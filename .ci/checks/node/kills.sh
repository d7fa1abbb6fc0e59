# shellcheck shell=bash disable=SC2154 # .ci/checks/node.sh says what a scenario is given
# The sidecar of a Service's only replica is killed three times, under load.

# pid_with FLAG: the process of this scenario's sidecar container that has the flag.
pid_with() {
  local process
  for process in /proc/[0-9]*; do
    if grep -sqzx -- "$1" "$process/cmdline" && grep -sqzx "K8S_NAMESPACE_NAME=$namespace" "$process/environ"; then
      echo "${process#/proc/}"
      return
    fi
  done
  return 1
}
delivered() { totals 'map(.delivered.requests) | add // 0'; }
delivers_more_than() { (($(delivered) > $1)); }
has_started() { (($(kubectl logs deployment/chat -c infertap | grep -c "is up") >= $1)); }

check "the chart installs" install_chart chat
url=$(service_url chat)
wait_for 60 "the Service" curl -fsS --max-time 5 "$url/health"
ready_since() { kubectl get pods -o json | jq -c '.items[].status.conditions[] | select(.type == "Ready")'; }
ready=$(ready_since)

start_load "$url" --clients 4 --tokens 4
wait_for 120 "the first totals" delivers_more_than 0
for kills in 1 2 3; do
  kill -KILL "$(pid_with --supervised)"
  wait_for 120 "the sidecar to start again" has_started $((kills + 1))
  wait_for 120 "new totals" delivers_more_than "$(delivered)"
done
stop_load

check "the Service never refused" jq -e '.answered > 0 and .refused + .broken == 0' <<<"$load"
check "the pod was ready throughout" test "$(ready_since)" = "$ready"
check "no container restarted" jq -e '[.items[].status | .initContainerStatuses[], .containerStatuses[] | .restartCount] == [0, 0]' \
  <(kubectl get pods -o json)
wait_for 60 "exact totals" totals_are_exact 1
echo "ok: the backend has what the server counted: $load"
# A debug build's relocated tables alone are 1.5 MiB, so image.sh holds the whole to 2 MiB, in a release build.
kib=$(awk '/^[0-9a-f]+-/ {writable = $2 ~ /w/} writable && /^Anonymous:/ {sum += $2} END {print sum}' "/proc/$(pid_with --supervise)/smaps")
check "the parent's heap, stacks and data are under 1 MiB: $kib KiB" test "$kib" -lt 1024
