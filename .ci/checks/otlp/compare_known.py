"""Compares what receiver.py kept with what known_server.py did.

Usage: compare_known.py FILE metrics PROTOCOL TEMPORALITY LAYOUT
       compare_known.py FILE traces SENT_SPANS_FILE
"""

import math
import sys
from pathlib import Path

import decode
from decode import LATENCIES, Backend, arrivals, expect, true_percentile
from known_server import REQUESTS

CONTENT_TYPES = {"grpc": "application/grpc", "http/json": "application/json", "http/protobuf": "application/x-protobuf"}


def metrics(file: str, protocol: str, temporality: str, layout: str) -> None:
    sender = f"{protocol} {temporality} {layout}"
    arrived = [(headers, request) for headers, request in arrivals(file, "metrics") if headers["x-sender"] == sender]
    expect("content types", {headers["content-type"] for headers, _ in arrived}, {CONTENT_TYPES[protocol]})
    if protocol != "grpc":
        expect("encodings", {headers.get("content-encoding") for headers, _ in arrived}, {"gzip"})

    backend = Backend(request for _, request in arrived)
    tokens = {kind: sum(getattr(request, kind) for request in REQUESTS) for kind in ("input", "output")}
    expect("totals", backend.totals(), {**tokens, "requests": len(REQUESTS)})
    kind = "exponential_histogram" if layout == "exponential" else "histogram"
    for field, name in LATENCIES.items():
        values, points = [getattr(request, field) for request in REQUESTS], backend.points(name)
        expect(f"the kind of {name}", backend.kinds[name], (kind, getattr(decode, temporality.upper())))
        expect(f"the count of {name}", sum(point.count for point in points), len(values))
        expect(f"the sum of {name} is right", math.isclose(sum(point.sum for point in points), sum(values)), True)
        every_point = [point for key, stream in backend.streams.items() if key[0] == name for point in stream]
        expect(f"trace ids of {name}", {len(it.trace_id) for point in every_point for it in point.exemplars}, {16})
        for percent in (50, 90, 99):
            # Every request has a span, so the true value's bucket is the one that holds its rank.
            truth, found = true_percentile(values, percent), backend.percentile(name, percent)
            bounds = [(low, high) for point in points for low, high, _ in decode.buckets(point) if low < truth <= high]
            expect(f"p{percent} of {name}, {found}, is near {truth}", any(a <= found <= b for a, b in bounds), True)


def traces(file: str, sent_spans_file: str) -> None:
    sent = decode.REQUESTS["traces"].FromString(Path(sent_spans_file).read_bytes()).resource_spans
    forwarded = [resource for _, request in arrivals(file, "traces") for resource in request.resource_spans]
    expect("spans", sum(len(scope.spans) for resource in forwarded for scope in resource.scope_spans), len(REQUESTS))
    expect("forwarded equals sent", forwarded == list(sent), True)


if __name__ == "__main__":
    (metrics if sys.argv[2] == "metrics" else traces)(sys.argv[1], *sys.argv[3:])
