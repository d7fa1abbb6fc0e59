"""Exits 1 unless the handled and failed requests that arrived over OTLP are those that the client counted.

Usage: compare_errors.py RECEIVER_FILE SENDER CLIENT_FILE...
"""

import json
import sys
from pathlib import Path

from decode import Backend, arrivals, expect, number


def main(file: str, sender: str, *client_files: str) -> None:
    client = [json.loads(line) for name in client_files for line in Path(name).read_text().splitlines()]
    backend = Backend(request for headers, request in arrivals(file, "metrics") if headers["x-sender"] == sender)
    counted = {"handled": len(client)}
    arrived = {"handled": sum(map(number, backend.points("inference.requests.handled")))}
    for kind in ("invalid", "rejected", "server", "aborted"):
        counted[kind] = sum(kind in request for request in client)
        if points := backend.points("inference.requests.failed", {"error.type": kind}):
            arrived[kind] = sum(map(number, points))
    print(f"{sender}: arrived {arrived}, counted {counted}")
    expect("outcomes", arrived, counted)


if __name__ == "__main__":
    main(*sys.argv[1:])
