"""main.py INFERTAP SCRATCH: runs every scenario, then questions every backend. Run it in the repository's root."""

import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import backends
from backends import Backend
from expectations import Expectations
from panels import Dashboard
from processes import Processes
from scenarios import IDLE_SECONDS, NAMESPACE, SCENARIOS, TRAFFIC_SECONDS, Fleet

# The window begins well before the traffic: a busy machine may lose several samples, and a rate needs one at 0.
# It is a whole number of Prometheus's scrape intervals, so that `increase` always extrapolates by one of them.
WINDOW_SECONDS = 70
RULE = re.compile(r"- alert: (\w+)\n +expr: \|-\n(.*?)\n +for: .*?summary: (.*?)\n", re.DOTALL)


def listed_metrics() -> set[str]:
    listing = subprocess.check_output([sys.executable, "monitoring/source/generate.py", "--metrics"], text=True)
    return {line.split("\t")[0] for line in listing.splitlines()}


def shortened(query: str) -> str:
    """The windows that must be full of trouble are cut to fit the scenarios. The rules' own tests keep them."""
    return re.sub(r"\[2m\]|(?<=saturated_time_seconds_total)\[5m\]", "[25s]", query)


def scenario_of(backend: Backend, labels: dict[str, str], end: int) -> str:
    """Or, for a sidecar's own metrics, its name."""
    service = labels[backend.service_label]
    if service != "infertap":
        return service
    if "sidecar" not in labels:
        labels = backend.query(f'target_info{{instance="{labels["instance"]}"}}', end)[0]["metric"]
    return labels["sidecar"]


def alert_problems(backend: Backend, end: int) -> Iterable[str]:
    wanted = {(alert, name) for name, scenario in SCENARIOS.items() for alert in scenario.alerts}
    firing = set()
    for alert, query, summary in RULE.findall(backend.rules()):
        if alert not in {name for name, _ in wanted}:
            yield f"{alert} has no scenario"
        for series in backend.query(shortened(query), end):
            labels = series["metric"]
            firing.add((alert, scenario_of(backend, labels, end)))
            for action in re.findall(r"{{(.*?\$labels.*?)}}", summary):
                if not labels.keys() & re.findall(r"\$labels\.(\w+)", action):
                    yield f"{alert} has nothing for {action} in {labels}"
    yield from (f"{alert} does not fire for {name}" for alert, name in sorted(wanted - firing))
    for alert, name in sorted(firing - wanted):
        is_healthy = name not in SCENARIOS or not SCENARIOS[name].alerts
        if is_healthy or alert.startswith("Infertap"):
            yield f"{alert} fires for {name}"


def keda_problems(backend: Backend, end: int, waiting: float) -> Iterable[str]:
    """The stalled Deployment's queue, and not the overloaded one's, although they serve one model."""
    text = Path("monitoring/keda.yaml").read_text()
    query = text.split("query: >-")[1].split("threshold:")[0].replace("default[.]chat", f"{NAMESPACE}[.]stalled")
    result = backend.query(shortened(query), end)
    if [float(series["value"][1]) for series in result] != [waiting]:
        yield f"{result}, not {waiting}"


def series_problems(backend: Backend, end: int) -> Iterable[str]:
    count = len(backend.query(f'{{instance="{NAMESPACE}.mixed-5d8f-a"}}', end))
    if not 0 < count <= 40:
        yield f"{count} series"


def passes(what: str, problems: Iterable[str]) -> bool:
    found = list(problems)
    print(f"FAILED: {what}" if found else f"ok: {what}", *found, sep="\n  ", flush=True)
    return not found


def run(processes: Processes, infertap: str) -> bool:
    fleet = Fleet(processes, infertap)
    every_backend = backends.start_all(processes, fleet.admins, listed_metrics())
    fleet.start_sidecars([backend.exporter for backend in every_backend if backend.exporter])

    # One window holds all the traffic. Everything is asked about its end, so the questions may take their time.
    fleet.start_simulators()
    end = int(time.time()) + IDLE_SECONDS + TRAFFIC_SECONDS
    start = end - WINDOW_SECONDS
    time.sleep(end + 5 - time.time())
    expectations = Expectations(fleet, start, end)
    fleet.stop()

    expected = expectations.all()
    results = []
    for backend in every_backend:
        results += [
            passes(f"{backend.name}: every panel shows the truth ({len(expected)} figures)",
                   Dashboard(backend, start, end).problems(expected)),
            passes(f"{backend.name}: each alert fires in its scenario, and none in a healthy one",
                   alert_problems(backend, end)),
            passes(f"{backend.name}: KEDA sees one Deployment's queue",
                   keda_problems(backend, end, expectations.stalled_now["waiting"]["peak"])),
        ]
        if backend.variant == "-native" and backend.exporter:
            results.append(passes("a vLLM with an objective needs at most 40 series", series_problems(backend, end)))
    return all(results)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with Processes(Path(sys.argv[2])) as started:
        sys.exit(0 if run(started, sys.argv[1]) else 1)
