"""Recorded servers, replayed a few pages at a time."""

import re
from functools import partial
from pathlib import Path

from processes import Processes

STEPS = 4
RECORDINGS = {
    "vllm": "vllm-0.35.0",
    "old vllm": "vllm-0.10.2",
    "two engines": "vllm-0.35.0",
    "triton": "triton-2.51.0",
    "jetstream": "jetstream-acd4f5a-overloaded",
    "sglang": "sglang-1.0.1",
    "dynamo": "dynamo-1.6.1-frontend",
}
VLLMS = ["vllm", "old vllm", "two engines"]


def pages_of(recording: str) -> list[str]:
    """The first, the last, and some between. With its start time, a series would pass for older than the sidecar."""
    files = sorted(Path(f"tests/fixtures/recordings/{recording}/scrapes").iterdir())
    pages = [files[step * (len(files) - 1) // (STEPS - 1)].read_text() for step in range(STEPS)]
    return [re.sub(r"(?m)^(# TYPE )?[\w:]+_created\b.*\n", "", page) for page in pages]


def with_second_engine(page: str, its_page: str) -> str:
    return page + "".join(re.findall(r'(?m)^vllm:.*engine="0".*\n', its_page)).replace('engine="0"', 'engine="1"')


class Servers:
    def __init__(self, processes: Processes) -> None:
        self.step = 0
        self.pages = {name: pages_of(recording) for name, recording in RECORDINGS.items()}
        # The second engine lags a step behind, so that the two differ.
        own = self.pages["two engines"]
        self.pages["two engines"] = list(map(with_second_engine, own, [own[0], *own]))
        self.addresses = {name: processes.serve(partial(self.page, name), "text/plain") for name in self.pages}
        self.last_pages = "".join(pages[-1] for pages in self.pages.values())
        self.gauges = set(re.findall(r"(?m)^# TYPE (\S+) (?:gauge|summary)$", self.last_pages))

    def page(self, name: str, _body: bytes) -> str:
        return self.pages[name][self.step]
