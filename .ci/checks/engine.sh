#!/bin/bash
# Runs the Compose files on a real Docker engine, by the scripts of engine/. There is no registry, so the images are
# made here: infertap's from $INFERTAP_BIN, VictoriaMetrics' from Debian's package, and vLLM's from the mock server.
# Grafana has no package, so the mock server stands in for it too.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=.ci/host/outside.sh
source .ci/host/outside.sh
need_host docker
need_trixie victoria-metrics
end_of_installs
need_infertap

add_backend_image() {
  local root=$scratch/images/backend
  install -D "$(command -v victoria-metrics)" "$root/victoria-metrics"
  add_libraries "$root" "$root/victoria-metrics"
  host image "$1" "$root" '{"Entrypoint": ["/victoria-metrics"], "WorkingDir": "/"}'
}

image_of() { host run docker compose -f "docker/compose.$1.yaml" config --format json | jq -er ".services.$2.image"; }

start_host
add_infertap_image infertap:latest
# The names that Compose gives to what it builds.
for name in infertap-demo-{server,infertap} infertap-vllm-{infertap,drain}; do host run docker tag infertap "$name"; done
add_backend_image "$(image_of demo victoriametrics)"
add_mock_image mock:latest
for name in "$(image_of vllm vllm)" "$(image_of demo grafana)"; do host run docker tag mock "$name"; done

on_host .ci/checks/engine/demo.sh
on_host .ci/checks/engine/vllm.sh
