"""Plays a vLLM whose requests are known, with the libraries that vLLM uses for its page and its spans.

Usage: known_server.py PAGE_PORT SPANS_ADDRESS ADMIN_ADDRESS SENT_SPANS_FILE
"""

import random
import sys
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import grpc
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from prometheus_client import Counter, Gauge, Histogram, start_http_server

BOUNDS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20]


@dataclass
class Request:
    input: int
    output: int
    ttft: float
    tpot: float

    @property
    def duration(self) -> float:
        return self.ttft + self.tpot * (self.output - 1)


# vLLM counts a TTFT at the first token, and this server at the last. A span claims no count that is over 2 s late,
# so the answers are short.
draw = random.Random(1)
REQUESTS = [
    Request(draw.randint(5, 900), draw.randint(2, 20), draw.lognormvariate(-2, 0.7), draw.lognormvariate(-3.5, 0.3))
    for _ in range(200)
]


class Server:
    def __init__(self) -> None:
        labels = {"engine": "0", "model_name": "known"}
        Gauge("vllm:num_requests_running", "-", labels).labels(**labels)
        self.counters = {
            field: Counter(f"vllm:{name}", "-", labels).labels(**labels)
            for field, name in [("input", "prompt_tokens"), ("output", "generation_tokens")]
        }
        self.histograms = {
            field: Histogram(f"vllm:{name}_seconds", "-", labels, buckets=BOUNDS).labels(**labels)
            for field, name in [
                ("ttft", "time_to_first_token"),
                ("tpot", "request_time_per_output_token"),
                ("duration", "e2e_request_latency"),
            ]
        }
        labels["finished_reason"] = "stop"
        self.finished = Counter("vllm:request_success", "-", labels).labels(**labels)
        self.tracer = TracerProvider().get_tracer("known_server")

    def finish(self, request: Request) -> ReadableSpan:
        self.finished.inc()
        for field, counter in self.counters.items():
            counter.inc(getattr(request, field))
        for field, histogram in self.histograms.items():
            histogram.observe(getattr(request, field))
        attributes = {
            "gen_ai.usage.prompt_tokens": request.input,
            "gen_ai.usage.completion_tokens": request.output,
            "gen_ai.latency.time_to_first_token": request.ttft,
            "gen_ai.latency.time_in_model_decode": request.duration - request.ttft,
            "gen_ai.latency.e2e": request.duration,
        }
        began = time.time_ns() - int(request.duration * 1e9)
        span = self.tracer.start_span("llm_request", start_time=began, attributes=attributes)
        span.add_event("of no use to infertap", {"text": "naïve", "list": [1, 2]})
        span.end()
        return span


def main(page_port: str, spans: str, admin: str, sent_spans_file: str) -> None:
    def flush() -> None:
        urllib.request.urlopen(f"http://{admin}/flush", data=b"", timeout=60).close()

    server, sent = Server(), b""
    start_http_server(int(page_port), addr="127.0.0.1")
    flush()
    exporters = [
        GrpcExporter(f"http://{spans}"),
        GrpcExporter(f"http://{spans}", compression=grpc.Compression.Gzip),
        HttpExporter(f"http://{spans}/v1/traces"),
        HttpExporter(f"http://{spans}/v1/traces", compression=Compression.Gzip),
    ]
    for index, exporter in enumerate(exporters):
        batch = [server.finish(request) for request in REQUESTS[index :: len(exporters)]]
        if exporter.export(batch) != SpanExportResult.SUCCESS:
            raise SystemExit(f"span exporter {index} failed")
        # Messages that are joined parse as one, with their lists joined.
        sent += encode_spans(batch).SerializeToString()
        flush()
    Path(sent_spans_file).write_bytes(sent)


if __name__ == "__main__":
    main(*sys.argv[1:])
