"""Measures what two ways of scraping cost a vLLM: its API servers' CPU, and the gaps between tokens.

Usage: scrape_cost.py ROUNDS, with the server at $VLLM_URL and its pid in $VLLM_PID

`whole` reads /metrics every second, as infertap does. `light` reads it once in ten seconds, for an export, and in
between asks /metrics/?name[]= for only the samples that infertap needs at each scrape. `none` is the control.
Each round runs all three, in an order that rotates, so that a drift falls on each alike.
"""

import json
import os
import random
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import pairwise
from urllib.parse import urlencode, urlsplit

import psutil
from load import post

URL = os.environ["VLLM_URL"]
STREAMS = 6
SCRAPES_AN_EXPORT = 10
SECONDS_A_TURN = 20

# Refining and objectives take the histograms. Aborts, saturation, peaks and stalls take the rest.
HISTOGRAMS = [
    "time_to_first_token_seconds",
    "request_time_per_output_token_seconds",
    "e2e_request_latency_seconds",
    "request_generation_tokens",
]
NEEDED = [f"vllm:{family}_{part}" for family in HISTOGRAMS for part in ("bucket", "sum", "count", "created")] + [
    "vllm:num_requests_running",
    "vllm:num_requests_waiting",
    "vllm:kv_cache_usage_perc",
    "vllm:request_success_total",
    "vllm:prompt_tokens_total",
    "vllm:generation_tokens_total",
    "vllm:request_render_duration_seconds_count",
    "http_requests_total",
]
WHOLE, LIGHT = "/metrics", "/metrics/?" + urlencode({"name[]": NEEDED}, doseq=True)
PATTERNS: dict[str, list[str | None]] = {
    "none": [None],
    "whole": [WHOLE],
    "light": [WHOLE, *[LIGHT] * (SCRAPES_AN_EXPORT - 1)],
}


def api_servers() -> list[psutil.Process]:
    """Several are children of the server's process; a single one is that process."""
    server = psutil.Process(int(os.environ["VLLM_PID"]))
    return [child for child in server.children() if "apiserver" in child.cmdline()[0].lower()] or [server]


def cpu_ms(processes: list[psutil.Process]) -> float:
    """Reads each process's CPU clock, as clock_getcpuclockid(3) names it: /proc/PID/stat counts only in 10 ms."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes) * 1000


def get(connection: HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    answer = connection.getresponse()
    if answer.status != 200:
        raise SystemExit(f"{path} answers {answer.status}")
    return answer.read()


def scrape(paths: list[str | None], seconds: int) -> None:
    connection, began = HTTPConnection(urlsplit(URL).netloc), time.monotonic()
    for second in range(seconds):
        if path := paths[second % len(paths)]:
            get(connection, path)
        time.sleep(max(began + second + 1 - time.monotonic(), 0))


def stream(seed: int, done: threading.Event) -> list[tuple[float, float]]:
    """Keeps one request open until `done`. Returns when each gap between tokens began, and its length in ms."""
    draw, gaps = random.Random(seed), []
    while not done.is_set():
        body = {"prompt": "w3", "max_tokens": draw.randrange(50, 150), "ignore_eos": True, "stream": True}
        with post(URL, json.dumps(body).encode()) as answer:
            times = [time.monotonic() for line in answer if line.startswith(b"data: {")]
        gaps += [(earlier, (later - earlier) * 1000) for earlier, later in pairwise(times)]
    return gaps


def turns(rounds: int) -> list[str]:
    names = list(PATTERNS)
    return [names[(round + turn) % len(names)] for round in range(rounds) for turn in range(len(names))]


def p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100)[98]


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def measure_gaps(rounds: int) -> None:
    starts: dict[str, list[float]] = {name: [] for name in PATTERNS}
    done = threading.Event()
    with ThreadPoolExecutor(STREAMS) as pool:
        streams = [pool.submit(stream, seed, done) for seed in range(STREAMS)]
        try:
            scrape(PATTERNS["light"], SCRAPES_AN_EXPORT)  # a warm-up
            for name in turns(rounds):
                starts[name].append(time.monotonic())
                scrape(PATTERNS[name], SECONDS_A_TURN)
        finally:
            done.set()
    gaps = [gap for each in streams for gap in each.result()]
    for name in PATTERNS:
        by_round = [[gap for at, gap in gaps if start <= at < start + SECONDS_A_TURN] for start in starts[name]]
        print(f"{name}: p99 gap {spread([p99(each) for each in by_round])} ms, from {sum(map(len, by_round))} gaps")


def measure_cpu(rounds: int) -> None:
    """On the idle server: under load, its CPU varies between turns by more than the scrapes take."""
    servers = api_servers()
    used: dict[str, list[float]] = {name: [] for name in PATTERNS}
    for name in turns(rounds):
        before = cpu_ms(servers)
        scrape(PATTERNS[name], SCRAPES_AN_EXPORT)
        used[name].append((cpu_ms(servers) - before) / SCRAPES_AN_EXPORT)
    control = statistics.median(used["none"])
    whole, light = ([each - control for each in used[name]] for name in ("whole", "light"))
    print(f"CPU over the control, in ms a second: whole {spread(whole)}, light {spread(light)}")
    print(f"light saves {spread([100 * (1 - less / more) for less, more in zip(light, whole)])} %")


def count_samples(path: str) -> int:
    page = get(HTTPConnection(urlsplit(URL).netloc), path)
    return sum(line.startswith(b"vllm:") for line in page.splitlines())


if __name__ == "__main__":
    rounds = int(sys.argv[1])
    print(f"API servers: {len(api_servers())}. Each figure is the median of {rounds} rounds, with their range.")
    measure_gaps(rounds)
    measure_cpu(rounds)
    print(f"the engine's samples: {count_samples(WHOLE)} on the whole page, {count_samples(LIGHT)} on the light one")
    if not count_samples(LIGHT):
        print("The light page has none, so its figures are void: a scraper would need the whole page each time.")
