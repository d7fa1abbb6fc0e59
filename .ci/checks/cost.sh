#!/bin/bash
# `infertap cost` gives the numbers of series that a real Prometheus and a real VictoriaMetrics store.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
need_apt jq curl
need_trixie victoria-metrics prometheus
end_of_installs
need_infertap

pages=127.0.0.1:$(free_port) admin=127.0.0.1:$(free_port) prometheus=127.0.0.1:$(free_port)
victoria=127.0.0.1:$(free_port)
scrapes=(tests/fixtures/recordings/vllm-0.35.0/scrapes/*)
mkdir "$scratch/pages"
cp "${scrapes[0]}" "$scratch/pages/metrics.txt"

cat >"$scratch/settings.yaml" <<END
targets: [http://$pages/metrics.txt]
metrics: {profile: essential}
objectives: [{name: chat, ttft: 500ms, tpot: 50ms}]
# A timeout would add a series of infertap's own.
scrape: {timeout: 50s}
admin: {listen: "$admin"}
exporters:
  - {endpoint: "http://$victoria/opentelemetry", histograms: compact, timeout: 50s}
END
cat >"$scratch/prometheus.yaml" <<END
global: {scrape_interval: 3s}
scrape_configs:
  - {job_name: direct, metrics_path: /metrics.txt, static_configs: [{targets: ["$pages"]}]}
  - {job_name: sidecar, static_configs: [{targets: ["$admin"]}]}
END
start pages python3 -m http.server --bind 127.0.0.1 --directory "$scratch/pages" "${pages#*:}"
start victoriametrics victoria-metrics -httpListenAddr "$victoria" -storageDataPath "$scratch/victoria" \
  -opentelemetry.usePrometheusNaming -search.disableCache -loggerLevel WARN
start prometheus prometheus --config.file "$scratch/prometheus.yaml" --storage.tsdb.path "$scratch/prometheus" \
  --web.listen-address "$prometheus" --log.level warn
wait_for 60 "the page" curl -fsS "http://$pages/"
wait_for 60 VictoriaMetrics curl -fsS "http://$victoria/health"
start sidecar "$infertap" run --config "$scratch/settings.yaml"
wait_for 60 "a first push" "$infertap" flush --admin "$admin"
cp "${scrapes[-1]}" "$scratch/next" && mv "$scratch/next" "$scratch/pages/metrics.txt"
"$infertap" cost --config "$scratch/settings.yaml" --json >"$scratch/cost.json"

# stores BACKEND SELECTOR FIELD: the backend has as many such series as that field of the estimate says.
stores() {
  local stored estimated
  "$infertap" flush --admin "$admin" && curl -fsS "http://$victoria/internal/force_flush" &&
    stored=$(curl -fsS "http://$1/api/v1/series" --data-urlencode "match[]=$2" | jq '.data | length') &&
    estimated=$(jq "$3" "$scratch/cost.json") &&
    echo "$stored stored, $estimated estimated" && ((stored == estimated))
}
# Prometheus adds `up` and `scrape_*` to each target.
scraped='__name__!~"up|scrape_.*"'
wait_for 60 "the direct scrape's series" stores "$prometheus" "{job=\"direct\", $scraped}" .direct.series
echo "ok: Prometheus stores as many series of a direct scrape as estimated"
wait_for 60 "the sidecar's series" stores "$prometheus" "{job=\"sidecar\", $scraped}" '.outputs[0].series + .own_series'
echo "ok: Prometheus stores as many series of /metrics as estimated"
wait_for 60 "the server's series" stores "$victoria" '{service_name="model-server"}' '.outputs[0].series'
wait_for 60 "infertap's own series" stores "$victoria" '{service_name="infertap"}' .own_series
echo "ok: VictoriaMetrics stores as many pushed series as estimated"
