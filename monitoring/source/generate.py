#!/usr/bin/env python3
"""Writes the dashboards and the alert rules in monitoring/."""

import argparse
import json
import re
import sys
from pathlib import Path

import metrics
from alerts import rules
from dashboard import dashboard
from promql import Layout

MONITORING = Path(__file__).resolve().parent.parent


def files() -> dict[Path, str]:
    texts = {}
    for layout in Layout:
        suffix = "" if layout is Layout.CLASSIC else f"-{layout.value}"
        model = json.dumps(dashboard(layout), indent=2, ensure_ascii=False)
        texts[MONITORING / f"dashboard{suffix}.json"] = f"{model}\n"
        texts[MONITORING / f"alerts{suffix}.yaml"] = rules(layout)
    return texts


def print_metrics() -> None:
    text = "".join(files().values())
    for metric in sorted(metrics.ALL, key=str):
        if re.search(rf"\b{metric}(_bucket|_sum|_count)?\b", text):
            print(metric.otel_name + ("\tsum and count only" if metric.mean_only else ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")
    instead.add_argument("--metrics", action="store_true", help="write nothing, and list the metrics that are read")
    arguments = parser.parse_args()
    if arguments.metrics:
        print_metrics()
        return
    for path, text in files().items():
        if not arguments.check:
            path.write_bytes(text.encode())
        elif not path.exists() or path.read_bytes() != text.encode():
            sys.exit(f"monitoring/{path.name} is out of date: run monitoring/source/generate.py")


if __name__ == "__main__":
    main()
