# shellcheck shell=bash disable=SC2154 # .ci/checks/node.sh says what a scenario is given
# The Job example, with its script as it is, and the mock server behind the two modules that the script imports.

kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted >/dev/null
start_page='from mock_server import Handler, Server, threading
def start_http_server(port, addr):
    threading.Thread(target=Server((addr, port), Handler).serve_forever, daemon=True).start()'
engine='from mock_server import generate
class LLM:
    def __init__(self, model, disable_log_stats): pass
    def generate(self, prompts): return [generate(10, len) for _ in prompts]'

# shellcheck disable=SC2016 # jq has variables of its own
on_this_node='if .kind == "ConfigMap" then .data += {"prometheus_client.py": $start_page, "vllm.py": $engine} else
  (.spec.template.spec.initContainers[0].env[] | select(.name == "OTEL_EXPORTER_OTLP_ENDPOINT").value) = $sink
  | .spec.template.spec.containers[0] += {image: "mock:1", resources: {requests: {cpu: "50m"}},
      env: [{name: "PYTHONPATH", value: "/"}, {name: "TRUTH_URL", value: $sink}]} end'
kubectl create --dry-run=client -o json -f helm/job.yaml |
  jq --arg start_page "$start_page" --arg engine "$engine" --arg sink "$sink" "$on_this_node" >"$scratch/job.json"

check "the Job is admitted" kubectl create --warnings-as-errors -f "$scratch/job.json"
check "it completes, though its sidecar never exits by itself" kubectl wait job/batch --for condition=Complete --timeout 4m
check "the backend has what a batch of 1.5 s counted" totals_are_exact 1
check "that is its three requests" totals -e '.[].delivered | .requests == 3 and .output == 30'
