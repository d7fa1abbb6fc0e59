"""Streams seeded completions at Poisson times, and prints a JSON line of what the client saw of each.

Usage: load.py URL REQUESTS REQUESTS_A_SECOND [mixed]

With `mixed`, some requests are invalid, and the client hangs up on some.
"""

import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse
from itertools import islice
from urllib.error import HTTPError
from urllib.request import Request, urlopen

INVALID = [
    b'{"prompt": "w3", "model": "unknown"}',
    b'{"prompt": "w3", "temperature": -1}',
    json.dumps({"prompt": "w3 " * 2000}).encode(),
    b'{"prompt": ',
]


def post(url: str, body: bytes) -> HTTPResponse:
    return urlopen(Request(f"{url}/v1/completions", body, {"content-type": "application/json"}), timeout=600)


def send_invalid(url: str, body: bytes) -> dict[str, float]:
    try:
        post(url, body).close()
    except HTTPError as error:
        if 400 <= error.code < 500:
            return {"invalid": 1}
        raise
    raise SystemExit(f"the server accepted {body[:80]!r}")


def hang_up(url: str, prompt: str) -> dict[str, float]:
    """Leaves after three events of a long reply."""
    body = json.dumps({"prompt": prompt, "max_tokens": 300, "ignore_eos": True, "stream": True}).encode()
    with post(url, body) as answer:
        list(islice((line for line in answer if line.startswith(b"data: {")), 3))
    return {"aborted": 1}


def complete(url: str, prompt: str, max_tokens: int) -> dict[str, float]:
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    body = json.dumps({"prompt": prompt, "max_tokens": max_tokens, **streaming}).encode()
    began, token_times = time.monotonic(), []
    with post(url, body) as answer:
        for line in answer:
            if line.startswith(b"data: {"):
                event = json.loads(line.removeprefix(b"data: "))
                if event["choices"]:
                    token_times.append(time.monotonic() - began)
    usage = event["usage"]
    seen = {"input": usage["prompt_tokens"], "output": usage["completion_tokens"]}
    seen |= {"ttft": token_times[0], "duration": token_times[-1]}
    if seen["output"] > 1:
        seen["tpot"] = (seen["duration"] - seen["ttft"]) / (seen["output"] - 1)
    return seen


if __name__ == "__main__":
    draw, pending = random.Random(1), []
    is_mixed = sys.argv[4:] == ["mixed"]
    with ThreadPoolExecutor(256) as pool:
        for index in range(int(sys.argv[2])):
            prompt = " ".join(f"w{draw.randrange(3, 1000)}" for _ in range(min(int(draw.lognormvariate(4, 0.8)), 700)))
            max_tokens = 1 if index % 20 == 0 else min(2 + int(draw.lognormvariate(2.8, 0.7)), 200)
            if is_mixed and index % 7 == 3:
                pending.append(pool.submit(send_invalid, sys.argv[1], INVALID[index % len(INVALID)]))
            elif is_mixed and index % 9 == 4:
                pending.append(pool.submit(hang_up, sys.argv[1], prompt))
            else:
                pending.append(pool.submit(complete, sys.argv[1], prompt, max_tokens))
            time.sleep(draw.expovariate(float(sys.argv[3])))
    for request in pending:
        print(json.dumps(request.result()))
