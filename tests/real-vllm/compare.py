"""Sets what arrived over OTLP beside what the client saw. Exits 1 unless every total and count is equal.

Usage: compare.py RECEIVER_FILE CLIENT_FILE SENDER...
"""

import json
import statistics
import sys
from pathlib import Path

from decode import LATENCIES, Backend, arrivals, expect, number, true_percentile


def timed_by_server(file: str) -> list[dict[str, float]]:
    """The spans' latencies, which leave out the client's own delays."""
    requests = []
    for resource in (resource for _, request in arrivals(file, "traces") for resource in request.resource_spans):
        for span in (span for scope in resource.scope_spans for span in scope.spans if span.name == "llm_request"):
            values = {pair.key: pair.value.double_value or pair.value.int_value for pair in span.attributes}
            request = {"ttft": values["gen_ai.latency.time_to_first_token"], "duration": values["gen_ai.latency.e2e"]}
            if gaps := values["gen_ai.usage.completion_tokens"] - 1:
                request["tpot"] = values["gen_ai.latency.time_in_model_decode"] / gaps
            requests.append(request)
    return requests


def column(requests: list[dict[str, float]], field: str) -> list[float]:
    return [request[field] for request in requests if field in request]


def print_percentiles(backend: Backend, truths: dict[str, list[dict[str, float]]]) -> None:
    errors: dict[str, list[float]] = {source: [] for source in truths}
    for field, name in LATENCIES.items():
        for percent in (50, 90, 99):
            found = backend.percentile(name, percent)
            line = f"  {field:8} p{percent} {found:8.4f} s"
            for source, requests in truths.items():
                truth = true_percentile(column(requests, field), percent)
                errors[source].append(abs(found / truth - 1))
                line += f"   {source} {truth:8.4f} s ({found / truth - 1:+6.1%})"
            print(line)
    for source, values in errors.items():
        print(f"  mean error against the {source}: {statistics.mean(values):.2%}")


def main(file: str, client_file: str, *senders: str) -> None:
    client = [json.loads(line) for line in Path(client_file).read_text().splitlines()]
    totals = {"input": sum(column(client, "input")), "output": sum(column(client, "output")), "requests": len(client)}
    for sender in senders:
        backend = Backend(request for headers, request in arrivals(file, "metrics") if headers["x-sender"] == sender)
        print(f"{sender}: arrived {backend.totals()}, counted {totals}")
        expect("totals", backend.totals(), totals)
        # An offline job's caller sees no times.
        if column(client, "ttft"):
            for field, name in LATENCIES.items():
                expect(name, sum(point.count for point in backend.points(name)), len(column(client, field)))
            print_percentiles(backend, {"client": client, "spans": timed_by_server(file)})
        for point in backend.points("infertap.latency.exact_ratio"):
            print(f"  placed exactly: {number(point):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
