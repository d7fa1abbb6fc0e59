"""A backend that adds up OTLP per server, beside what each mock server says that it counted.

Usage: sink.py ADDRESS    Prints its URL, with a free port.

POST /v1/metrics  OTLP, as http/protobuf; cumulative or delta
POST /truth       From mock_server.py
GET /totals       {SERVER: {"counted": TOTALS, "delivered": TOTALS, "resource": {ATTRIBUTE: VALUE}}}

TOTALS has requests, input and output. SERVER is k8s.pod.name, or else service.instance.id.
"""

import gzip
import json
import sys
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1.metrics_pb2 import (
    AGGREGATION_TEMPORALITY_DELTA,
    DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK,
)

FIELDS = ("requests", "input", "output")

lock = threading.Lock()
resources: dict[str, dict[str, str]] = defaultdict(dict)
# By server and field: the time and value of each part of the total. A part is one delta, or one cumulative stream.
delivered: dict[tuple[str, str], dict[object, tuple[int, float]]] = defaultdict(dict)
# By server: the latest totals of each of its processes.
counted: dict[str, dict[float, dict[str, int]]] = defaultdict(dict)


def strings(attributes: Any) -> dict[str, str]:
    return {pair.key: pair.value.string_value for pair in attributes}


def take_metrics(body: bytes) -> None:
    for batch in ExportMetricsServiceRequest.FromString(body).resource_metrics:
        resource = strings(batch.resource.attributes)
        for metric in (metric for scope in batch.scope_metrics for metric in scope.metrics):
            if metric.name in ("inference.tokens", "inference.requests.finished"):
                take_sum(resource, metric.sum)


def take_sum(resource: dict[str, str], data: Any) -> None:
    server = resource.get("k8s.pod.name") or resource["service.instance.id"]
    resources[server] = resource
    for point in data.data_points:
        if point.flags & DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK:
            continue
        attributes = strings(point.attributes)
        end = point.time_unix_nano if data.aggregation_temporality == AGGREGATION_TEMPORALITY_DELTA else None
        part = (frozenset({**resource, **attributes}.items()), point.start_time_unix_nano, end)
        parts = delivered[server, attributes.get("gen_ai.token.type", "requests")]
        parts[part] = max(parts.get(part, (0, 0)), (point.time_unix_nano, getattr(point, point.WhichOneof("value"))))


def take_truth(body: bytes) -> None:
    truth = json.loads(body)
    counted[truth["server"]][truth["started"]] = truth


def totals(server: str) -> dict[str, Any]:
    return {
        "counted": {field: sum(process[field] for process in counted[server].values()) for field in FIELDS},
        "delivered": {field: sum(value for _, value in delivered[server, field].values()) for field in FIELDS},
        "resource": resources[server],
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        take = {"/v1/metrics": take_metrics, "/truth": take_truth}.get(self.path)
        if not take:
            return self.send_error(404)
        with lock:
            take(gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body)
        self.answer("application/x-protobuf", b"")

    def do_GET(self) -> None:
        with lock:
            body = json.dumps({server: totals(server) for server in sorted({*counted, *resources})})
        self.answer("application/json", body.encode())

    def answer(self, content_type: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    http = Server((sys.argv[1], 0), Handler)
    print(f"http://{sys.argv[1]}:{http.server_port}", flush=True)
    http.serve_forever()
