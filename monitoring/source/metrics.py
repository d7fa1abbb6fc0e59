"""The metrics that the dashboard and the rules read. Each one is a cost to users who pay by the series.

`metrics.profile: essential` keeps exactly these; a test holds `ESSENTIAL` in src/model/names.rs to this file.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    otel_name: str
    # What Prometheus appends for the unit and the kind.
    suffix: str = ""
    # A histogram that keeps the server's coarse bounds, so that only its sum and count are read.
    mean_only: bool = False

    def __str__(self) -> str:
        return self.otel_name.replace(".", "_") + self.suffix


TTFT = Metric("gen_ai.server.time_to_first_token", "_seconds")
TPOT = Metric("gen_ai.server.time_per_output_token", "_seconds")
DURATION = Metric("gen_ai.server.request.duration", "_seconds")
QUEUE_TIME = Metric("inference.request.queue_time", "_seconds", mean_only=True)

FINISHED = Metric("inference.requests.finished", "_total")
HANDLED = Metric("inference.requests.handled", "_total")
FAILED = Metric("inference.requests.failed", "_total")
TOKENS = Metric("inference.tokens", "_total")
ENERGY = Metric("hw.energy", "_joules_total")

JUDGED = Metric("inference.slo.judged", "_total")
MET = Metric("inference.slo.met", "_total")
TARGET = Metric("inference.slo.target", "_ratio")

RUNNING = Metric("inference.requests.running")
WAITING = Metric("inference.requests.waiting")
WAITING_PEAK = Metric("inference.requests.waiting_peak")
BUSY_TIME = Metric("inference.engine.busy_time", "_seconds_total")
SATURATED_TIME = Metric("inference.engine.saturated_time", "_seconds_total")
STALL_TIME = Metric("inference.engine.stall_time", "_seconds")
PREEMPTIONS = Metric("inference.preemptions", "_total")

KV_CACHE = Metric("inference.kv_cache.utilization", "_ratio")
KV_CACHE_PEAK = Metric("inference.kv_cache.utilization_peak", "_ratio")
SLOTS = Metric("inference.slots.utilization", "_ratio")
PREFIX_HITS = Metric("inference.prefix_cache.hits", "_total")
PREFIX_QUERIES = Metric("inference.prefix_cache.queries", "_total")

UP = Metric("infertap.target.up")
STATS_ENABLED = Metric("infertap.target.stats_enabled")
SCRAPE_DURATION = Metric("infertap.scrape.duration", "_seconds")
SCRAPE_ERRORS = Metric("infertap.scrape.errors", "_total")
FAMILIES = Metric("infertap.schema.families")
EXACT_RATIO = Metric("infertap.latency.exact_ratio")
DROPPED = Metric("infertap.dropped", "_total")
REPAIRED = Metric("infertap.repaired", "_total")
EXPORT_REQUESTS = Metric("infertap.export.requests", "_total")
EXPORT_QUEUE_AGE = Metric("infertap.export.queue.age", "_seconds")
EXPORT_QUEUE_SIZE = Metric("infertap.export.queue.size", "_bytes")
EXPORT_BACKLOG = Metric("infertap.export.backlog.duration", "_seconds")
CONFIG_VALID = Metric("infertap.config.valid")

ALL = [value for value in list(globals().values()) if isinstance(value, Metric)]
