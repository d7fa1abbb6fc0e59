#!/bin/bash
# Builds the Dockerfile's last stage and runs it as an engine would. A folder stands in for the build stage.
# $INFERTAP_STATIC_BIN names a static release binary to use, whose image must then be at most 16 MB.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
need_apt buildah jq openssl curl
need_trixie victoria-metrics
end_of_installs

stage=$scratch/stage
mkdir -p "$stage/out/state" "$stage/etc/ssl/certs"
if [[ -n ${INFERTAP_STATIC_BIN:-} ]]; then
  cp "$INFERTAP_STATIC_BIN" "$stage/out/infertap"
else
  cargo rustc --quiet --locked --bin infertap -- -C target-feature=+crt-static -C strip=symbols
  cp "$target/debug/infertap" "$stage/out/infertap"
fi

# The receiver's authority joins the image's roots, so the push below succeeds only if infertap finds them.
certificate() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "$@" 2>/dev/null; }
certificate -subj /CN=authority -keyout "$scratch/ca.key" -out "$scratch/ca.crt"
certificate -subj /CN=backend -CA "$scratch/ca.crt" -CAkey "$scratch/ca.key" -keyout "$scratch/tls.key" -out "$scratch/tls.crt" \
  -addext subjectAltName=DNS:backend.localhost -addext basicConstraints=CA:FALSE
cat /etc/ssl/certs/ca-certificates.crt "$scratch/ca.crt" >"$stage/etc/ssl/certs/ca-certificates.crt"

export BUILDAH_ISOLATION=chroot
buildah() { command buildah --storage-driver vfs --root "$scratch/images" --runroot "$scratch/run" "$@"; }
check "the last stage builds" \
  buildah build --format docker --pull-never --build-context "build=$stage" -f docker/Dockerfile -t infertap .
config=$(buildah inspect --type image infertap | jq .Docker.config)
container=$(buildah from --pull-never infertap)
root=$(buildah mount "$container")

size=$(du -sb "$root" | cut -f1)
if [[ -n ${INFERTAP_STATIC_BIN:-} ]]; then check "the image has $size bytes, at most 16 MB" test "$size" -le 16000000; fi
label=$(jq -r '.Labels["org.opencontainers.image.version"]' <<<"$config")
check "its version label is the binary's" test "$(buildah run "$container" infertap --version)" = "infertap $label"
user=$(jq -r .User <<<"$config")
check "its user is a number, and not root" grep -Eq '^[1-9][0-9]*:[1-9][0-9]*$' <<<"$user"
check "that user owns the state folder" test "$(stat -c %u:%g "$root/var/lib/infertap")" = "$user"

backend=$(free_port) server=$(free_port) admin=$(free_port)
start backend victoria-metrics -httpListenAddr "127.0.0.1:$backend" -storageDataPath "$scratch/data" \
  -tls -tlsCertFile "$scratch/tls.crt" -tlsKeyFile "$scratch/tls.key" -opentelemetry.usePrometheusNaming
start server "$stage/out/infertap" simulate --listen "127.0.0.1:$server" --server vllm
ask() { curl -fsS --cacert "$scratch/ca.crt" --resolve "backend.localhost:$backend:127.0.0.1" "https://backend.localhost:$backend$1"; }
wait_for 60 "the backend" ask /health

mapfile -t variables < <(jq -r '.Env[]' <<<"$config")
mapfile -t command < <(jq -r '.Entrypoint[], .Cmd[]' <<<"$config")
mapfile -t health < <(jq -r '.Healthcheck.Test[1:][]' <<<"$config")
variables+=("INFERTAP_TARGETS=127.0.0.1:$server" "INFERTAP_ADMIN__LISTEN=127.0.0.1:$admin" INFERTAP_EXPORT__INTERVAL=500ms
  "OTEL_EXPORTER_OTLP_ENDPOINT=https://backend.localhost:$backend/opentelemetry")
healthy() { buildah run "${variables[@]/#/--env=}" "$container" "${health[@]}"; }
refuses "the health check fails while nothing runs" "no sidecar answers" healthy

# `buildah run` has no read-only root and no PID namespace. An engine would also write /etc/hosts.
echo "127.0.0.1 backend.localhost" >"$root/etc/hosts"
# shellcheck disable=SC2016 # the inner shell expands these
start container unshare --mount --pid --fork --kill-child sh -c 'mount --bind -o ro "$0" "$0" && exec env -i "$@"' "$root" \
  "${variables[@]}" "$(command -v chroot)" "--userspec=$user" "$root" "${command[@]}"
runtime=$!

delivered() { ask /internal/force_flush && ask '/api/v1/export?match=gen_ai_server_time_to_first_token_seconds_count' | grep -q values; }
wait_for 60 "latencies at the backend" delivered
echo "ok: it pushes over TLS, set up by variables alone"
check "the health check passes" healthy
pid=$(<"/proc/$runtime/task/$runtime/children") pid=${pid% }
check "it is PID 1" grep -Eq '^NSpid:.*\s1$' "/proc/$pid/status"
check "it is not root" grep -Eq "^Uid:(\s${user%:*}){4}" "/proc/$pid/status"
check "its root is read-only" grep -Eq '^\S+ / \S+ ro,' "/proc/$pid/mounts"
kill -TERM "$pid"
wait_for 30 "it to stop on SIGTERM" test ! -e "/proc/$pid"
stop "$runtime" || fail "it exited with $? on SIGTERM"
echo "ok: it stops cleanly on SIGTERM"

if [[ -n ${INFERTAP_STATIC_BIN:-} ]]; then
  start supervised env "${variables[@]}" "$stage/out/infertap" run --supervise
  parent=$!
  wait_for 30 "the supervised sidecar" healthy
  kib=$(awk '/^RssAnon:/ {print $2}' "/proc/$parent/status")
  check "its parent holds $kib KiB of anonymous memory, under 2 MiB" test "$kib" -lt 2048
fi
