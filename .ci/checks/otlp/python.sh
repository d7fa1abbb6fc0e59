# shellcheck shell=bash disable=SC2154,SC2034 # $tools is from .ci/lib.sh, and $python is for the caller
# Sets $python to an interpreter that can run this folder's scripts.
need_venv otlp opentelemetry-sdk==1.46.2 opentelemetry-exporter-otlp-proto-{grpc,http}==1.46.1 prometheus-client==0.27.0
python=$tools/venv/otlp/bin/python
