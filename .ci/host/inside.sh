# shellcheck shell=bash disable=SC2154,SC2034 # $scratch is from .ci/lib.sh, and $sink is for the caller
# For a script that runs on a host for containers: a backend, a load, and the comparison of the two.

# Starts sink.py. $sink is its URL, for infertap's exporter and for the mock server's TRUTH_URL; $sink_pid is its pid.
start_sink() {
  start sink "$OTLP_PYTHON" .ci/host/sink.py 10.244.0.1
  sink_pid=$!
  wait_for 120 "the sink" grep -q ^http "$scratch/sink.log"
  sink=$(head -n 1 "$scratch/sink.log")
}

# totals [JQ_ARGUMENT...]: {SERVER: {counted, delivered, resource}}, as sink.py describes.
totals() { curl -fsS "$sink/totals" | jq "${@:-.}"; }

# totals_are_exact SERVERS: that many servers did work, and for each the backend has just what it counted.
totals_are_exact() {
  # shellcheck disable=SC2016 # jq has variables of its own
  totals -ce --argjson servers "$1" 'map_values(del(.resource) | select([.[][]] | add > 0))
    | ., (length == $servers and all(.counted == .delivered))'
}

# start_load URL [OPTION...]: runs load.py until stop_load.
start_load() {
  start load python3 .ci/host/load.py "$@"
  load_pid=$!
}

# Lets the load's requests finish, and sets $load to what its clients saw, as JSON.
stop_load() {
  kill "$load_pid" 2>/dev/null || true
  wait_for 120 "the load to end" grep -q '^{' "$scratch/load.log"
  load=$(grep '^{' "$scratch/load.log")
  stop "$load_pid" || true
}
