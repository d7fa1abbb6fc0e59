"""main.py INFERTAP SCRATCH: replays the servers, then compares each backend with a direct scrape of them.

The comparisons are made while the servers stand still, so that answers must be equal and not merely close.
"""

import json
import math
import re
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from processes import Processes, fetch, wait_until_served
from servers import STEPS, VLLMS, Servers
from stores import Answer, Json, Store, prometheus, victoriametrics

Problems = Iterator[str]

DEADLINE_SECONDS = 120
# Of vLLM's own families, only this one is beyond the rules.
LOST = "vllm:cache_config_info"
LATENCIES = ["time_to_first_token", "request_time_per_output_token", "e2e_request_latency", "inter_token_latency"]
# As dashboards and autoscalers have them. `#` stands for the matchers that choose the servers.
QUERIES = [
    "sum by (model_name) (vllm:num_requests_waiting{#})",
    "max by (instance, engine) (vllm:kv_cache_usage_perc{#})",
    'sum by (finished_reason) (vllm:request_success_total{#, model_name="tiny-llama"})',
    'sum(vllm:e2e_request_latency_seconds_bucket{#, le="1.0"}) / sum(vllm:e2e_request_latency_seconds_count{#})',
    "sum by (instance, engine) (vllm:generation_tokens_total{#})",
    # How far a rate is extrapolated depends on the times of its samples, which a share within one family cancels.
    (
        'sum by (instance) (rate(vllm:request_success_total{#, finished_reason="length"}[1h]))'
        " / sum by (instance) (rate(vllm:request_success_total{#}[1h]))"
    ),
    *(
        f"histogram_quantile({share}, sum by (le, instance, model_name, engine)"
        f" (rate(vllm:{latency}_seconds_bucket{{#}}[1h])))"
        for latency in LATENCIES for share in (0.5, 0.99)
    ),
]
# Powers of two bound a native bucket as well as one of vLLM's.
SHARED_BOUNDS = [
    ("gen_ai_server_time_to_first_token_seconds", "vllm:time_to_first_token_seconds", ["0.25", "0.5", "1.0"]),
    ("gen_ai_server_request_duration_seconds", "vllm:e2e_request_latency_seconds", ["0.5", "1.0", "2.0"]),
]


def differences(what: str, expected: Answer, found: Answer) -> Problems:
    if not expected:
        yield f"the direct scrape has nothing for {what}"
    for labels, value in expected.items():
        if not math.isclose(found.get(labels, math.nan), value, rel_tol=1e-9):
            yield f"{what}: {dict(sorted(labels))} is {found.get(labels)}, not {value}"


def eventually(what: str, problems: Callable[[], Problems]) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while found := list(problems()):
        if time.monotonic() > deadline:
            raise SystemExit("\n  ".join([f"FAILED: {what} ({len(found)} problems)", *found[:40]]))
        time.sleep(2)
    print(f"ok: {what}", flush=True)


def totals(answer: Answer) -> Answer:
    """By name, server and bound, however that is spelt."""
    sums: Answer = {}
    for labels, value in answer.items():
        each = dict(labels)
        bound = str(float(each.get("le", "nan")))
        key = frozenset({"name": each["__name__"], "instance": each["instance"], "le": bound}.items())
        sums[key] = sums.get(key, 0) + value
    return sums


class Check:
    def __init__(self, processes: Processes, infertap: str) -> None:
        self.processes = processes
        self.infertap = infertap
        self.servers = Servers(processes)
        self.vllms = self.choose(VLLMS)
        self.admins: list[str] = []

        victoria = victoriametrics(processes, "victoriametrics")
        [recipe] = re.findall(r"(?s)```yaml\n(# relabel\.yaml.*?)```", Path("docs/switching.md").read_text())
        flag = f"-relabelConfig={processes.file('relabel.yaml', recipe)}"
        self.pushed, self.native, self.verbatim = (Store(victoria, way) for way in ("plain", "native", "verbatim"))
        self.relabelled = Store(victoriametrics(processes, "relabelling", flag), "native")
        admin = self.start_sidecar("plain", [self.pushed.exporter()], {})
        exporters = [self.native.exporter(), self.relabelled.exporter()]
        exporters.append(self.verbatim.exporter() | {"naming": "verbatim"})
        self.native_admin = self.start_sidecar("native", exporters, {"native_names": True})

        pages = processes.file("pages.txt", self.servers.last_pages)
        self.rules = subprocess.check_output([infertap, "migrate", pages], text=True, stderr=subprocess.DEVNULL)
        direct = {"job_name": "direct", "static_configs": [{"targets": list(self.servers.addresses.values())}]}
        self.direct = prometheus(processes, "direct", [direct], [])
        sidecar = {"static_configs": [{"targets": [admin]}]}
        jobs: list[Json] = [
            {"job_name": "text", "scrape_protocols": ["PrometheusText0.0.4"], **sidecar},
            {"job_name": "protobuf", "scrape_classic_histograms": True, **sidecar},
        ]
        rules = [processes.file("rules.yaml", self.rules)]
        self.through = prometheus(processes, "through", jobs, rules, "--enable-feature=native-histograms")

    def choose(self, servers: list[str]) -> str:
        return f'instance=~"{"|".join(self.servers.addresses[name] for name in servers)}"'

    def start_sidecar(self, name: str, exporters: list[Json], metrics: Json) -> str:
        admin = self.processes.address()
        settings = {
            "targets": list(self.servers.addresses.values()),
            "scrape": {"interval": "1h", "idle_interval": "1h", "timeout": "20s", "ask_version": False},
            "export": {"interval": "1h", "shutdown_timeout": "20s"},
            "exporters": exporters,
            "metrics": metrics,
            "admin": {"listen": admin},
        }
        path = self.processes.file(f"{name}.yaml", json.dumps(settings))
        self.processes.start(name, self.infertap, "run", "--config", path)
        wait_until_served(f"http://{admin}/healthz")
        self.admins.append(admin)
        return admin

    def go_to(self, step: int) -> None:
        self.servers.step = step
        for admin in self.admins:
            fetch(f"http://{admin}/flush", b"")
        for store in (self.native, self.relabelled):
            fetch(f"http://{store.address}/internal/force_flush")

    def direct_problems(self, query: str, expected: float) -> Problems:
        return differences(query, {frozenset(): expected}, self.direct.query(query))

    def vllm_series(self, store: Store, job: str) -> Answer:
        return store.query(f'{{__name__=~"vllm:.*", __name__!~"{LOST}", job="{job}", {self.vllms}}}')

    def series_problems(self) -> Problems:
        expected = self.vllm_series(self.direct, "direct")
        for job in ("text", "protobuf"):
            found = self.vllm_series(self.through, job)
            yield from differences(job, expected, found)
            # An older name may be rebuilt too, but a name that the server has gets no series beyond the server's.
            # Nor may a TPOT that infertap derives pass for the server's.
            on_page = {(dict(labels)["__name__"], dict(labels)["instance"]) for labels in expected}
            for labels in map(dict, found.keys() - expected.keys()):
                is_derived = "request_time_per_output_token" in labels["__name__"]
                if (labels["__name__"], labels["instance"]) in on_page or is_derived:
                    yield f"{job}: {labels} is not the server's"

    def query_problems(self) -> Problems:
        for query in QUERIES:
            expected = self.direct.query(query.replace("#", self.vllms))
            for job in ("text", "protobuf"):
                found = self.through.query(query.replace("#", f'{self.vllms}, job="{job}"'))
                yield from differences(f"{job}: {query}", expected, found)

    def others(self, store: Store, job: str) -> Answer:
        chosen = self.choose([name for name in self.servers.addresses if name not in VLLMS])
        return totals(store.query(f'{{__name__=~"(nv_|vllm:|jetstream_|sglang:).*", job="{job}", {chosen}}}'))

    def other_problems(self, before: Answer) -> Problems:
        """Each name that has a rule, and no note that bears on its totals."""
        notes = re.findall(r"(?m)^# (?:cannot be rebuilt|needs a setting|differs): (.*?): (.*)", self.rules)
        grave = [names for names, why in notes if not re.search("merged away|pass through", why)]
        noted = {name for names in grave for name in names.split(", ")}
        ruled = set(re.findall(r"record: (\S+)", self.rules))
        expected = {}
        for labels, value in self.others(self.direct, "direct").items():
            name = dict(labels)["name"]
            if name in ruled and not {name, re.sub("_(bucket|sum|count)$", "", name)} & noted and math.isfinite(value):
                expected[labels] = value - (0 if name in self.servers.gauges else before.get(labels, 0))
        yield from differences("other servers", expected, self.others(self.through, "text"))

    def native_histogram_problems(self) -> Problems:
        port = self.servers.addresses["vllm"].split(":")[1]
        for ours, theirs, bounds in SHARED_BOUNDS:
            native = f'{ours}{{job="protobuf", server_port="{port}"}}'
            questions = {f"histogram_{part}({native})": f"{theirs}_{part}{{#}}" for part in ("count", "sum")}
            for bound in bounds:
                below = f"round(histogram_fraction(0, {bound}, {native}) * histogram_count({native}))"
                questions[below] = f'{theirs}_bucket{{#, le="{bound}"}}'
            for question, truth in questions.items():
                expected = self.direct.query(f"sum({truth.replace('#', self.choose(['vllm']))})")
                yield from differences(question, expected, self.through.query(f"sum({question})"))

    def pushed_rule_problems(self) -> Problems:
        """VictoriaMetrics has no `instance` for a server on loopback, so its sums are compared."""
        for name, expression in re.findall(r"record: (vllm:\S+)\n +expr: \|-\n((?: {10}.*\n)+)", self.rules):
            if "_seconds" in name or "request_success" in name:
                by = "sum by (le, engine, model_name, finished_reason)"
                expected = self.direct.query(f"{by} ({name}{{{self.choose(['two engines'])}, engine='1'}})")
                if expected:
                    yield from differences(name, expected, self.pushed.query(f"{by} ({textwrap.dedent(expression)})"))

    def sum_problems(self, store: Store, colon: str) -> Problems:
        port = self.servers.addresses["vllm"].split(":")[1]
        sums = self.direct.query(f'sum by (__name__) ({{__name__=~"vllm:.*", {self.choose(["vllm"])}}})')
        expected = {frozenset((key, name.replace(":", colon)) for key, name in labels): sums[labels] for labels in sums}
        yield from differences("the sum", expected, store.query(f'sum by (__name__) ({{server_port="{port}"}})'))

    def own_page_problems(self) -> Problems:
        page = fetch(f"http://{self.native_admin}/metrics")
        for name in ("jetstream_prefill_backlog_size", "dynamo_frontend_output_tokens_total"):
            ours, theirs = (text.count(f"\n{name}{{") for text in (page, self.servers.last_pages))
            if not ours or ours != theirs:
                yield f"{name} has {ours} series, not {theirs}"

    def run(self) -> None:
        self.go_to(0)
        eventually("vLLM's series are rebuilt before any traffic", self.series_problems)
        eventually("every server is scraped", lambda: self.direct_problems("sum(up)", len(self.servers.pages)))
        before = self.others(self.direct, "direct")
        for step in range(1, STEPS):
            self.go_to(step)
        counter = "vllm:request_success_total"
        finished = sum(map(float, re.findall(rf"(?m)^{counter}\S* (\S+)", self.servers.last_pages)))
        eventually("the direct scrape has all the traffic", lambda: self.direct_problems(f"sum({counter})", finished))
        eventually("each of vLLM's series is rebuilt, with its labels and its value", self.series_problems)
        eventually(f"{len(QUERIES)} queries on vLLM's names give the same answers", self.query_problems)
        eventually("other servers' totals are rebuilt, unless a note warns", lambda: self.other_problems(before))
        eventually("native histograms agree with vLLM's at the bounds that they share", self.native_histogram_problems)
        eventually("the rules give the same on VictoriaMetrics", self.pushed_rule_problems)
        eventually("native_names doubles no sum on VictoriaMetrics", lambda: self.sum_problems(self.native, "_"))
        eventually("the manual's relabelling brings vLLM's names back", lambda: self.sum_problems(self.relabelled, ":"))
        eventually("native_names doubles no series at /metrics", self.own_page_problems)
        doubled = list(self.sum_problems(self.verbatim, "_"))
        if not doubled or any("is None" in problem for problem in doubled):
            raise SystemExit(f"FAILED: with naming: verbatim, sums should be doubled: {doubled}")
        print(f"ok: with naming: verbatim it doubles {len(doubled)}, so the check can tell")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with Processes(Path(sys.argv[2])) as started:
        Check(started, sys.argv[1]).run()
