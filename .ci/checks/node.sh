#!/bin/bash
# Starts one real Kubernetes node, and runs the scenarios of node/ on it, all at once.
#
#   node.sh [SCENARIO...]    only these, as in `node.sh steady`
#
# A scenario is a file node/NAME.sh; steady.sh is the shortest. It is sourced on the node, in the repository's root,
# where kubectl and helm act in a new namespace NAME. Only $scratch is writable, and nothing outside can be reached.
#
#   .ci/lib.sh            check, refuses, wait_for, start, stop, fail
#   .ci/host/scenario.sh  install_chart, service_url, $namespace
#   .ci/host/inside.sh    $sink (a backend of its own), totals, totals_are_exact, start_load, stop_load
#   Images                the chart's default one, from $INFERTAP_BIN; mock:1, which is .ci/host/mock_server.py
#
# Give a mock server TRUTH_URL=$sink, so that `totals` has what it counted, and a CPU request of 50m: the scenarios
# share the node's CPUs. Name cluster-wide objects after $namespace, and select only your own pods.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=.ci/host/outside.sh
source .ci/host/outside.sh
need_host cluster
end_of_installs
need_infertap

names=("$@")
((${#names[@]})) || mapfile -t names < <(basename -s .sh .ci/checks/node/*.sh)
for name in "${names[@]}"; do [[ -f .ci/checks/node/$name.sh ]] || fail "there is no .ci/checks/node/$name.sh"; done

start_host
add_infertap_image "docker.io/library/infertap:$(sed -nE 's/^appVersion: "(.*)"/\1/p' helm/infertap/Chart.yaml)"
add_mock_image docker.io/library/mock:1
echo "ok: the node is up after $SECONDS s"

declare -A runs
for name in "${names[@]}"; do
  on_host .ci/host/scenario.sh ".ci/checks/node/$name.sh" >"$scratch/$name.out" 2>&1 &
  runs[$name]=$!
done
failed=()
for name in "${names[@]}"; do
  wait "${runs[$name]}" || failed+=("$name")
  sed "s/^/$name: /" "$scratch/$name.out"
done
((${#failed[@]} == 0)) || fail "the scenarios ${failed[*]}"
