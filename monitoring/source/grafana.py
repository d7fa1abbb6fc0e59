"""Grafana's JSON model of a dashboard, at schema version 39."""

from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24
# Each query's least step. Grafana makes `$__rate_interval` at least four times that, so a window holds enough
# exports whatever the data source's scrape interval says.
EXPORT_INTERVAL = "export_interval"
HEIGHTS = {"stat": 4, "timeseries": 8, "heatmap": 8, "table": 9}


@dataclass(frozen=True)
class Column:
    title: str
    unit: str
    query: str


def panel(kind: str, title: str, about: str, targets: list[Json], defaults: Json, options: Json) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": DATASOURCE,
        "targets": [
            {"refId": letter, "interval": f"${EXPORT_INTERVAL}", **target}
            for letter, target in zip(ascii_uppercase, targets)
        ],
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": options,
    }


def stat(title: str, about: str, unit: str, query: str, red_from: float | None = None) -> Json:
    steps: list[Json] = [{"color": "text", "value": None}]
    if red_from is not None:
        steps.append({"color": "red", "value": red_from})
    defaults = {"unit": unit, "color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": steps}}
    options = {"reduceOptions": {"calcs": ["last"]}, "graphMode": "none", "textMode": "value"}
    # A range query would go on showing the last value of a series that has ended.
    target = {"expr": query, "legendFormat": title, "instant": True, "range": False}
    return panel("stat", title, about, [target], defaults, options)


def graph(title: str, about: str, unit: str, queries: dict[str, str]) -> Json:
    """`queries` are keyed by their legends."""
    targets = [{"expr": query, "legendFormat": legend} for legend, query in queries.items()]
    options = {
        "tooltip": {"mode": "multi", "sort": "desc"},
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
    }
    return panel("timeseries", title, about, targets, {"unit": unit, "min": 0}, options)


def heatmap(title: str, about: str, query: str) -> Json:
    options = {
        "calculate": False,
        "cellGap": 1,
        "filterValues": {"le": 1e-9},
        "rowsFrame": {"layout": "le"},
        "color": {"mode": "scheme", "scheme": "Spectral", "steps": 64},
        "yAxis": {"unit": "s"},
    }
    target = {"expr": query, "legendFormat": "{{le}}", "format": "heatmap"}
    return panel("heatmap", title, about, [target], {}, options) | {"maxDataPoints": 120}


def table(title: str, about: str, labels: dict[str, str], rows: str, columns: list[Column]) -> Json:
    """Shows the `labels` of the query `rows` under their headings, then `columns`, sorted by the first of those."""
    queries = [(next(iter(labels.values())), rows), *((column.title, column.query) for column in columns)]
    targets = [
        {"expr": query, "legendFormat": legend, "format": "table", "instant": True, "range": False}
        for legend, query in queries
    ]
    options = {"showHeader": True, "sortBy": [{"displayName": columns[0].title, "desc": True}]}
    result = panel("table", title, about, targets, {}, options)
    headings = labels | {f"Value #{letter}": column.title for letter, column in zip(ascii_uppercase[1:], columns)}
    order = {field: index for index, field in enumerate(headings)}
    result["transformations"] = [
        {"id": "merge", "options": {}},
        {"id": "filterFieldsByName", "options": {"include": {"names": list(headings)}}},
        {"id": "organize", "options": {"excludeByName": {}, "indexByName": order, "renameByName": headings}},
    ]
    result["fieldConfig"]["overrides"] = [
        {"matcher": {"id": "byName", "options": column.title}, "properties": [{"id": "unit", "value": column.unit}]}
        for column in columns
    ]
    return result


def query_variable(name: str, label: str, query: str) -> Json:
    return {
        "name": name,
        "label": label,
        "type": "query",
        "datasource": DATASOURCE,
        "query": query,
        "refresh": 2,
        "sort": 1,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


def text_variable(name: str, label: str, default: str) -> Json:
    current = {"text": default, "value": default}
    return {"name": name, "label": label, "type": "textbox", "query": default, "current": current}


def interval_variable(choices: list[str], default: str) -> Json:
    options = [{"text": choice, "value": choice, "selected": choice == default} for choice in choices]
    return {
        "name": EXPORT_INTERVAL,
        "label": "Export interval",
        "type": "custom",
        "query": ",".join(choices),
        "options": options,
        "current": {"text": default, "value": default},
    }


def lay_out(lines: list[str | list[Json]]) -> list[Json]:
    """Each line is a row's heading, or panels that share the width."""
    panels: list[Json] = []
    top = 0
    for line in lines:
        if isinstance(line, str):
            line = [{"type": "row", "title": line, "collapsed": False, "panels": []}]
        width = GRID_WIDTH // len(line)
        height = max(HEIGHTS.get(each["type"], 1) for each in line)
        for index, each in enumerate(line):
            position = {"x": index * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, **each, "gridPos": position})
        top += height
    return panels
