"""Converts other people's pages and whole recordings.

Usage: convert_shared.py INFERTAP FOLDER pages|conformance|recordings
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from decode import Backend, expect, from_json

# The servers' own totals, by their own names.
FAMILIES = {
    "input": "vllm:prompt_tokens_total|jetstream_request_input_length_sum",
    "output": "vllm:generation_tokens_total|jetstream_request_output_length_sum",
    "requests": "vllm:request_success_total|nv_inference_request_success|jetstream_request_success_count_total",
}


def convert(path: Path, *flags: str, may_refuse: bool = False) -> Backend:
    print(path, *flags, flush=True)
    done = subprocess.run([sys.argv[1], "convert", path, *flags], capture_output=True, timeout=120, check=False)
    if may_refuse and done.returncode == 1 and done.stderr and not done.stdout:
        return Backend([])
    expect(f"exit status ({done.stderr.decode()})", done.returncode, 0)
    return Backend([from_json("metrics", done.stdout)])


def own_totals(recording: Path) -> dict[str, float]:
    """A recording starts before any traffic and has no restart, so its last page holds them."""
    last = json.loads((recording / "index.jsonl").read_text().splitlines()[-1])["file"]
    page = (recording / "scrapes" / Path(last).name).read_text()
    found = {key: re.findall(rf"(?m)^(?:{names})\{{.*\}} (\S+)$", page) for key, names in FAMILIES.items()}
    return {key: sum(map(float, values)) for key, values in found.items() if values}


def find(*patterns: str) -> list[Path]:
    paths = [sorted(Path(sys.argv[2]).glob(pattern)) for pattern in patterns]
    expect(f"files match each of {patterns}", all(paths), True)
    return [path for group in paths for path in group]


def pages() -> None:
    for page in find("public-files/*.prom", "snapshots/*.prom"):
        convert(page)


def conformance() -> None:
    """Many of these are invalid or have no samples, and a refusal with its cause is a right answer."""
    for page in find("public-files/openmetrics/*/metrics"):
        convert(page, may_refuse=True)


def recordings() -> None:
    for recording in (index.parent for index in find("recordings/*/index.jsonl")):
        spans = ["--spans"] if (recording / "traces").is_dir() else []
        for flags in ([], ["--histograms", "exponential", *spans]):
            expect("totals", convert(recording, *flags).totals(), own_totals(recording))


if __name__ == "__main__":
    {"pages": pages, "conformance": conformance, "recordings": recordings}[sys.argv[3]]()
