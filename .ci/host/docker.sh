#!/bin/bash
# A real Docker engine, with Compose. enclosure.sh lists the commands.
# /run is private, so its socket is its own. No image can be pulled: use `docker compose up --pull never`.
# shellcheck source=.ci/host/enclosure.sh
source "$(dirname "$0")/enclosure.sh"

install() {
  from_conda docker-compose
  from_debian docker.io libdevmapper1.02.1
  ln -sf "$debian/usr/bin/catatonit" "$tools/bin/docker-init"
}

serve() {
  mkdir -p home/.docker/cli-plugins
  ln -s "$tools/conda/bin/docker-compose" home/.docker/cli-plugins/
  # The engine would keep a key in /etc/docker, which is read-only. Containers reach the host at its default bridge.
  echo "{\"deprecated-key-path\": \"$state/key.json\", \"bip\": \"$node/24\"}" >daemon.json
  touch enclosed
  exec dockerd --config-file daemon.json --host unix:///run/docker.sock --data-root "$state/docker" \
    --exec-opt native.cgroupdriver=cgroupfs >"$dir/log/dockerd.log" 2>&1
}

up() {
  enclose
  wait_for 120 "the engine" run docker version
}

image() { archive "$@" | run docker load --quiet >/dev/null; }

main "$@"
