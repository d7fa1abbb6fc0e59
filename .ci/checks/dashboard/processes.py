"""Programs and HTTP servers that live as long as the check. All are on loopback."""

import socket
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> str:
    with DIRECT.open(urllib.request.Request(url, body, headers or {}), timeout=30) as response:
        return str(response.read().decode())


def wait_until_served(url: str) -> None:
    deadline = time.monotonic() + 60
    while True:
        try:
            fetch(url)
            return
        except OSError as error:
            if time.monotonic() > deadline:
                raise SystemExit(f"FAILED: {url} does not answer: {error}") from error
            time.sleep(0.2)


class Processes(ExitStack):
    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self.scratch = scratch

    def address(self) -> str:
        """A free port. It stays bound, so that only a listener that sets SO_REUSEADDR, as ours all do, can take it."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{holder.getsockname()[1]}"

    def file(self, name: str, text: str) -> str:
        (self.scratch / name).write_text(text)
        return str(self.scratch / name)

    def start(self, name: str, *command: str) -> subprocess.Popen[bytes]:
        with (self.scratch / f"{name}.log").open("w") as log:
            process = self.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.callback(process.kill)
        return process

    def serve(self, answer: Callable[[bytes], str], content_type: str) -> str:
        """Answers every request with `answer` of its body, or with 503 if that cannot reach a server of its own."""

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                try:
                    status, text = 200, answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
                except OSError as error:
                    status, text = 503, str(error)
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(text.encode())))
                # A sidecar may be stopped in the middle of a request.
                with suppress(ConnectionError):
                    self.end_headers()
                    self.wfile.write(text.encode())

            do_POST = do_GET

            def log_message(self, format: str, *args: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"127.0.0.1:{server.server_port}"
