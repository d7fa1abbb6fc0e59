#!/bin/bash
# Holds the dashboards, the alerts and the KEDA query of monitoring/ to what simulated servers really did.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# A tools folder may hold the Prometheus of conda-forge, which is too old for native histograms.
if [[ $(readlink "$tools/bin/prometheus") == */conda/* ]]; then rm "$tools/bin/prometheus"; fi
need_trixie victoria-metrics vmalert=victoria-metrics prometheus promtool
end_of_installs
need_infertap

check "the dashboards and rules are up to date" python3 monitoring/source/generate.py --check
check "Prometheus loads the rules" promtool check rules --lint-fatal monitoring/alerts.yaml monitoring/alerts-native.yaml
check "vmalert loads the rules" vmalert -dryRun -rule monitoring/alerts.yaml -rule monitoring/alerts-vmrange.yaml
python3 .ci/checks/dashboard/main.py "$infertap" "$scratch"
