#!/bin/bash
# compose.vllm.yaml loses no request that is in flight when its server is stopped or replaced.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../../lib.sh"
# shellcheck source=.ci/host/inside.sh
source .ci/host/inside.sh

start_sink
export OTEL_EXPORTER_OTLP_ENDPOINT=$sink
# No GPU, and no Python on the server's PATH. The sink pairs the server with infertap's totals by its name.
cat >"$scratch/mock.yaml" <<YAML
services:
  vllm:
    deploy: !reset null
    environment: {PATH: /nowhere, TRUTH_URL: "$sink", SERVER_NAME: chat}
  infertap:
    environment: {OTEL_RESOURCE_ATTRIBUTES: service.instance.id=chat}
YAML
server=http://127.0.0.1:8000

compose() { docker compose -f docker/compose.vllm.yaml -f "$scratch/mock.yaml" "$@"; }
up() { compose up --detach --no-build --pull never; }
logs() { compose logs --tail 15 >"$scratch/compose.log"; }
at_exit+=(logs)

is_running() { curl -fsS "$server/metrics" | grep -E "^vllm:num_requests_running.* $1$"; }
is_scraped() { compose exec infertap infertap flush | tee /dev/stderr | cmp -s - <(echo flushed); }

# loses_nothing WHAT COMMAND...: the command stops the server under seven answers of 8 s or more.
requests=0
loses_nothing() {
  wait_for 120 "the server" is_running 0
  wait_for 120 "infertap to scrape it" is_scraped
  start_load "$server" --clients 7 --requests 7 --tokens 160
  wait_for 60 "seven requests in flight" is_running 7
  check "vllm: $1" "${@:2}"
  stop_load
  requests=$((requests + 7))
  check "vllm: $1: every request was answered" totals -e ".chat.counted.requests == $requests"
  check "vllm: $1: the backend has what the server counted" totals_are_exact 1
}

check "vllm: it comes up" up
loses_nothing "compose stop" compose stop

check "vllm: it comes up again" up
loses_nothing "the server and its drain are stopped" compose stop drain vllm

check "vllm: it comes up again" up
change_model() { MODEL=another up; }
loses_nothing "compose up replaces the server" change_model

# Without the drain the loss is real, so the checks above can fail.
container=$(compose ps --quiet vllm)
wait_for 120 "the server" is_running 0
start_load "$server" --clients 7 --requests 7 --tokens 160
wait_for 60 "seven requests in flight" is_running 7
check "vllm: the server is stopped alone" docker stop --time 60 "$container"
check "vllm: infertap is stopped next" compose stop infertap
check "vllm: that loses the requests in flight" totals -e '.chat | .counted.requests > .delivered.requests'
check "vllm: a drain that finds no infertap holds nothing back" timeout 60 docker compose -f docker/compose.vllm.yaml down
