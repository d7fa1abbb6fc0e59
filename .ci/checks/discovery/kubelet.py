"""Stands in for a kubelet: makes pods on an API server, gives each a loopback address, and serves its page.

Usage: kubelet.py SERVER CA_FILE TOKEN NAMESPACE PODS_FILE

PODS_FILE is a JSON list of {name, labels, port}. A pod with no port has no page. Every page shows 7 tokens and no
start time. It prints "running" once every pod does, and serves until it is stopped.
"""

import asyncio
import contextlib
import http.client
import ipaddress
import json
import os
import resource
import ssl
import sys
from typing import Any

PAGE = b'vllm:generation_tokens_total{model_name="m"} 7\nvllm:num_requests_running{model_name="m"} 0\n'
# Addresses of this process's own, so that the operators' fixed ports are free there.
FIRST_ADDRESS = ipaddress.IPv4Address("127.1.0.1") + os.getpid() % 4000 * 4096


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError), contextlib.closing(writer):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(PAGE), PAGE))


def make(pods: list[tuple[str, Any]], server: str, ca_file: str, token: str, namespace: str) -> None:
    api = http.client.HTTPSConnection(server.removeprefix("https://"), context=ssl.create_default_context(cafile=ca_file))

    def call(method: str, path: str, media_type: str, body: object) -> None:
        headers = {"authorization": f"Bearer {token}", "content-type": f"application/{media_type}"}
        api.request(method, f"/api/v1/namespaces/{namespace}/pods{path}", json.dumps(body).encode(), headers)
        answer = api.getresponse()
        text = answer.read().decode()
        if answer.status >= 300:
            raise RuntimeError(text)

    for address, pod in pods:
        metadata = {"name": pod["name"], "labels": pod["labels"]}
        call("POST", "", "json", {"metadata": metadata, "spec": {"containers": [{"name": "main", "image": "none"}]}})
        call("PATCH", f"/{pod['name']}/status", "merge-patch+json", {"status": {"phase": "Running", "podIP": address}})


async def main(server: str, ca_file: str, token: str, namespace: str, listed: list[Any]) -> None:
    pods = [(str(FIRST_ADDRESS + index), pod) for index, pod in enumerate(listed)]
    for address, pod in pods:
        if "port" in pod:
            await asyncio.start_server(serve, address, pod["port"])
    await asyncio.to_thread(make, pods, server, ca_file, token, namespace)
    print("running", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    server, ca_file, token, namespace, pods_file = sys.argv[1:]
    with open(pods_file) as file:
        asyncio.run(main(server, ca_file, token, namespace, json.load(file)))
