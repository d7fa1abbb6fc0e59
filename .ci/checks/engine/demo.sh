#!/bin/bash
# The demo comes up, and its metrics reach its backend.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../../lib.sh"

compose() { docker compose -f docker/compose.demo.yaml "$@"; }
inspect() { docker inspect --format "$2" "$(compose ps --all --quiet "$1")"; }
logs() { compose logs --tail 15 >"$scratch/compose.log"; }
at_exit+=(logs)

check "demo: it comes up" compose up --detach --no-build --pull never
backend=http://$(inspect victoriametrics '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}'):8428

# is_positive QUERY
is_positive() {
  curl -fsS "$backend/internal/force_flush" &&
    curl -fsS "$backend/api/v1/query" -d nocache=1 --data-urlencode "query=$1" | jq -e '., (.data.result[0].value[1] | tonumber > 0)'
}
for metric in inference_tokens_total gen_ai_server_time_{to_first,per_output}_token_seconds_count; do
  wait_for 120 "$metric at the backend" is_positive "sum($metric)"
  echo "ok: demo: $metric arrives"
done
check "demo: Grafana's container reaches its data source and reads its dashboard" compose exec grafana python3 -c '
import json, os, re, urllib.request
source = re.search("url: (.*)", open("/etc/grafana/provisioning/datasources/infertap.yaml").read())[1]
urllib.request.urlopen(source + "/health")
assert json.load(open(os.environ["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]))["panels"]'
check "demo: the health check passes" compose exec infertap infertap health

check "demo: it stops" compose stop
check "demo: infertap exits with 0" test "$(inspect infertap '{{.State.ExitCode}}')" = 0
