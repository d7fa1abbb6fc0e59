"""Each way that metrics can reach a query, with the variant of monitoring/ that is meant for it."""

import json
import urllib.error
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import otlp_bridge
from processes import Processes, fetch, wait_until_served
from scenarios import NAMESPACE

Json = dict[str, Any]


@dataclass(frozen=True)
class Backend:
    name: str
    address: str
    # What follows "dashboard" and "alerts" in the files' names.
    variant: str
    # The label that holds a scenario's name.
    service_label: str
    # The sidecars' exporter, unless they are scraped.
    exporter: Json | None

    def api(self, route: str, parameters: Json) -> Any:
        try:
            return json.loads(fetch(f"http://{self.address}/api/v1/{route}?{urlencode(parameters)}"))["data"]
        except urllib.error.HTTPError as error:
            raise OSError(f"{error.read().decode()} for {parameters}") from error

    def query(self, query: str, time: float) -> list[Json]:
        return list(self.api("query", {"query": query, "time": time})["result"])

    def dashboard(self) -> Json:
        return dict(json.loads(Path(f"monitoring/dashboard{self.variant}.json").read_text()))

    def rules(self) -> str:
        return Path(f"monitoring/alerts{self.variant}.yaml").read_text()


def start_prometheus(processes: Processes, name: str, settings: Json) -> str:
    address = processes.address()
    processes.start(
        name, "prometheus", f"--config.file={processes.file(f'{name}.yaml', json.dumps(settings))}",
        f"--storage.tsdb.path={processes.scratch / name}", f"--web.listen-address={address}", "--log.level=warn",
        "--web.enable-remote-write-receiver", "--enable-feature=native-histograms",
    )
    return address


def scraping_prometheus(processes: Processes, admin_addresses: dict[str, str], protocol: str, variant: str) -> Backend:
    # Scenarios share a sidecar, so each gets the job that its own would have had.
    own_job = {"source_labels": ["service_instance_id"], "regex": f"{NAMESPACE}[.]([a-z]+)-.*", "target_label": "job"}
    jobs = [
        {"job_name": name, "static_configs": [{"targets": [admin]}], "metric_relabel_configs": [own_job]}
        for name, admin in admin_addresses.items()
    ]
    # A scrape times out at its interval, and a busy machine can take seconds.
    settings = {"global": {"scrape_interval": "5s", "scrape_protocols": [protocol]}, "scrape_configs": jobs}
    name = f"prometheus-scraping{variant}"
    return Backend(name, start_prometheus(processes, name, settings), variant, "job", None)


def pushed_prometheus(processes: Processes, metrics: set[str]) -> Backend:
    """It gets only `metrics`, which shows that the generator's list is complete."""
    name = "prometheus-exponential"
    address = start_prometheus(processes, name, {})
    bridge = processes.serve(lambda body: otlp_bridge.forward(body, address, metrics), "application/json")
    exporter = {"endpoint": f"http://{bridge}", "protocol": "http/json", "histograms": "exponential"}
    return Backend(name, address, "-native", "job", exporter)


def victoriametrics(processes: Processes, histograms: str, variant: str) -> Backend:
    name = f"victoriametrics-{histograms}"
    address = processes.address()
    processes.start(
        name, "victoria-metrics", f"-httpListenAddr={address}", f"-storageDataPath={processes.scratch / name}",
        "-opentelemetry.usePrometheusNaming", "-search.latencyOffset=1ms", "-search.disableCache", "-loggerLevel=WARN",
    )
    exporter = {"endpoint": f"http://{address}/opentelemetry", "histograms": histograms}
    return Backend(name, address, variant, "service_name", exporter)


def start_all(processes: Processes, admin_addresses: dict[str, str], metrics: set[str]) -> list[Backend]:
    backends = [
        scraping_prometheus(processes, admin_addresses, "PrometheusText0.0.4", ""),
        scraping_prometheus(processes, admin_addresses, "PrometheusProto", "-native"),
        pushed_prometheus(processes, metrics),
        victoriametrics(processes, "explicit", ""),
        victoriametrics(processes, "exponential", "-vmrange"),
    ]
    for backend in backends:
        wait_until_served(f"http://{backend.address}/-/ready")
    return backends
