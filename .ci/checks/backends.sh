#!/bin/bash
# The recipes of docs/backends.md and docs/clouds.md are valid, and VictoriaMetrics' loses nothing in an outage.
# VictoriaMetrics takes points in any order, so a second backend holds them to Prometheus' rule that time moves on.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
need_apt jq curl
need_trixie victoria-metrics
# shellcheck source=.ci/checks/otlp/python.sh
source .ci/checks/otlp/python.sh
end_of_installs
need_infertap

awk -v folder="$scratch" '/^```/ { file = /yaml/ ? folder "/recipe-at-line-" NR ".yaml" : ""; next }
  file { print >file }' docs/backends.md docs/clouds.md
mapfile -t secrets < <(grep -ohP '(?<=\$\{)\w+' "$scratch"/recipe-* | sed 's/$/=secret/')
for recipe in "$scratch"/recipe-*; do
  check "${recipe##*/} passes config check" env "${secrets[@]}" "$infertap" config check --config "$recipe"
done

port=$(free_port) strict=$(free_port) backend=127.0.0.1:$(free_port) admin=127.0.0.1:$(free_port)
scrapes=(tests/fixtures/recordings/vllm-0.10.2/scrapes/*)
mkdir "$scratch/pages"
serve() { cp "$1" "$scratch/next" && mv "$scratch/next" "$scratch/pages/metrics.txt"; }
start_backends() {
  start victoriametrics victoria-metrics -httpListenAddr "$backend" -storageDataPath "$scratch/data" \
    -opentelemetry.usePrometheusNaming -search.latencyOffset 1ms -search.disableCache -loggerLevel WARN
  backends=("$!")
  start receiver "$python" .ci/checks/otlp/receiver.py "$scratch/arrived" "$strict" "$(free_port)"
  backends+=("$!")
  wait_for 60 VictoriaMetrics curl -fsS "http://$backend/health"
  wait_for 60 "the receiver" grep -q listening "$scratch/receiver.log"
}

serve "${scrapes[0]}"
start pages python3 -m http.server --bind 127.0.0.1 --directory "$scratch/pages" "$port"
wait_for 30 "the page" curl -fsS "http://127.0.0.1:$port/"
start_backends
sed -n "s/victoriametrics:8428/$backend/; T; s/^/exporters:\n/p" "$scratch"/recipe-* >"$scratch/settings.yaml"
start sidecar "$infertap" run --config "$scratch/settings.yaml" --target "127.0.0.1:$port/metrics.txt" \
  --set "exporters.1.endpoint=127.0.0.1:$strict" --set "admin.listen=$admin" \
  --set=scrape.{idle_,}interval=200ms --set export.shutdown_timeout=1s
wait_for 30 "a first push" "$infertap" flush --admin "$admin"

for pid in "${backends[@]}"; do stop "$pid" || true; done
output_tokens() { sed -n 's/^vllm:generation_tokens_total{.*} \([0-9]*\).*/\1/p' "$@"; }
was_read() {
  curl -fsS "http://$admin/metrics" | grep "^inference_tokens_total{.*\"output\".* $(output_tokens "$1")\$"
}
for scrape in "${scrapes[@]:1}"; do
  serve "$scrape"
  wait_for 30 "the sidecar to read $scrape" was_read "$scrape"
  refuses "a flush fails while the backend is down" refused "$infertap" flush --admin "$admin"
done
start_backends

has_every_total() {
  curl -fsS "http://$backend/internal/force_flush" &&
    curl -fsS "http://$backend/api/v1/export" --data-urlencode 'match[]=inference_tokens_total{gen_ai_token_type="output"}' |
    jq -s 'map([.timestamps, .values] | transpose) | add | sort[][1]' | uniq | diff - <(output_tokens "${scrapes[@]}" | uniq)
}
# A flush would downsample the backlog to meet its deadline, so it comes second.
wait_for 90 "the backlog" has_every_total
wait_for 30 "an empty queue" "$infertap" flush --admin "$admin"
echo "ok: each total from during the outage arrives, at its own time"
PYTHONPATH=.ci/checks/otlp check "no series goes back in time, or changes its start" "$python" -c '
import sys
from decode import Backend, arrivals, expect
backend = Backend(request for _, request in arrivals(sys.argv[1], "metrics"))
expect("output tokens", backend.totals()["output"], int(sys.argv[2]))' "$scratch/arrived" "$(output_tokens "${scrapes[-1]}")"
