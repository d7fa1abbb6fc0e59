"""Streams seeded completions at Poisson times, and prints a JSON line of what the client saw of each.

Usage: load.py URL REQUESTS REQUESTS_A_SECOND
"""

import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen


def complete(url: str, prompt: str, max_tokens: int) -> dict[str, float]:
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    body = json.dumps({"prompt": prompt, "max_tokens": max_tokens, **streaming}).encode()
    began, token_times = time.monotonic(), []
    with urlopen(Request(f"{url}/v1/completions", body, {"content-type": "application/json"}), timeout=600) as answer:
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
    with ThreadPoolExecutor(256) as pool:
        for index in range(int(sys.argv[2])):
            prompt = " ".join(f"w{draw.randrange(3, 1000)}" for _ in range(min(int(draw.lognormvariate(4, 0.8)), 700)))
            max_tokens = 1 if index % 20 == 0 else min(2 + int(draw.lognormvariate(2.8, 0.7)), 200)
            pending.append(pool.submit(complete, sys.argv[1], prompt, max_tokens))
            time.sleep(draw.expovariate(float(sys.argv[3])))
    for request in pending:
        print(json.dumps(request.result()))
