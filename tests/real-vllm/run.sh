#!/bin/bash
# Runs infertap beside a real vLLM 0.35 under load, with no GPU, and compares what arrives over OTLP with what the
# client counted. CI does not run it: vLLM takes 6 GB and some minutes.
#
#   tests/real-vllm/run.sh                 a server under healthy traffic, then with errors and hang-ups
#   tests/real-vllm/run.sh serve CMD...    the same, then CMD with the server at $VLLM_URL
#   tests/real-vllm/run.sh offline         the recipe of docs/offline.md
#   tests/real-vllm/run.sh cost FLAG...    what scrapes cost a server that has these flags; runs no sidecar
#
# VLLM_VENV names an environment that has vllm==0.35.0, and is not changed. Without it, one is installed.
# REQUESTS (300) and RATE (3 a second) set the load. Paths are from the repository's root.
# ROUNDS (9) is how many rounds `cost` makes, of 90 s each.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../../.ci/lib.sh"
mode=${1:-serve}
[[ $mode =~ ^(serve|offline|cost)$ ]] || fail "the first argument is serve, offline or cost, not $mode"
need_apt curl
[[ -n ${VLLM_VENV:-} ]] || need_venv vllm vllm==0.35.0
[[ $mode == cost ]] || need_infertap

here=$PWD/tests/real-vllm
venv=${VLLM_VENV:-$tools/venv/vllm}
python=$venv/bin/python
port=$(free_port) backend_port=$(free_port) spans=127.0.0.1:$(free_port)

# vLLM finds plugins in the metadata of what is on its path.
mkdir "$scratch/no_kernels-1.dist-info"
printf 'Name: no_kernels\nVersion: 1\n' >"$scratch/no_kernels-1.dist-info/METADATA"
printf '[vllm.general_plugins]\nno_kernels = no_kernels:register\n' >"$scratch/no_kernels-1.dist-info/entry_points.txt"
# Without bytecode, each of vLLM's processes would compile it all again.
unset PYTHONDONTWRITEBYTECODE VLLM_VENV
export PYTHONPATH=$here:$PWD/.ci/checks/otlp:$scratch PYTHONPYCACHEPREFIX=$tools/bytecode
export VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 HF_HUB_OFFLINE=1 VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo
export VLLM_TARGET_DEVICE=cpu VLLM_CPU_KVCACHE_SPACE=1 VLLM_CPU_OMP_THREADS_BIND=nobind OMP_NUM_THREADS=1
export TORCHDYNAMO_DISABLE=1 VLLM_ENABLE_V1_MULTIPROCESSING=0

"$python" "$here/make_model.py" "$scratch/model"

# start_vllm FLAG...: sets $VLLM_URL and $VLLM_PID.
start_vllm() {
  start vllm "$venv/bin/vllm" serve "$scratch/model" --served-model-name sleeper --host 127.0.0.1 --port "$port" \
    --worker-cls sleeping.Worker --load-format dummy --enforce-eager --max-model-len 1024 --max-num-seqs 8 \
    --disable-access-log-for-endpoints /metrics,/metrics/,/health "$@"
  export VLLM_URL=http://127.0.0.1:$port VLLM_PID=$!
  wait_for 1200 "vLLM to start" is_up_or_gone
  check "vLLM is up" curl -fsS "$VLLM_URL/health"
}
is_up_or_gone() { curl -fsS "$VLLM_URL/health" || ! kill -0 "$VLLM_PID"; }

if [[ $mode == cost ]]; then
  start_vllm "${@:2}"
  "$python" "$here/scrape_cost.py" "${ROUNDS:-9}"
  exit
fi

start receiver "$python" .ci/checks/otlp/receiver.py "$scratch/arrived" "$backend_port" "$(free_port)"
wait_for 120 "the receiver" grep -q listening "$scratch/receiver.log"

# sidecar NAME FLAG...: its pid is in $!.
sidecar() {
  start "$1" "$infertap" run --target "127.0.0.1:$port" --otlp-endpoint "127.0.0.1:$backend_port" \
    --histograms exponential --set "exporters.0.headers.x-sender=$1" "${@:2}"
  wait_for 30 "the sidecar $1" grep -q "is down" "$scratch/$1.log"
}
compare() { "$python" "$here/compare.py" "$scratch/arrived" "$scratch/client" "$@"; }

if [[ $mode == offline ]]; then
  INFERTAP_ADMIN__LISTEN=127.0.0.1:$(free_port)
  export INFERTAP_ADMIN__LISTEN VLLM_ENABLE_V1_MULTIPROCESSING=1
  sidecar offline
  mkdir "$scratch/bin"
  ln -s "$(realpath "$infertap")" "$scratch/bin/infertap"
  PATH=$scratch/bin:$PATH check "the job runs" "$python" "$here/offline.py" "$scratch/model" "$port" "$scratch/client"
  compare offline
  exit
fi

sidecar scrapes-alone --set admin.listen=off
without_spans=$!
sidecar with-spans --set admin.listen=off --set "spans.listen=$spans" --set "spans.forward=127.0.0.1:$backend_port"
with_spans=$!
sidecar errors --set admin.listen=off
errors=$!

start_vllm --otlp-traces-endpoint "http://$spans"

"$python" "$here/load.py" "$VLLM_URL" "${REQUESTS:-300}" "${RATE:-3}" >"$scratch/client"
# vLLM sends its spans every 5 s.
sleep 12
stop "$without_spans"
stop "$with_spans"
grep -hv -e " INFO " -e "is down" "$scratch"/{scrapes-alone,with-spans}.log || true
compare scrapes-alone with-spans

# The client cannot know how many tokens a request that it left was given, so this traffic comes after the totals.
"$python" "$here/load.py" "$VLLM_URL" "${REQUESTS:-300}" "${RATE:-3}" mixed >"$scratch/mixed"
# An abort is counted two scrapes after it shows.
sleep 12
stop "$errors"
"$python" "$here/compare_errors.py" "$scratch/arrived" errors "$scratch/client" "$scratch/mixed"
"${@:2}"
