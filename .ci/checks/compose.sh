#!/bin/bash
# Validates the compose files without an engine, and gives infertap the variables that each would.
# shellcheck source=.ci/lib.sh
# shellcheck disable=SC2016 # jq has variables of its own
source "$(dirname "$0")/../lib.sh"
need_apt jq
need_conda docker-compose
end_of_installs
need_infertap

# An unknown variable is only a warning to infertap, but an error here.
settings_load() {
  local output
  output=$(env -i "$@" "$infertap" config check 2>&1) && ! grep WARN <<<"$output" && return
  echo "$output"
  return 1
}

for file in docker/compose.*.yaml; do
  check "$file is valid" docker-compose -f "$file" config --quiet
  model=$(env -i PATH="$PATH" docker-compose -f "$file" config --format json)

  mapfile -t paths < <(jq -r '.services[] | (.volumes[]? | select(.type == "bind") | .source),
    (.build // empty | "\(.context)/\(.dockerfile)")' <<<"$model")
  check "$file: the files that it names exist" ls "${paths[@]}"

  mapfile -t variables < <(jq -r '.services.infertap.environment | to_entries[] | "\(.key)=\(.value // "")"' <<<"$model")
  check "$file: infertap's settings load" settings_load "${variables[@]}"

  mapfile -t hosts < <(grep -oP 'http://\K[a-z]+(?=:)' "$file" | grep -v localhost)
  check "$file: each URL names a service" jq -e --args '$ARGS.positional - (.services | keys) == []' "${hosts[@]}" <<<"$model"
done

port=$(free_port)
mapfile -t command < <(docker-compose -f docker/compose.demo.yaml config --format json | jq -r '.services.server.command[]')
start server "$infertap" "${command[@]/0.0.0.0:8000/127.0.0.1:$port}"
wait_for 30 "the demo's server" curl -fsS "http://127.0.0.1:$port/metrics"
echo "ok: the demo's server command serves metrics"
