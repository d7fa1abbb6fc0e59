#!/bin/bash
# OTLP in and out, against Python's grpcio, protobuf and OpenTelemetry SDK, with requests that are known.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=.ci/checks/otlp/python.sh
source .ci/checks/otlp/python.sh
end_of_installs
need_infertap

http=$(free_port) grpc=$(free_port) grpc_without_gzip=$(free_port) page=$(free_port)
spans=127.0.0.1:$(free_port) admin=127.0.0.1:$(free_port)
declare -A port_of=([grpc]=$grpc [http/json]=$http [http/protobuf]=$http)
senders=({grpc,http/json,http/protobuf}" "{cumulative,delta}" "{explicit,exponential})

start receiver "$python" .ci/checks/otlp/receiver.py "$scratch/arrived" "$http" "$grpc" "$grpc_without_gzip"
wait_for 60 "the receiver" grep -q listening "$scratch/receiver.log"

cat >"$scratch/settings.yaml" <<YAML
targets: ["127.0.0.1:$page"]
scrape: {interval: 1h, idle_interval: 1h}
spans: {listen: "$spans", forward: {endpoint: "127.0.0.1:$grpc", protocol: grpc}}
export: {shutdown_timeout: 30s}
admin: {listen: "$admin"}
exporters:
YAML
for sender in "${senders[@]}"; do
  read -r protocol temporality layout <<<"$sender"
  echo "- {endpoint: '127.0.0.1:${port_of[$protocol]}', protocol: $protocol, temporality: $temporality,
           histograms: $layout, headers: {x-sender: $sender}}"
done >>"$scratch/settings.yaml"

start sidecar "$infertap" run --config "$scratch/settings.yaml"
sidecar=$!
wait_for 30 "the sidecar" "$infertap" health --admin "$admin"
check "Python's span exporters deliver, by gRPC and HTTP, with and without gzip" \
  "$python" .ci/checks/otlp/known_server.py "$page" "$spans" "$admin" "$scratch/sent"
stop "$sidecar" || fail "the sidecar exited with $?"

compare() { "$python" .ci/checks/otlp/compare_known.py "$scratch/arrived" "$@"; }
check "spans are forwarded unchanged" compare traces "$scratch/sent"
for sender in "${senders[@]}"; do
  read -ra words <<<"$sender"
  check "$sender: totals, sums and percentiles" compare metrics "${words[@]}"
done

# grpcio does not tell a handler how a message was compressed, but it can be made to refuse gzip.
push_to_port_without_gzip() {
  "$infertap" demo --duration 1s --otlp-protocol grpc --otlp-endpoint "http://127.0.0.1:$grpc_without_gzip" 2>&1
}
OTEL_EXPORTER_OTLP_COMPRESSION=none check "gRPC without compression" push_to_port_without_gzip
check "gRPC is compressed by default" grep -i "gzip.*disabled" <(push_to_port_without_gzip)
