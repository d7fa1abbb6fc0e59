"""Plays a vLLM that streams answers, and stops as uvicorn does: SIGTERM closes the port, and running requests finish.

POST /v1/completions  {"max_tokens": N}: streams N tokens, one every 50 ms, then [DONE]
GET /metrics, /health

After each request it posts its totals to $TRUTH_URL/truth, under $SERVER_NAME or else the host's name, which is a pod's.
Unknown arguments are ignored, so it takes a real server's command line.
"""

import argparse
import http.client
import json
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

STARTED = time.time()
PROMPT_TOKENS, TOKEN_SECONDS = 17, 0.05
BOUNDS = [0.1, 0.5, 1, 2.5, 5, 10, 60, float("inf")]
LABELS = 'engine="0",model_name="mock"'

lock = threading.Lock()
counts = {"running": 0, "requests": 0, "input": 0, "output": 0}
latencies: dict[str, list[float]] = {"time_to_first_token": [], "e2e_request_latency": []}
reporting = threading.Lock()


def page() -> str:
    lines = ["# TYPE process_start_time_seconds gauge", f"process_start_time_seconds {STARTED}"]
    for name, value in [("running", counts["running"]), ("waiting", 0)]:
        lines += [f"# TYPE vllm:num_requests_{name} gauge", f"vllm:num_requests_{name}{{{LABELS}}} {value}"]
    for name, labels, field in [
        ("prompt_tokens", LABELS, "input"),
        ("generation_tokens", LABELS, "output"),
        ("request_success", LABELS + ',finished_reason="length"', "requests"),
    ]:
        lines += [f"# TYPE vllm:{name}_total counter", f"vllm:{name}_total{{{labels}}} {counts[field]}"]
        lines += [f"# TYPE vllm:{name}_created gauge", f"vllm:{name}_created{{{labels}}} {STARTED}"]
    for latency, values in latencies.items():
        name = f"vllm:{latency}_seconds"
        lines.append(f"# TYPE {name} histogram")
        for bound in BOUNDS:
            text = str(float(bound)).replace("inf", "+Inf")
            lines.append(f'{name}_bucket{{{LABELS},le="{text}"}} {sum(value <= bound for value in values)}')
        lines += [f"{name}_count{{{LABELS}}} {len(values)}", f"{name}_sum{{{LABELS}}} {sum(values)}"]
    return "\n".join(lines) + "\n"


def report_truth() -> None:
    # One report at a time, so that an older one never overtakes a newer.
    with reporting:
        with lock:
            body = json.dumps({"server": os.environ.get("SERVER_NAME", socket.gethostname()), "started": STARTED, **counts})
        print(body, flush=True)
        if url := os.environ.get("TRUTH_URL"):
            connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
            connection.request("POST", "/truth", body)
            connection.getresponse()


def generate(tokens: int, send: Callable[[bytes], object]) -> None:
    """As in vLLM, tokens count as they are made, and a request whose client left does not count as finished."""
    began, finished = time.monotonic(), False
    with lock:
        counts["running"] += 1
    try:
        for index in range(tokens):
            time.sleep(TOKEN_SECONDS)
            with lock:
                counts["output"] += 1
                if index == 0:
                    counts["input"] += PROMPT_TOKENS
                    latencies["time_to_first_token"].append(time.monotonic() - began)
            send(b'data: {"choices": [{"text": "a"}]}\n\n')
        finished = True
    finally:
        with lock:
            counts["running"] -= 1
            if finished:
                counts["requests"] += 1
                latencies["e2e_request_latency"].append(time.monotonic() - began)
        report_truth()
    send(b"data: [DONE]\n\n")


class Handler(BaseHTTPRequestHandler):
    """HTTP/1.0, so no idle connection outlives the port."""

    def do_GET(self) -> None:
        if self.path not in ("/metrics", "/health"):
            return self.send_error(404)
        with lock:
            body = page().encode() if self.path == "/metrics" else b""
        self.send_response(200)
        self.send_header("content-type", "text/plain; version=0.0.4")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        tokens = json.loads(self.rfile.read(int(self.headers["content-length"])))["max_tokens"]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        generate(tokens, self.wfile.write)

    def log_request(self, *_: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    # Makes server_close wait for the running requests, after it has closed the port.
    daemon_threads = False


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--batch", type=int, help="as a Job: run this many requests of 20 tokens, one by one, and exit")
    parser.add_argument("--then", help="a shell command to run after the batch, while the page is still served")
    arguments, _ = parser.parse_known_args()

    # Blocked before any thread starts, so that sigwait is the only taker.
    stop_signals = {signal.SIGTERM, signal.SIGINT}
    if not arguments.batch:
        signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
    server = Server(("0.0.0.0", arguments.port), Handler)
    threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
    if arguments.batch:
        for _index in range(arguments.batch):
            generate(20, len)
        if arguments.then and os.system(arguments.then):
            raise SystemExit("the command after the batch failed")
    else:
        signal.sigwait(stop_signals)
        print("SIGTERM: closing the port", flush=True)
    server.shutdown()
    server.server_close()


if __name__ == "__main__":
    main()
