"""What each panel must show, worked out from the simulators' own record of what happened."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from scenarios import EXPORT_SECONDS, GPU_WATTS, SCENARIOS, SIDECARS, TARGET, TRAFFIC_SECONDS, Fleet

Json = dict[str, Any]

PRICE = 2.5
PUSHED_BACKENDS = 3
# A backend estimates a rate from the samples in a window, and these may lie an export or two from its edges.
RATE = 0.12
# Two rates from one replica share that error.
RATIO = 0.03
# The estimator's error, in a few hundred requests. See docs/latency.md.
PERCENTILE = {50: 0.1, 95: 0.15, 99: 0.25}
TABLE = "Replicas, slowest first"
LATENCIES = {"Time to first token": "ttft", "Time per output token": "tpot", "Request duration": "duration"}


@dataclass(frozen=True)
class Between:
    least: float
    most: float


def near(value: float, error: float) -> Between:
    return Between(value * (1 - error), value * (1 + error))


def within(value: float, distance: float) -> Between:
    return Between(value - distance, value + distance)


def exactly(value: float) -> Between:
    return Between(value, value)


@dataclass(frozen=True)
class Expected:
    # The scenario that the dashboard is filtered to. The sidecars' own panels ignore it.
    scenario: str
    # The start of the panel's title, and of the query's legend.
    panel: str
    legend: str
    # None: the query must return nothing.
    value: Between | None
    # These must pick one series. A value is a regular expression.
    labels: dict[str, str] = field(default_factory=dict)
    model: str = ".*"
    # For a heatmap, whose `value` is its count of requests.
    median: Between | None = None


class Expectations:
    def __init__(self, fleet: Fleet, start: int, end: int) -> None:
        self.fleet = fleet
        self.seconds = end - start
        pods = [pod for pod, server in fleet.servers.items() if server.flags]
        self.truth = {pod: fleet.truth(pod, start, end) for pod in pods}
        self.stalled_now = fleet.truth("stalled-5d8f-a", end - 1, end)
        self.missing_families = fleet.missing_families()

    def rate(self, count: float) -> Between:
        return near(count / self.seconds, RATE)

    def all(self) -> list[Expected]:
        # The pod whose requests are the scenario's.
        counted = {name: f"{name}-5d8f-a" for name in ("vllm", "triton", "jetstream", "mixed")}
        counted |= {"split": "split-decode", "fronted": "fronted-frontend"}
        expected = [each for name, pod in counted.items() for each in self.traffic(name, self.truth[pod])]
        for name in ("vllm", "triton", "mixed", "split", "fronted"):
            expected.extend(self.errors(name, self.truth[counted[name]]["requests"]))
        parts = [self.objectives, self.replicas, self.saturation, self.throughput, self.absences, self.health]
        return expected + [each for part in parts for each in part()]

    def traffic(self, name: str, truth: Json) -> Iterator[Expected]:
        yield Expected(name, "Requests/s", "", self.rate(truth["requests"]["succeeded"]))
        yield Expected(name, "Output tokens/s", "", self.rate(truth["tokens"]["output"]))
        for (title, key), stat in zip(LATENCIES.items(), ("TTFT p95", "TPOT p95", "Request duration p95")):
            latency = truth[key]
            yield Expected(name, stat, "", near(latency["p95"], PERCENTILE[95]))
            for percent, error in PERCENTILE.items():
                yield Expected(name, title, f"p{percent}", near(latency[f"p{percent}"], error))
            count = near(latency["count"], RATE)
            yield Expected(name, f"{title}: ", "", count, median=near(latency["p50"], 0.25))

    def errors(self, name: str, requests: Json) -> Iterator[Expected]:
        handled = requests["handled"]
        for model in (".*", "demo_model"):
            yield Expected(name, "Failed", "", near(1 - requests["succeeded"] / handled, RATE), model=model)
        for kind in ("invalid", "rejected", "server", "aborted"):
            if requests[kind]:
                yield Expected(name, "Error rate", "", near(requests[kind] / handled, RATE), {"error_type": kind})

    def objectives(self) -> Iterator[Expected]:
        met = self.truth["mixed-5d8f-a"]["met"]
        # Both limits are bounds of vLLM's histograms, so only `all` is an estimate.
        for criterion, distance in [("ttft", 0.02), ("tpot", 0.02), ("all", 0.06)]:
            labels = {"inference_slo_criterion": criterion}
            yield Expected("mixed", "Objectives", "{{inference_slo_name}} {{", within(met[criterion], distance), labels)
        yield Expected("mixed", "Objectives", "{{inference_slo_name}} target", exactly(TARGET))
        for name, share, distance in [("mixed", met["all"], 0.06), ("vllm", 1, 1e-9)]:
            burn = within((1 - share) / (1 - TARGET), distance / (1 - TARGET))
            yield Expected(name, "Objective met", "", within(share, distance))
            yield Expected(name, "Budget spent", "", burn)
            yield Expected(name, "Budget burn", "", burn)

    def replicas(self) -> Iterator[Expected]:
        pods = SCENARIOS["uneven"].servers
        fastest = {key: min(self.truth[pod][key]["mean"] for pod in pods) for key in ("ttft", "tpot")}
        for pod in pods:
            truth = self.truth[pod]
            row = {"replica": f"shop.{pod}"}
            slowness = max(truth[key]["mean"] / least for key, least in fastest.items())
            yield Expected("uneven", TABLE, "Replica", exactly(1), row | {"name": rf"{pod}|shop\.{pod}:\d+"})
            yield Expected("uneven", TABLE, "Slowness", near(slowness, 0.1), row)
            yield Expected("uneven", TABLE, "TTFT p95", near(truth["ttft"]["p95"], PERCENTILE[99]), row)
            yield Expected("uneven", TABLE, "TPOT p95", near(truth["tpot"]["p95"], PERCENTILE[99]), row)
            yield Expected("uneven", TABLE, "Requests/s", self.rate(truth["requests"]["succeeded"]), row)
            yield Expected("uneven", TABLE, "Output tokens/s", self.rate(truth["tokens"]["output"]), row)
        requests = self.truth["mixed-5d8f-a"]["requests"]
        yield Expected("mixed", TABLE, "Failed", near(1 - requests["succeeded"] / requests["handled"], RATIO))
        yield Expected("stalled", TABLE, "Slowness", exactly(math.inf))
        prefill = self.rate(self.truth["split-prefill"]["requests"]["succeeded"])
        yield Expected("split", TABLE, "Requests/s", prefill, {"inference_role": "prefill"})

    def saturation(self) -> Iterator[Expected]:
        for name in ("overloaded", "vllm"):
            truth = self.truth[f"{name}-5d8f-a"]
            # These are sampled once a second.
            saturated = within(truth["saturated_seconds"] / self.seconds, 0.15)
            yield Expected(name, "Saturated", "", saturated)
            yield Expected(name, TABLE, "Saturated", saturated)
            yield Expected(name, "Busy and saturated", "saturated", saturated)
            yield Expected(name, "Busy and saturated", "busy", within(truth["busy_seconds"] / self.seconds, 0.15))
        yield Expected("vllm", "Queue time", "", near(self.truth["vllm-5d8f-a"]["queue_time"]["mean"], RATIO))
        # A stall holds the gauges still.
        running, waiting, cache = (exactly(self.stalled_now[key]["peak"]) for key in ("running", "waiting", "kv_cache"))
        yield Expected("stalled", "Waiting", "", waiting)
        yield Expected("stalled", TABLE, "Waiting", waiting)
        yield Expected("stalled", TABLE, "KV cache", cache)
        yield Expected("stalled", "Running and waiting", "running", running)
        yield Expected("stalled", "Running and waiting", "waiting", waiting)
        yield Expected("stalled", "Running and waiting", "longest queue", waiting)
        yield Expected("stalled", "KV cache and slots", "KV cache", cache, {"replica": "shop.stalled-5d8f-a"})
        # An idle JetStream holds one of its slots, and the simulator has 32.
        yield Expected("jetstream", "KV cache and slots", "slots", near(1 / 32, 1e-6))
        yield Expected("vllm", "Preemptions", "", exactly(0))
        yield Expected("stalled", "Stall time", "", within(TRAFFIC_SECONDS, 12))

    def throughput(self) -> Iterator[Expected]:
        truth = self.truth["vllm-5d8f-a"]
        tokens = truth["tokens"]
        succeeded = truth["requests"]["succeeded"]
        yield Expected("vllm", "Requests", "{{", self.rate(succeeded), {"inference_finish_reason": "length"})
        for kind in ("input", "output"):
            labels = {"gen_ai_token_type": kind}
            yield Expected("vllm", "Tokens a second", "", self.rate(tokens[kind]), labels)
            yield Expected("vllm", "Tokens a request", "", near(tokens[kind] / succeeded, RATIO), labels)
        yield Expected("vllm", "Prefix cache hits", "", near(tokens["cached"] / tokens["input"], RATIO))
        for name, pod, replicas in [("llamacpp", "llamacpp-5d8f-a", 1), ("split", "split-decode", 2)]:
            spent = replicas * PRICE * self.seconds / 3600
            yield Expected(name, "Cost of", "", near(spent / self.truth[pod]["tokens"]["output"] * 1e6, RATE))
        kilowatt_hours = GPU_WATTS / 1000 * self.seconds / 3600
        millions = self.truth["mixed-5d8f-a"]["tokens"]["output"] / 1e6
        yield Expected("mixed", "Energy for", "", near(kilowatt_hours / millions, RATE))

    def absences(self) -> Iterator[Expected]:
        """What a server cannot tell is absent, and the rest still shows."""
        output = self.rate(self.truth["llamacpp-5d8f-a"]["tokens"]["output"])
        yield Expected("llamacpp", "Output tokens/s", "", output)
        yield Expected("llamacpp", TABLE, "Output tokens/s", output)
        yield Expected("llamacpp", TABLE, "Replica", exactly(1), {"name": ".*llamacpp-5d8f-a.*"})
        for panel in ("Requests/s", "Failed", "TTFT p95", "Objective met", "Energy for"):
            yield Expected("llamacpp", panel, "", None)
        yield Expected("mixed", "Failed", "", None, model="another_model")

    def health(self) -> Iterator[Expected]:
        def target(pod: str) -> dict[str, str]:
            return {"server_port": self.fleet.pages[pod].split(":")[1]}

        yield Expected("", "Targets down", "", exactly(1))
        yield Expected("", "Stats off", "", exactly(1))
        yield Expected("", "Targets up", "up", exactly(0), target("broken-down"))
        yield Expected("", "Targets up", "up", exactly(1), target("mixed-gpus"))
        yield Expected("", "Targets up", "stats off", exactly(0), target("broken-stats-off"))
        yield Expected("", "Scrape duration", "", Between(1e-5, 5), target("vllm-5d8f-a"))
        yield Expected("", "Schema coverage", "", exactly(self.missing_families), {"state": "missing"})
        yield Expected("", "Exact latencies", "", exactly(0), target("vllm-5d8f-a"))
        # These depend on the sidecars' pace, which a busy machine slows.
        faults = "Scrape errors, drops and repairs"
        yield Expected("", faults, "error", Between(0.05, 20), {"reason": "refused"})
        yield Expected("", faults, "drop", Between(0.3, 1.2), {"reason": "bad_line"})
        yield Expected("", faults, "repair", Between(0.03, 0.15), {"reason": "reset"})
        pushes = len(SIDECARS) * PUSHED_BACKENDS / EXPORT_SECONDS
        yield Expected("", "Export requests", "", Between(pushes / 2, pushes * 3), {"outcome": "accepted"})
        backend_down = {"exporter": str(PUSHED_BACKENDS)}
        yield Expected("", "Export queue age", "", Between(self.seconds - 10, self.seconds + 120), backend_down)
        yield Expected("", "Export queue size", "", Between(1e3, 1e8), backend_down)
