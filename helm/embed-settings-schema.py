#!/usr/bin/env python3
"""Copies config/infertap.schema.json into the chart's values.schema.json, which cannot refer to another file.

With --check, changes nothing and exits 1 if the copy is out of date.
"""

import json
import sys
from pathlib import Path


def main() -> None:
    root = Path(__file__).resolve().parent.parent
    path = root / "helm/infertap/values.schema.json"
    values = json.loads(path.read_text())
    settings = json.loads((root / "config/infertap.schema.json").read_text())
    del settings["$schema"]
    if values["properties"]["settings"] == settings:
        return
    if "--check" in sys.argv:
        sys.exit("values.schema.json holds an old settings schema; run helm/embed-settings-schema.py")
    values["properties"]["settings"] = settings
    path.write_text(json.dumps(values, indent=2) + "\n")


if __name__ == "__main__":
    main()
