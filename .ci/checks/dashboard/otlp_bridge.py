"""Stands in for the OTLP receiver of Prometheus 3 at its defaults, which Debian's builds leave out.

It follows OpenTelemetry's specification for Prometheus compatibility, and hands the series over by remote write.
A resource gives its series only `job` and `instance`; its other attributes go to `target_info`.
"""

import json
import re
import struct
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from processes import fetch

Json = dict[str, Any]
Labels = dict[str, str]

UNITS = {"s": "seconds", "By": "bytes", "J": "joules", "W": "watts"}
WRITE_HEADERS = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def zigzag(number: int) -> int:
    return number << 1 ^ number >> 63


def field(tag: int, value: float | bytes) -> bytes:
    """One field of a protobuf message: a varint for an `int`, and a double for a `float`."""
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    if isinstance(value, float):
        return varint(tag << 3 | 1) + struct.pack("<d", value)
    return varint(tag << 3 | 2) + varint(len(value)) + value


def snappy(data: bytes) -> bytes:
    """A block of one literal, which is to say uncompressed."""
    return varint(len(data)) + bytes([63 << 2]) + struct.pack("<I", len(data) - 1) + data


def time_series(name: str, labels: Labels, content: bytes) -> bytes:
    pairs = sorted((labels | {"__name__": name}).items())
    encoded = b"".join(field(1, field(1, key.encode()) + field(2, value.encode())) for key, value in pairs)
    return field(1, encoded + content)


def milliseconds(point: Json) -> int:
    return int(point["timeUnixNano"]) // 1_000_000


def sample(value: float | str, point: Json) -> bytes:
    return field(2, field(1, float(value)) + field(2, milliseconds(point)))


def native_histogram(point: Json) -> bytes:
    positive = point.get("positive") or {}
    counts = [int(count) for count in positive.get("bucketCounts", [])]
    message = field(1, int(point.get("count", 0))) + field(3, float(point.get("sum", 0)))
    message += field(4, zigzag(point.get("scale", 0))) + field(5, 1e-128) + field(6, int(point.get("zeroCount", 0)))
    if counts:
        # OTLP numbers a bucket by its lower bound, and Prometheus by its upper one.
        message += field(11, field(1, zigzag(positive.get("offset", 0) + 1)) + field(2, len(counts)))
        message += field(12, b"".join(varint(zigzag(count - last)) for last, count in zip([0, *counts], counts)))
    return field(4, message + field(15, milliseconds(point)))


def labels_of(owner: Json) -> Labels:
    pairs = owner.get("attributes", [])
    return {re.sub(r"\W", "_", pair["key"]): str(*pair["value"].values()) for pair in pairs}


def name_of(metric: Json) -> str:
    name: str = metric["name"].replace(".", "_")
    unit = "ratio" if metric.get("unit") == "1" and "gauge" in metric else UNITS.get(metric.get("unit", ""))
    if unit and unit not in name.split("_"):
        name += f"_{unit}"
    return f"{name}_total" if metric.get("sum", {}).get("isMonotonic") else name


def points_of(metric: Json) -> list[Json]:
    kind = next(kind for kind in ("gauge", "sum", "histogram", "exponentialHistogram") if kind in metric)
    return list(metric[kind]["dataPoints"])


def translate(metric: Json, identity: Labels) -> Iterator[bytes]:
    name = name_of(metric)
    for point in points_of(metric):
        labels = labels_of(point) | identity
        if "exponentialHistogram" in metric:
            yield time_series(name, labels, native_histogram(point))
        elif "histogram" in metric:
            bounds = [*map(str, point.get("explicitBounds", [])), "+Inf"]
            for bound, count in zip(bounds, accumulate(map(int, point["bucketCounts"]))):
                yield time_series(f"{name}_bucket", labels | {"le": bound}, sample(count, point))
            yield time_series(f"{name}_sum", labels, sample(point.get("sum", 0), point))
            yield time_series(f"{name}_count", labels, sample(point.get("count", 0), point))
        else:
            yield time_series(name, labels, sample(point["asInt" if "asInt" in point else "asDouble"], point))


def forward(body: bytes, prometheus: str, wanted: set[str]) -> str:
    """Writes the `wanted` metrics of a request in OTLP/JSON, and returns the answer."""
    series: list[bytes] = []
    for resource in json.loads(body)["resourceMetrics"]:
        info = labels_of(resource["resource"])
        job = "/".join(info.pop(key) for key in ("service_namespace", "service_name") if key in info)
        identity = {"job": job, "instance": info.pop("service_instance_id")}
        metrics = [metric for scope in resource["scopeMetrics"] for metric in scope["metrics"]]
        for metric in metrics:
            if metric["name"] in wanted:
                series.extend(translate(metric, identity))
        series.append(time_series("target_info", info | identity, sample(1, points_of(metrics[0])[0])))
    fetch(f"http://{prometheus}/api/v1/write", snappy(b"".join(series)), WRITE_HEADERS)
    return "{}"
