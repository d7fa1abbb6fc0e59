"""The Prometheus and VictoriaMetrics servers of the check, and their answers."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from processes import Processes, fetch, wait_until_served

Json = dict[str, Any]
Labels = frozenset[tuple[str, str]]
Answer = dict[Labels, float]

# What a direct scrape has otherwise, or not at all. VictoriaMetrics adds the resource's and the scope's attributes.
IGNORED_LABELS = {"job", "service_instance_id", "service_name", "scope_name", "scope_version", "way"}


@dataclass(frozen=True)
class Store:
    address: str
    # For VictoriaMetrics: the label that an exporter's URL adds to its series.
    way: str | None = None

    def query(self, query: str) -> Answer:
        parameters = {"query": query} | ({"extra_label": f"way={self.way}", "step": "5m"} if self.way else {})
        reply = json.loads(fetch(f"http://{self.address}/api/v1/query", urlencode(parameters).encode()))
        return {
            frozenset(pair for pair in series["metric"].items() if pair[0] not in IGNORED_LABELS):
                float(series["value"][1])
            for series in reply["data"]["result"]
        }

    def exporter(self) -> Json:
        return {"endpoint": f"http://{self.address}/opentelemetry?extra_label=way={self.way}"}


def prometheus(processes: Processes, name: str, jobs: list[Json], rules: list[str], *flags: str) -> Store:
    address = processes.address()
    # A scrape times out at its interval, and a busy machine can take seconds.
    settings = {"global": {"scrape_interval": "4s", "evaluation_interval": "4s"}, "scrape_configs": jobs}
    path = processes.file(f"{name}.yaml", json.dumps(settings | {"rule_files": rules}))
    processes.start(
        name, "prometheus", f"--config.file={path}", f"--storage.tsdb.path={processes.scratch / name}",
        f"--web.listen-address={address}", "--log.level=warn", *flags,
    )
    wait_until_served(f"http://{address}/-/ready")
    return Store(address)


def victoriametrics(processes: Processes, name: str, *flags: str) -> str:
    address = processes.address()
    processes.start(
        name, "victoria-metrics", f"-httpListenAddr={address}", f"-storageDataPath={processes.scratch / name}",
        "-opentelemetry.usePrometheusNaming", "-search.latencyOffset=1ms", "-search.disableCache", "-loggerLevel=WARN",
        "-maxLabelsPerTimeseries=64", *flags,
    )
    wait_until_served(f"http://{address}/-/ready")
    return address
