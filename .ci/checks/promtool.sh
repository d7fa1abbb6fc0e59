#!/bin/bash
# Lints the admin /metrics of a sidecar that watches the simulated servers, the recordings, and any pages named
# as arguments (by absolute path). Runs the tests of the alerting rules too.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
need_apt curl
need_trixie promtool
end_of_installs
need_infertap

check "the rules pass their tests" promtool test rules .ci/checks/rules/*.yaml

port=$(free_port) admin=127.0.0.1:$(free_port)
targets=()
mkdir "$scratch/pages"

# serve NAME FILE
serve() { cp "$2" "$scratch/next" && mv "$scratch/next" "$scratch/pages/$1.txt"; }

for server in vllm triton jetstream; do
  start "$server" "$infertap" simulate --server $server --rate 20 --listen 127.0.0.1:0
  wait_for 30 "the simulated $server" grep -q ^http "$scratch/$server.log"
  targets+=("--target=$(grep ^http "$scratch/$server.log")")
done
for recording in tests/fixtures/recordings/*/; do
  serve "$(basename "$recording")" "$recording/scrapes/0000.prom"
done
for page in "$@"; do serve "$(basename "$page")" "$page"; done
for page in "$scratch"/pages/*; do targets+=("--target=http://127.0.0.1:$port/${page##*/}"); done
start pages python3 -m http.server --bind 127.0.0.1 --directory "$scratch/pages" "$port"
wait_for 30 "the pages" curl -fsS "http://127.0.0.1:$port/"

# These families pass through under the server's own names, whose style promtool dislikes.
own_names='["dynamo*_total_us*", "dynamo*_ms", "sglang*_gb", "sglang*_tokens_histogram"]'
start sidecar "$infertap" run "${targets[@]}" --set exporters=[] --set metrics.groups.runtime=true \
  --set "metrics.exclude=$own_names" \
  --set "objectives=[{name: chat, ttft: 500ms, tpot: 50ms, target: 0.99}]" --set "admin.listen=$admin"

all_up() {
  "$infertap" flush --admin "$admin" && curl -fsS "http://$admin/metrics" >"$scratch/page" &&
    (($(grep -c '^infertap_target_up{.* 1$' "$scratch/page") == ${#targets[@]}))
}
has_latencies() { all_up && grep -q "^gen_ai_server_request_duration_seconds_count{.*$1.* [1-9]" "$scratch/page"; }
lint() { promtool check metrics <"$scratch/page"; }

wait_for 60 "every target" all_up
check "promtool passes the page of ${#targets[@]} servers at first sight" lint

for recording in tests/fixtures/recordings/*/; do
  scrapes=("$recording"/scrapes/*)
  serve "$(basename "$recording")" "${scrapes[-1]}"
done
for server in vllm triton jetstream; do
  wait_for 60 "simulated latencies from $server" has_latencies "name=\"$server\".*model=\"demo_model\""
done
check "promtool passes the page after their traffic" lint
