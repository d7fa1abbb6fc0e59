#!/bin/bash
# Holds each way of docs/switching.md to a Prometheus that scrapes the same recorded servers directly.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
need_trixie victoria-metrics vmalert=victoria-metrics prometheus promtool
end_of_installs
need_infertap

"$infertap" migrate >"$scratch/all.yaml"
check "Prometheus loads the rules for every name" promtool check rules --lint-fatal "$scratch/all.yaml"
check "vmalert loads them" vmalert -dryRun -rule "$scratch/all.yaml"
cp .ci/checks/switching/labels.yaml "$scratch"
check "they rebuild labels and units for each backend" promtool test rules "$scratch/labels.yaml"
PYTHONPATH=.ci/checks/dashboard python3 .ci/checks/switching/main.py "$infertap" "$scratch"
