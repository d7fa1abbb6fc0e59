#!/bin/bash
# A real Dynamo frontend and its mock worker -> infertap -> a real VictoriaMetrics. PromQL must give back the client's counts.
# The worker's publishers listen on every address, so all of it runs in a network namespace that has only loopback.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
python=$tools/venv/dynamo/bin/python model=$tools/models/smollm2

if [[ ${1:-} != --isolated ]]; then
  need_apt jq curl ip=iproute2
  need_trixie victoria-metrics
  need_venv dynamo aiohttp certifi msgspec prometheus-client pyzmq typing-extensions zstandard 'pydantic<=2.13.5' \
    uvloop pyyaml packaging huggingface-hub
  # Its other dependencies serve real engines, or come from NVIDIA's own index.
  "$python" -m pip install --quiet --no-deps ai-dynamo==1.6.1 ai-dynamo-runtime==1.6.1 >&2
  # The mock worker needs a tokenizer, and no weights.
  HF_HUB_DISABLE_TELEMETRY=1 "$tools/venv/dynamo/bin/hf" download --quiet HuggingFaceTB/SmolLM2-135M-Instruct \
    {config,generation_config,tokenizer,tokenizer_config,special_tokens_map}.json --local-dir "$model" >&2
  end_of_installs
  need_infertap
  INFERTAP_CI_TOOLS=$tools INFERTAP_BIN=$infertap unshare --net bash .ci/checks/dynamo.sh --isolated
  exit
fi
need_infertap
ip link set lo up

requests=24 frontend=127.0.0.1:8000 worker=127.0.0.1:8081 backend=127.0.0.1:8428 admin=127.0.0.1:9464

start victoriametrics victoria-metrics -httpListenAddr "$backend" -storageDataPath "$scratch/data" \
  -opentelemetry.usePrometheusNaming -search.latencyOffset 1ms -search.disableCache -loggerLevel WARN
start sidecar "$infertap" run --target "$frontend" --target "$worker" --otlp-endpoint "http://$backend/opentelemetry" \
  --set "admin.listen=$admin" --set targets.1.role=decode
wait_for 30 "the sidecar" "$infertap" health --admin "$admin"

# dynamo MODULE FLAG...: it finds the others through files, and so needs neither etcd nor NATS.
dynamo() {
  start "$1" env HOME="$scratch" HF_HUB_OFFLINE=1 OTEL_EXPORT_ENABLED=false OTEL_METRICS_EXPORTER=none \
    DYN_DISCOVERY_BACKEND=file DYN_FILE_KV="$scratch/discovery" DYN_REQUEST_PLANE=tcp DYN_EVENT_PLANE=zmq \
    DYN_{SYSTEM,TCP_RPC,TCP_RESPONSE_STREAM,EVENT_PLANE}_HOST=127.0.0.1 "$python" -m "dynamo.$1" "${@:2}"
}
dynamo frontend --http-host 127.0.0.1 --http-port "${frontend#*:}"
DYN_SYSTEM_PORT=${worker#*:} dynamo mocker --model-path "$model" --model-name smol --max-model-len 4096

has_model() { curl -fsS "http://$frontend/v1/models" | jq -e '.data[0].id == "smol"'; }
wait_for 120 Dynamo has_model
wait_for 60 VictoriaMetrics curl -fsS "http://$backend/health"
check "the frontend passes before its first request" "$infertap" schema check "http://$frontend/metrics"
"$infertap" flush --admin "$admin" >/dev/null

input=0 output=0
for ((request = 0; request < requests; request++)); do
  body=$(jq -n --argjson n $request '{model: "smol", prompt: ("word " * (5 + 3 * $n)), max_tokens: (2 + $n % 7)}')
  usage=$(curl -fsS "http://$frontend/v1/completions" -H 'content-type: application/json' -d "$body" | jq .usage)
  input=$((input + $(jq .prompt_tokens <<<"$usage"))) output=$((output + $(jq .completion_tokens <<<"$usage")))
done

# gives QUERY NUMBER
gives() {
  "$infertap" flush --admin "$admin" && curl -fsS "http://$backend/internal/force_flush" &&
    curl -fsS "http://$backend/api/v1/query" --data-urlencode "query=$1" | jq -r '.data.result[].value[1]' | diff - <(echo "$2")
}
reads() {
  wait_for 30 "$1 to be $2" gives "$@"
  echo "ok: $1 is $2"
}

for role in frontend decode; do
  of="{inference_role=\"$role\"}"
  reads "inference_requests_finished_total$of" $requests
  reads "gen_ai_server_time_to_first_token_seconds_count$of" $requests
  reads "gen_ai_server_request_duration_seconds_count$of" $requests
  reads "inference_inter_token_latency_seconds_count$of" $((output - requests))
done
reads 'inference_tokens_total{gen_ai_token_type="input"}' $input
reads 'inference_tokens_total{gen_ai_token_type="output"}' $output
reads 'gen_ai_server_time_per_output_token_seconds_count{inference_role="frontend",infertap_source="derived"}' $requests
reads dynamo_frontend_output_tokens_total $output
for page in "$frontend" "$worker"; do check "$page passes schema check" "$infertap" schema check "http://$page/metrics"; done
check "doctor finds no problem" "$infertap" doctor "$frontend" "$worker" --otlp-endpoint "http://$backend/opentelemetry"
