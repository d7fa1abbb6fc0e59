#!/bin/bash
# Usage: benches/overhead/run.sh [RECORDING [compare] [scale] [toggles] [soak] [hostile] [floods] [fleet]]
# Measures the release binary beside vmagent, which it unpacks from Debian 13. See docs/overhead.md.
recording=${1:+$(realpath "$1")}
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../../.ci/lib.sh"

need_trixie vmagent=victoria-metrics
# Each of a thousand targets takes a socket at both ends.
ulimit -n "$(ulimit -Hn)"
cargo build --release --locked
cp "$target/release/infertap" "$scratch/infertap"
# The harness only serves pages and reads /proc, so it need not wait for a second optimised build.
VMAGENT=$(command -v vmagent) INFERTAP_BIN=$scratch/infertap \
  cargo bench --locked --profile dev --bench overhead -- "${recording:-tests/fixtures/recordings/vllm-0.35.0}" "${@:2}"
