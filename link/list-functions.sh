#!/bin/bash
# Rewrites link/functions.txt, which build.rs reads, from what callgrind sees `infertap run` call. First come the
# functions of each scrape and push, then those of a sidecar that is switched off, then the rest of the start, and
# last what a fleet adds with a settings file, TLS and a state folder.
# $INFERTAP_BIN names a release binary with symbols, in place of building one.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../.ci/lib.sh"
need_apt valgrind curl openssl
need_trixie victoria-metrics

if [[ -z ${INFERTAP_BIN:-} ]]; then CARGO_PROFILE_RELEASE_STRIP=false cargo build --release --locked; fi
infertap=${INFERTAP_BIN:-$target/release/infertap}

server=$(free_port) backend=$(free_port) tls_backend=$(free_port) admin=$(free_port)
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=backend -keyout "$scratch/tls.pem" \
  -out "$scratch/tls.pem" -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>/dev/null
start server "$infertap" simulate --listen "127.0.0.1:$server" --workload busy
start backend victoria-metrics -storageDataPath "$scratch/data" -httpListenAddr "127.0.0.1:$backend,127.0.0.1:$tls_backend" \
  -tls=false,true -tlsCertFile "$scratch/tls.pem" -tlsKeyFile "$scratch/tls.pem"
wait_for 60 "the backend" curl -fsS --cacert "$scratch/tls.pem" "https://127.0.0.1:$tls_backend/health"

# profile NAME FLAG...: starts a sidecar under callgrind. Its pid is in $sidecar.
profile() {
  start "$1" valgrind --tool=callgrind --demangle=no --compress-strings=no --callgrind-out-file="$scratch/$1" \
    "$infertap" run --set export.interval=1s --set "admin.listen=127.0.0.1:$admin" "${@:2}"
  sidecar=$!
  wait_for 120 "the sidecar" ask /healthz
}
ask() { curl -fsS -o /dev/null "http://127.0.0.1:$admin$1"; }
# dump_after SECONDS: writes $scratch/NAME.N, with what was called since the last dump.
dump_after() { sleep "$1" && callgrind_control --dump "$sidecar" >/dev/null 2>&1; }

plain=(--target "127.0.0.1:$server" --otlp-endpoint "http://127.0.0.1:$backend/opentelemetry")
profile plain "${plain[@]}"
dump_after 15
dump_after 15
stop "$sidecar"

profile off "${plain[@]}" --set enabled=false
dump_after 1
stop "$sidecar"

cat >"$scratch/fleet.yaml" <<SETTINGS
targets: [$(seq -s , -f "{url: 'http://127.0.0.1:$server/metrics?%g'}" 40)]
exporters: [{endpoint: "https://127.0.0.1:$tls_backend/opentelemetry", histograms: exponential}]
objectives: [{name: chat, ttft: 500ms, tpot: 50ms}]
limits: {max_memory: 256MiB}
state_dir: $scratch/state
SETTINGS
SSL_CERT_FILE=$scratch/tls.pem profile fleet --config "$scratch/fleet.yaml"
sleep 30
ask /metrics
ask /status
dump_after 1
stop "$sidecar"

# A symbol's hashes change with the compiler and the dependencies, so each becomes a wildcard.
symbols() {
  sed -nE "s/^fn=(_ZN[^']*17h)[0-9a-f]{16}E.*/\1*/p; /^fn=_R/ {s/^fn=([^'.]*).*/\1*/; s/Cs[0-9A-Za-z]+_/Cs*_/g; p}" "$1" |
    LC_ALL=C sort -u
}
for part in plain.2 off.1 plain.1 fleet.1; do symbols "$scratch/$part"; done | awk '!seen[$0]++' >"$scratch/functions"
[[ -s $scratch/functions ]] || fail "$infertap has no symbols; build it with CARGO_PROFILE_RELEASE_STRIP=false"
cp "$scratch/functions" link/functions.txt
