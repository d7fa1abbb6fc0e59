"""The services that the check watches. Each has a few simulated servers."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import Popen
from typing import Any
from urllib.parse import urlencode

from processes import Processes, fetch, wait_until_served

Json = dict[str, Any]

NAMESPACE = "shop"
EXPORT_SECONDS = 3
# The servers are idle for this long, so that every backend has their counters at 0. Then most work for 30 s.
IDLE_SECONDS = 30
# From the first request until every figure has been exported.
TRAFFIC_SECONDS = 48
STEADY = "--rate 8 --requests 240"
GPU_WATTS = 300
# In seconds. The `mixed` servers miss each of the tight limits now and then.
TIGHT_LIMITS = {"ttft": 0.08, "tpot": 0.025}
LOOSE_LIMITS = {"ttft": 5.0, "duration": 30.0}
TARGET = 0.99
# The limits of each sidecar's objective.
SIDECARS = {"shared": LOOSE_LIMITS, "mixed": TIGHT_LIMITS, "broken": LOOSE_LIMITS}


@dataclass(frozen=True)
class Server:
    # The flags of `infertap simulate`, if its page comes from a simulator.
    flags: str | None = None
    # Makes its page, from the simulator's. With neither, nothing listens.
    rewrite: Callable[[str], str] | None = None
    role: str | None = None


@dataclass(frozen=True)
class Scenario:
    # By pod. A pod's name starts with the scenario's.
    servers: dict[str, Server]
    # One that lists no alert must fire none.
    alerts: set[str] = field(default_factory=set)
    sidecar: str = "shared"


def as_ensemble(page: str) -> str:
    """Triton counts an ensemble's requests under the ensemble and under each step."""

    def repeat(line: re.Match[str]) -> str:
        return "".join(line[0].replace("demo_model", model) for model in ("demo_model", "ensemble", "preprocessing"))

    return re.sub(r"(?m)^nv_inference_.*\n", repeat, page)


def starting_at_zero(page: str) -> str:
    """JetStream's series appear only with its first request, so a backend would miss the first few, and guess at them.
    Until then they are served at 0, with the bounds of a real page."""
    real = Path("tests/fixtures/odd-states/jetstream-acd4f5a.negative-sum.prom").read_text()
    real = real.replace("gemma_7b", "demo_model")

    def fill(empty_family: re.Match[str]) -> str:
        series = re.findall(rf"(?m)^{empty_family[1]}(?:_bucket|_count|_sum)?{{.*}}", real)
        return empty_family[0] + "".join(f"{each} 0\n" for each in series)

    return re.sub(r"(?m)^# TYPE (\w+) (?:histogram|counter)\n(?=#)", fill, page)


def as_llamacpp(page: str) -> str:
    """A server that counts no requests, times nothing and names no model."""
    families = [
        ("requests_processing", "gauge", "num_requests_running"),
        ("requests_deferred", "gauge", "num_requests_waiting"),
        ("tokens_predicted_total", "counter", "generation_tokens_total"),
        ("prompt_tokens_total", "counter", "prompt_tokens_total"),
    ]
    values = dict(re.findall(r"(?m)^vllm:(\w+)\S* (\S+)$", page))
    return "".join(f"# TYPE llamacpp:{name} {kind}\nllamacpp:{name} {values[of]}\n" for name, kind, of in families)


def gpu_exporter(_: str) -> str:
    """A node with two GPUs, one of which trains a model in another pod."""
    name = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION"
    millijoules = int(time.monotonic() * GPU_WATTS * 1000)
    return f"# TYPE {name} counter\n" + "".join(
        f'{name}{{gpu="{gpu}",UUID="GPU-{gpu}",namespace="{NAMESPACE}",pod="{pod}",container="main"}} {millijoules}\n'
        for gpu, pod in enumerate(["mixed-5d8f-a", "trainer-0"])
    )


def damaged(page: str) -> str:
    """A renamed family, a line that does not parse, and a counter that starts again every 10 s."""
    page = page.replace("vllm:kv_cache_usage_perc", "vllm:kv_fill")
    page = re.sub(r"(?m)^(vllm:num_preemptions_total\S*) .*", rf"\1 {int(time.time()) % 10 * 100}", page)
    return f"{page}bad{{line 1\n"


def stats_off(_: str) -> str:
    return Path("tests/fixtures/odd-states/vllm-0.35.0.stats-disabled.idle.prom").read_text()


SCENARIOS = {
    "vllm": Scenario({"vllm-5d8f-a": Server(f"{STEADY} --invalid 0.1")}),
    "triton": Scenario({"triton-5d8f-a": Server(f"{STEADY} --server triton --rejected 0.02", as_ensemble)}),
    "jetstream": Scenario({"jetstream-5d8f-a": Server(f"{STEADY} --server jetstream", starting_at_zero)}),
    "llamacpp": Scenario({"llamacpp-5d8f-a": Server(STEADY, as_llamacpp)}),
    # Each role has traffic of its own, so that a figure shows which one it came from.
    "split": Scenario({
        "split-prefill": Server("--workload one-token --rate 4 --requests 120", role="prefill"),
        "split-decode": Server(f"{STEADY} --invalid 0.1", role="decode"),
    }),
    "fronted": Scenario({
        "fronted-frontend": Server(f"{STEADY} --invalid 0.1", role="frontend"),
        "fronted-worker": Server("--rate 4 --requests 120"),
    }),
    "mixed": Scenario(
        {
            "mixed-5d8f-a": Server(
                "--rate 14 --requests 420 --invalid 0.1 --rejected 0.04 --server-errors 0.07 --hang-ups 0.3"
            ),
            "mixed-gpus": Server(rewrite=gpu_exporter),
        },
        {"InferenceErrorRateHigh", "InferenceAbortRateHigh", "InferenceBudgetBurnFast", "InferenceBudgetBurnSlow"},
        sidecar="mixed",
    ),
    "uneven": Scenario(
        {
            "uneven-5d8f-a": Server(STEADY),
            "uneven-5d8f-b": Server("--rate 1 --requests 28 --slowdown 12"),
            "uneven-5d8f-c": Server(f"{STEADY} --seed 2"),
        },
        {"InferenceReplicaSlow"},
    ),
    "overloaded": Scenario(
        {"overloaded-5d8f-a": Server("--rate 12 --slots 2")},
        {"InferenceSaturated", "InferenceQueueGrowing", "InferenceTTFTObjectiveMissed"},
    ),
    "stalled": Scenario(
        {"stalled-5d8f-a": Server(f"--rate 20 --requests 200 --stall-after {IDLE_SECONDS + 2}s")},
        {"InferenceEngineStalled", "InferenceKVCacheFull"},
    ),
    "hung": Scenario(
        {"hung-5d8f-a": Server(f"--rate 4 --requests 60 --idle-hang-after {IDLE_SECONDS + 2}s")},
        {"InferenceEngineStalled"},
    ),
    # Its sidecar also has a backend that is down, and gets a typo in its settings.
    "broken": Scenario(
        {
            "broken-down": Server(),
            "broken-stats-off": Server(rewrite=stats_off),
            "broken-page": Server("--requests 1", damaged),
        },
        {"InfertapTargetDown", "InfertapStatsOff", "InfertapSchemaCoverageLost", "InfertapExportBacklog",
         "InfertapSettingsInvalid"},
        sidecar="broken",
    ),
}


class Fleet:
    """Runs the scenarios."""

    def __init__(self, processes: Processes, infertap: str) -> None:
        self.processes = processes
        self.infertap = infertap
        self.servers = {pod: server for scenario in SCENARIOS.values() for pod, server in scenario.servers.items()}
        self.simulators = {pod: processes.address() for pod in self.servers}
        self.admins = {name: processes.address() for name in SIDECARS}
        self.running: list[Popen[bytes]] = []
        self.pages = {pod: self.serve_page(pod, server) for pod, server in self.servers.items()}

    def serve_page(self, pod: str, server: Server) -> str:
        rewrite = server.rewrite
        if rewrite is None:
            return self.simulators[pod]
        url = f"http://{self.simulators[pod]}/metrics"
        return self.processes.serve(lambda _: rewrite(fetch(url) if server.flags else ""), "text/plain; version=0.0.4")

    def target(self, service: str, pod: str) -> Json:
        # The attributes that the Helm chart sets.
        attributes = {"k8s.pod.name": pod, "k8s.namespace.name": NAMESPACE, "service.instance.id": f"{NAMESPACE}.{pod}"}
        attributes["service.name"] = service
        return {"url": self.pages[pod], "role": self.servers[pod].role, "attributes": attributes}

    def start_sidecars(self, exporters: list[Json]) -> None:
        for name, limits in SIDECARS.items():
            objective = {key: f"{round(limit * 1000)}ms" for key, limit in limits.items()}
            watched = {service: each for service, each in SCENARIOS.items() if each.sidecar == name}
            settings: Json = {
                "targets": [self.target(service, pod) for service, each in watched.items() for pod in each.servers],
                "scrape": {"idle_interval": "1s", "max_server_share": 1, "ask_version": False},
                "objectives": [{"name": "chat", "target": TARGET, **objective}],
                "exporters": [exporter | {"compression": "none"} for exporter in exporters],
                "export": {"interval": f"{EXPORT_SECONDS}s"},
                "metrics": {"profile": "essential"},
                "resource": {"sidecar": name},
                "admin": {"listen": self.admins[name]},
            }
            if name == "broken":
                settings["exporters"].append({"endpoint": f"http://{self.processes.address()}"})
            path = self.processes.file(f"{name}.yaml", json.dumps(settings))
            self.running.append(self.processes.start(name, self.infertap, "run", "--config", path))
        for admin in self.admins.values():
            wait_until_served(f"http://{admin}/healthz")
        broken = self.processes.scratch / "broken.yaml"
        broken.write_text(json.dumps(json.loads(broken.read_text()) | {"scrap": {}}))

    def start_simulators(self) -> None:
        simulated = {pod: server for pod, server in self.servers.items() if server.flags}
        for pod, server in simulated.items():
            flags = f"--listen {self.simulators[pod]} --start-after {IDLE_SECONDS}s {server.flags}".split()
            self.running.append(self.processes.start(f"{pod}-server", self.infertap, "simulate", *flags))
        for pod in simulated:
            wait_until_served(f"http://{self.simulators[pod]}/truth")

    def missing_families(self) -> int:
        pages = "".join(fetch(f"http://{admin}/metrics") for admin in self.admins.values())
        return sum(map(int, re.findall(r'(?m)^infertap_schema_families\{.*state="missing".* (\d+)$', pages)))

    def stop(self) -> None:
        for process in self.running:
            process.kill()

    def truth(self, pod: str, start: int, end: int) -> Json:
        question = urlencode({"from": start, "to": end, **TIGHT_LIMITS})
        return dict(json.loads(fetch(f"http://{self.simulators[pod]}/truth?{question}")))
