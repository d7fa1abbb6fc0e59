# shellcheck shell=bash disable=SC2154 # .ci/checks/node.sh says what a scenario is given
# The standalone pod is replaced, and its server keeps its series.

# The sink names a server that has no pod's name by its service.instance.id.
served() { totals -e "map(select(.resource != {}).delivered.requests) == [$1]"; }
is_watching() { kubectl logs deployment/infertap | grep -q "is up"; }

kubectl run server --image mock:1 --port 8000 --expose --override-type strategic \
  --overrides '{"spec": {"containers": [{"name": "server", "resources": {"requests": {"cpu": "50m"}}}]}}' >/dev/null
url=$(service_url server)
wait_for 180 "the server" curl -fsS --max-time 5 "$url/health"
check "the chart installs" install_chart infertap --set "mode=standalone,settings.targets=$url"

for round in 1 2; do
  wait_for 120 "the first scrape" is_watching
  check "the server answers" python3 .ci/host/load.py "$url" --requests 4 --tokens 2
  wait_for 60 "one id with every request" served $((round * 4))
  if ((round == 1)); then kubectl delete pods -l app.kubernetes.io/name=infertap >/dev/null; fi
done
echo "ok: a new pod gives the server the same service.instance.id"
