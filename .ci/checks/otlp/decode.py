"""Reads OTLP with Google's protobuf library, and adds points up as a backend would."""

import base64
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

REQUESTS = {"metrics": ExportMetricsServiceRequest, "traces": ExportTraceServiceRequest}
DELTA, CUMULATIVE = 1, 2
LATENCIES = {
    "ttft": "gen_ai.server.time_to_first_token",
    "tpot": "gen_ai.server.time_per_output_token",
    "duration": "gen_ai.server.request.duration",
}


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise SystemExit(f"{what}: got {got}, wanted {wanted}")


def strict_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Holds an object to OTLP/JSON, which is narrower than protobuf's JSON and writes ids in hex."""
    fields = dict(pairs)
    expect("distinct keys", len(fields), len(pairs))
    for key, value in pairs:
        if "_" in key or value is None or (key == "aggregationTemporality" and not isinstance(value, int)):
            raise ValueError(f"not OTLP/JSON: {key}: {value}")
        if key in ("asDouble", "sum", "min", "max") and not isinstance(value, dict) and not math.isfinite(float(value)):
            raise ValueError(f"not finite: {key}: {value}")
        if key in ("traceId", "spanId", "parentSpanId"):
            fields[key] = base64.b64encode(bytes.fromhex(value)).decode()
    return fields


def refuse_constant(word: str) -> None:
    raise ValueError(f"not JSON: {word}")


def from_json(signal: str, text: bytes) -> Any:
    fields = json.loads(text.decode(), object_pairs_hook=strict_object, parse_constant=refuse_constant)
    return ParseDict(fields, REQUESTS[signal]())


def arrivals(file: str, signal: str) -> Iterator[tuple[dict[str, str], Any]]:
    """The headers and message of each request that receiver.py kept."""
    for line in map(json.loads, Path(file).read_text().splitlines()):
        if line["signal"] == signal:
            yield line["headers"], REQUESTS[signal].FromString(base64.b64decode(line["body"]))


def number(point: Any) -> float:
    return getattr(point, point.WhichOneof("value"))


def buckets(point: Any) -> list[tuple[float, float, int]]:
    """Each bucket's lower bound, upper bound and count."""
    if hasattr(point, "explicit_bounds"):
        bounds = pairwise([0.0, *point.explicit_bounds, math.inf])
        return [(low, high, count) for (low, high), count in zip(bounds, point.bucket_counts, strict=True)]
    base, counts = 2**2**-point.scale, enumerate(point.positive.bucket_counts, point.positive.offset)
    return [(0.0, 0.0, point.zero_count), *((base**index, base ** (index + 1), count) for index, count in counts)]


class Backend:
    """What one exporter has sent."""

    def __init__(self, requests: Iterable[Any]) -> None:
        self.kinds: dict[str, tuple[str, int]] = {}
        self.streams: dict[tuple[str, frozenset[tuple[str, str]]], list[Any]] = defaultdict(list)
        for resource in (resource for request in requests for resource in request.resource_metrics):
            for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
                kind = metric.WhichOneof("data")
                data = getattr(metric, kind)
                self.kinds[metric.name] = kind, getattr(data, "aggregation_temporality", 0)
                for point in data.data_points:
                    pairs = (*resource.resource.attributes, *point.attributes)
                    self.add(metric.name, frozenset((pair.key, pair.value.string_value) for pair in pairs), point)

    def add(self, name: str, attributes: frozenset[tuple[str, str]], point: Any) -> None:
        (kind, temporality), stream = self.kinds[name], self.streams[name, attributes]
        if kind.endswith("histogram"):
            expect(f"the buckets of {name}", sum(count for _, _, count in buckets(point)), point.count)
        if stream:
            expect(f"{name} moves on in time", point.time_unix_nano > stream[-1].time_unix_nano, True)
            if temporality == DELTA:
                expect(f"deltas of {name} overlap", point.start_time_unix_nano < stream[-1].time_unix_nano, False)
            if temporality == CUMULATIVE:
                expect(f"the start of {name}", point.start_time_unix_nano, stream[-1].start_time_unix_nano)
        stream.append(point)

    def points(self, name: str, having: dict[str, str] | None = None) -> list[Any]:
        """Those that add up to the total: every delta, or else each stream's last."""
        wanted = set((having or {}).items())
        streams = [stream for key, stream in self.streams.items() if key[0] == name and wanted <= key[1]]
        return [point for stream in streams for point in (stream if self.kinds[name][1] == DELTA else stream[-1:])]

    def totals(self) -> dict[str, float]:
        """What the server lacks is left out."""
        points = {kind: self.points("inference.tokens", {"gen_ai.token.type": kind}) for kind in ("input", "output")}
        points["requests"] = self.points("inference.requests.finished")
        return {name: sum(map(number, found)) for name, found in points.items() if found}

    def percentile(self, name: str, percent: int) -> float:
        """The value of nearest rank, taking a bucket's values to be evenly spread."""
        merged: dict[tuple[float, float], int] = defaultdict(int)
        for low, high, count in (bucket for point in self.points(name) for bucket in buckets(point)):
            merged[low, high] += count
        rank = math.ceil(sum(merged.values()) * percent / 100)
        for (low, high), count in sorted(merged.items()):
            if rank <= count:
                return low if math.isinf(high) else low + (high - low) * (rank - 0.5) / count
            rank -= count
        raise SystemExit(f"{name} has no values")


def true_percentile(values: list[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
