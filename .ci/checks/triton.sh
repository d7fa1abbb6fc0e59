#!/bin/bash
# A real Triton -> infertap -> a real VictoriaMetrics. Known requests go in, and PromQL must give them back.
# One sidecar takes Triton's traces and one does not.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
need_apt jq curl
need_trixie victoria-metrics
# This wheel carries NVIDIA's tritonserver 2.51.0, which runs without a GPU.
need_venv triton --no-deps nvidia-pytriton==0.7.0 numpy==1.26.4
end_of_installs
need_infertap

requests=24
triton_port=$(free_port) metrics_port=$(free_port) spans=127.0.0.1:$(free_port) backend=127.0.0.1:$(free_port)
declare -A admin_of=([plain]=127.0.0.1:$(free_port) [traced]=127.0.0.1:$(free_port))

start victoriametrics victoria-metrics -httpListenAddr "$backend" -storageDataPath "$scratch/data" \
  -opentelemetry.usePrometheusNaming -search.latencyOffset 1ms -search.disableCache -loggerLevel WARN

# sidecar NAME FLAG...: started before Triton, as in a pod.
sidecar() {
  start "$1" "$infertap" run --target "127.0.0.1:$metrics_port" --otlp-endpoint "http://$backend/opentelemetry" \
    --set "admin.listen=${admin_of[$1]}" --set "resource.sidecar=$1" --set 'metrics.synchronous_models=[ranker]' "${@:2}"
  wait_for 30 "the sidecar $1" "$infertap" health --admin "${admin_of[$1]}"
}
sidecar plain
sidecar traced --set "spans.listen=$spans"

venv=$tools/venv/triton
sysconfig() { "$venv/bin/python" -c "import sysconfig; print(sysconfig.$1)"; }
home=$(sysconfig 'get_path("purelib")')/pytriton/tritonserver
ln -sf "$home/python_backend_stubs/$(sysconfig 'get_python_version()')/triton_python_backend_stub" "$home/backends/python/"
# The Python backend finds its environment through PATH.
start triton env PATH="$venv/bin:$PATH" LD_LIBRARY_PATH="$(sysconfig 'get_config_var("LIBDIR")')" "$home/bin/tritonserver" \
  --model-repository .ci/checks/triton --backend-directory "$home/backends" --disable-auto-complete-config \
  --http-address 127.0.0.1 --http-port "$triton_port" --metrics-address 127.0.0.1 --metrics-port "$metrics_port" \
  --allow-grpc=false --allow-sagemaker=false --allow-vertex-ai=false --exit-timeout-secs 3 \
  --trace-config={mode=opentelemetry,level=TIMESTAMPS,rate=1,count=-1} \
  --trace-config=opentelemetry,{"url=http://$spans/v1/traces",bsp_schedule_delay=200}
wait_for 120 Triton curl -fsS "http://127.0.0.1:$triton_port/v2/health/ready"
wait_for 60 VictoriaMetrics curl -fsS "http://$backend/health"
for admin in "${admin_of[@]}"; do "$infertap" flush --admin "$admin" >/dev/null; done

ask() { curl -fsS "http://127.0.0.1:$triton_port/v2/models/$1" -d "$2"; }
input=0 output=0
for ((request = 0; request < requests; request++)); do
  prompt=$((10 + 7 * request))
  words=$(ask chat/generate_stream "{\"prompt_tokens\": $prompt, \"output_tokens\": $((1 + request % 6))}" | grep -c word)
  input=$((input + prompt)) output=$((output + words))
  ask ranker/generate "{\"item\": $request}" >/dev/null
done

# gives SIDECAR QUERY NUMBER
gives() {
  "$infertap" flush --admin "${admin_of[$1]}" && curl -fsS "http://$backend/internal/force_flush" &&
    curl -fsS "http://$backend/api/v1/query" --data-urlencode "query=$2" --data-urlencode "extra_label=sidecar=$1" |
    jq -r '.data.result[].value[1]' | diff - <(echo "$3")
}
reads() {
  wait_for 30 "$2 to be $3 from the $1 sidecar" gives "$@"
  echo "ok: $1: $2 is $3"
}

chat='{gen_ai_request_model="chat"}' ranker='{gen_ai_request_model="ranker"}'
duration=gen_ai_server_request_duration_seconds
for name in plain traced; do
  reads $name "inference_requests_finished_total$chat" $requests
  reads $name "inference_requests_finished_total$ranker" $requests
  reads $name 'inference_tokens_total{gen_ai_token_type="input"}' $input
  reads $name 'inference_tokens_total{gen_ai_token_type="output"}' $output
  reads $name "${duration}_count$ranker" $requests
  reads $name "histogram_quantile(0.5, ${duration}_bucket$ranker) >= bool 0.025" 1
done
# Triton's page does not time a model that streams; its traces do. Every sixth request has one token, and so no TPOT.
reads traced "${duration}_count$chat" $requests
reads traced "gen_ai_server_time_to_first_token_seconds_count$chat" $requests
reads traced "gen_ai_server_time_per_output_token_seconds_count$chat" $((requests - requests / 6))
reads traced "infertap_latency_exact_ratio > bool 0" 1
