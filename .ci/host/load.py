"""Keeps requests in flight at mock_server.py, each on a new connection, until SIGTERM or --requests.

It then lets them finish, and prints {"answered": N, "refused": N, "broken": N, "output": TOKENS}. A refused request got
no answer at all; a broken one was cut short.
"""

import argparse
import http.client
import itertools
import json
import signal
import threading
import time

parser = argparse.ArgumentParser()
parser.add_argument("url", help="http://HOST:PORT")
parser.add_argument("--clients", type=int, default=4)
parser.add_argument("--tokens", type=int, default=40, help="of the first client's answers; each next one takes 3 more")
parser.add_argument("--requests", type=int, help="in all")
arguments = parser.parse_args()

stopping = threading.Event()
numbers = itertools.count()
outcomes: list[tuple[str, int]] = []


def ask(tokens: int) -> tuple[str, int]:
    connection = http.client.HTTPConnection(arguments.url.removeprefix("http://"), timeout=60)
    outcome, received = "refused", 0
    try:
        connection.request("POST", "/v1/completions", json.dumps({"max_tokens": tokens}))
        response = connection.getresponse()
        outcome = "broken"
        for line in response:
            received += line.startswith(b"data: {")
            if line.startswith(b"data: [DONE]"):
                outcome = "answered"
    except (OSError, http.client.HTTPException) as error:
        print(f"{time.strftime('%T')} {outcome}: {error}", flush=True)
        time.sleep(0.2)
    connection.close()
    return outcome, received


def client(tokens: int) -> None:
    while not stopping.is_set() and (arguments.requests is None or next(numbers) < arguments.requests):
        outcomes.append(ask(tokens))


signal.signal(signal.SIGTERM, lambda *_: stopping.set())
clients = [threading.Thread(target=client, args=[arguments.tokens + 3 * index]) for index in range(arguments.clients)]
for thread in clients:
    thread.start()
for thread in clients:
    thread.join()
summary = {kind: sum(outcome == kind for outcome, _ in outcomes) for kind in ("answered", "refused", "broken")}
print(json.dumps({**summary, "output": sum(tokens for _, tokens in outcomes)}))
