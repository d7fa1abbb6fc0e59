#!/bin/bash
# Runs every query and alert of monitoring/ on both ways in: a VictoriaMetrics that sidecars push to,
# and a Prometheus that scrapes their admin ports.
# shellcheck source=.ci/lib.sh
# shellcheck disable=SC2016 # jq and Grafana have variables of their own
source "$(dirname "$0")/../lib.sh"
need_apt jq curl
need_trixie victoria-metrics vmalert=victoria-metrics
need_conda prometheus
end_of_installs
need_infertap

# The scenario that must fire each alert. Those named healthy-* must fire none.
declare -A scenario_of=(
  [InferenceEngineStalled]=stalled
  [InferenceKVCacheFull]=stalled
  [InferenceQueueGrowing]=overloaded
  [InferenceTTFTObjectiveMissed]=overloaded
  [InfertapTargetDown]=down
  [InfertapSchemaCoverageLost]=renamed
  [InfertapExportBacklog]=backlog
  [InfertapSettingsInvalid]=misspelt
)
declare -A address_of=([victoriametrics]=127.0.0.1:$(free_port) [prometheus]=127.0.0.1:$(free_port))
declare -A alerts_of=([victoriametrics]=127.0.0.1:$(free_port) [prometheus]=127.0.0.1:$(free_port))

check "the rules load" vmalert -dryRun -rule monitoring/alerts.yaml
check "each alert has a scenario" \
  diff <(sed -n 's/.*- alert: //p' monitoring/alerts.yaml | sort) <(printf '%s\n' "${!scenario_of[@]}" | sort)

start victoriametrics victoria-metrics -httpListenAddr "${address_of[victoriametrics]}" -storageDataPath "$scratch/pushed" \
  -opentelemetry.usePrometheusNaming -search.latencyOffset 1ms -search.disableCache -loggerLevel WARN
wait_for 60 VictoriaMetrics curl -fsS "http://${address_of[victoriametrics]}/health"
echo 'scrape_configs:' >"$scratch/prometheus.yaml"

# simulate NAME FLAG...: sets $url.
simulate() {
  start "$1-server" "$infertap" simulate --listen 127.0.0.1:0 "${@:2}"
  wait_for 30 "the server $1" grep -q ^http "$scratch/$1-server.log"
  url=$(grep ^http "$scratch/$1-server.log")
}

# sidecar NAME URL FLAG...
sidecar() {
  local admin
  admin=127.0.0.1:$(free_port)
  cat >"$scratch/$1.yaml" <<YAML
targets: [{url: "$2"}]
scrape: {idle_interval: 1s}
exporters: [{endpoint: "http://${address_of[victoriametrics]}/opentelemetry"}]
export: {interval: 2s, shutdown_timeout: 100ms}
resource: {service.name: $1, scenario: $1}
admin: {listen: "$admin"}
YAML
  start "$1" "$infertap" run --config "$scratch/$1.yaml" "${@:3}"
  wait_for 30 "the sidecar $1" curl -fsS "http://$admin/healthz"
  echo "- {job_name: $1, scrape_interval: 2s, static_configs: [{targets: ['$admin']}]}" >>"$scratch/prometheus.yaml"
}

simulate stalled --rate 20 --stall-after 2s
sidecar stalled "$url"
simulate overloaded --rate 50
sidecar overloaded "$url"
for server in triton jetstream vllm; do
  simulate "healthy-$server" --server $server
  sidecar "healthy-$server" "$url"
done
sidecar down "127.0.0.1:$(free_port)"
sidecar backlog "$url" --set "exporters.1.endpoint=http://127.0.0.1:$(free_port)"
sidecar capped "$url" --set limits.max_series=20
sidecar misspelt "$url"
echo "scrap: {}" >>"$scratch/misspelt.yaml"

# A restart, which infertap counts as a repair.
simulate restarted
first_run=$!
sidecar restarted "$url"
wait_for 30 "a first scrape" grep -q "is up" "$scratch/restarted.log"
stop "$first_run"
start restarted-server "$infertap" simulate --listen "$(cut -d/ -f3 <<<"$url")"
wait_for 30 "the restarted server" curl -fsS "$url"

# An upgrade that renames a family.
mkdir "$scratch/pages"
curl -fsS "$url" | sed 's/vllm:kv_cache_usage_perc/vllm:kv_fill/' >"$scratch/pages/metrics.txt"
port=$(free_port)
start pages python3 -m http.server --bind 127.0.0.1 --directory "$scratch/pages" "$port"
sidecar renamed "http://127.0.0.1:$port/metrics.txt"

start prometheus prometheus --config.file "$scratch/prometheus.yaml" --storage.tsdb.path "$scratch/scraped" \
  --web.listen-address "${address_of[prometheus]}" --log.level warn

# The expressions and thresholds as shipped; only the waits are taken out.
sed '/^ *for:/d' monitoring/alerts.yaml >"$scratch/alerts.yaml"
for backend in "${!address_of[@]}"; do
  start "alerts-$backend" vmalert -rule "$scratch/alerts.yaml" -datasource.url "http://${address_of[$backend]}" \
    -httpListenAddr "${alerts_of[$backend]}" -notifier.blackhole -evaluationInterval 2s -rule.evalDelay 0s -loggerLevel WARN
done

# firing BACKEND: a line "ALERT SCENARIO SUMMARY" for each.
firing() {
  curl -fsS "http://${alerts_of[$1]}/api/v1/alerts" | jq -r '.data.alerts[] | select(.state == "firing")
    | "\(.name) \(.labels | .scenario // .job // .service_name) \(.annotations.summary)"'
}
fires() { firing "$1" >"$scratch/firing" && cat "$scratch/firing" && grep -q "^$2 ${scenario_of[$2]}\b" "$scratch/firing"; }
quiet_when_healthy() { firing "$1" >"$scratch/firing" && ! grep -E '^\S+ healthy|no value|  ' "$scratch/firing"; }

# answers BACKEND QUERY: with at least one number.
answers() {
  curl -fsS "http://${address_of[$1]}/api/v1/query" --data-urlencode "query=$2" |
    jq -e 'any(.data.result[].value[1]; test("^-?[0-9]"))'
}

# queries SERVER [PANEL_REGEX]: the dashboard's queries, with its variables filled in as Grafana would.
queries() {
  jq -r --arg server "$1" --arg panels "${2:-}" '
    (.. | objects | select(.targets and (.title | test($panels))) | .targets[].expr),
    (.templating.list[] | select(.type == "query") | .query
      | capture("label_values\\((?<name>\\w+)(\\{(?<filter>.*)\\})?, (?<key>\\w+)\\)")
      | "\(.name){\(.key)!=\"\", \(.filter // "")}")
    | gsub("\\$__rate_interval"; "1m") | gsub("\\$server"; $server) | gsub("\\$model"; "demo_model")' monitoring/dashboard.json
}

# all_answer BACKEND WHAT, with the queries on standard input.
all_answer() {
  local query count=0
  while read -r query; do
    wait_for 20 "$1 to answer $query" answers "$1" "$query"
    count=$((count + 1))
  done
  ((count > 0)) || fail "found no queries for $2"
  echo "ok: $1 answers $2 ($count)"
}

for backend in victoriametrics prometheus; do
  for alert in "${!scenario_of[@]}"; do
    wait_for 120 "$alert on $backend, from the scenario ${scenario_of[$alert]}" fires "$backend" "$alert"
    echo "ok: $backend fires $alert"
  done
  check "$backend fires nothing for a healthy server, and fills in each summary" quiet_when_healthy "$backend"

  all_answer "$backend" "every query of the dashboard" < <(queries '.*')
  for server in vllm triton jetstream; do
    all_answer "$backend" "the latency and throughput queries for $server" \
      < <(queries $server '^(Time to first token|Time per output token|Request duration|Requests|Tokens a second)')
  done
  all_answer "$backend" "the KEDA query" < <(sed -n 's/^ *query: //p' monitoring/keda.yaml | sed 's/="[^"]*"/="demo_model"/')
done
