"""An OTLP backend that shares no code with infertap. It appends each request to a file, which `decode.arrivals` reads.

Usage: receiver.py FILE HTTP_PORT GRPC_PORT [GRPC_PORT_THAT_REFUSES_GZIP]
"""

import base64
import gzip
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from decode import REQUESTS, from_json

SERVICES = {"metrics": "metrics.v1.MetricsService", "traces": "trace.v1.TraceService"}
writing = threading.Lock()


def keep(signal: str, headers: dict[str, str], body: bytes) -> None:
    REQUESTS[signal].FromString(body)
    line = json.dumps({"signal": signal, "headers": headers, "body": base64.b64encode(body).decode()})
    with writing, open(sys.argv[1], "a") as file:
        print(line, file=file)


def export(signal: str, body: bytes, context: grpc.ServicerContext) -> bytes:
    keep(signal, {**dict(context.invocation_metadata()), "content-type": "application/grpc"}, body)
    return b""


def serve_grpc(port: str, options: list[tuple[str, int]]) -> grpc.Server:
    server = grpc.server(ThreadPoolExecutor(4), options=options)
    for signal, service in SERVICES.items():
        methods = {"Export": grpc.unary_unary_rpc_method_handler(partial(export, signal))}
        handler = grpc.method_handlers_generic_handler(f"opentelemetry.proto.collector.{service}", methods)
        server.add_generic_rpc_handlers([handler])
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    return server


class Http(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        signal = self.path.removeprefix("/v1/")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body, answer = self.rfile.read(int(headers["content-length"])), b""
        if headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        if headers["content-type"] == "application/json":
            body, answer = from_json(signal, body).SerializeToString(), b"{}"
        keep(signal, headers, body)
        self.send_response(200)
        self.send_header("content-type", headers["content-type"])
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


if __name__ == "__main__":
    only_identity = [("grpc.compression_enabled_algorithms_bitset", 1)]
    servers = [serve_grpc(sys.argv[3], []), *(serve_grpc(port, only_identity) for port in sys.argv[4:])]
    http = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Http)
    print("listening", flush=True)
    http.serve_forever()
