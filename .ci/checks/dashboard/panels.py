"""Runs a dashboard's queries as Grafana would, and compares their answers with what is expected."""

import math
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from backends import Backend
from expectations import PRICE, TABLE, Between, Expected

Json = dict[str, Any]

CHOSEN_SERVER = 'gen_ai_provider_name=~"$server"'


def label(series: Json, name: str) -> str:
    labels = series["metric"]
    if name == "replica" and name not in labels:
        return str(labels.get("service_instance_id") or labels["instance"])
    return str(labels.get(name, ""))


def cumulative_buckets(result: list[Json]) -> list[tuple[float, float]]:
    """Each upper bound, and the requests up to it."""
    if result and "histogram" in result[0]:
        buckets = result[0]["histogram"][1]["buckets"]
        return list(zip((float(bucket[2]) for bucket in buckets), accumulate(float(bucket[3]) for bucket in buckets)))
    return sorted((float(series["metric"]["le"]), float(series["value"][1])) for series in result)


def outside(what: str, value: float, range: Between) -> list[str]:
    if range.least <= value <= range.most:
        return []
    return [f"{what} is {value:.4g}, not {range.least:.4g} to {range.most:.4g}"]


def compare(result: list[Json], expected: Expected) -> list[str]:
    if expected.value is None:
        return [f"should be absent, but is {result}"] if result else []
    if expected.median:
        buckets = cumulative_buckets(result) or [(math.inf, 0)]
        count = buckets[-1][1]
        median = next(bound for bound, below in buckets if below >= count / 2)
        return outside("the count", count, expected.value) + outside("the median", median, expected.median)
    chosen = [
        series for series in result
        if all(re.fullmatch(pattern, label(series, name)) for name, pattern in expected.labels.items())
    ]
    if len(chosen) != 1:
        return [f"should be one series, but is {chosen or result}"]
    return outside("the value", float(chosen[0]["value"][1]), expected.value)


class Dashboard:
    def __init__(self, backend: Backend, start: int, end: int) -> None:
        self.backend = backend
        self.end = end
        self.window = f"{end - start}s"
        self.model = backend.dashboard()
        self.queries = {
            (panel["title"], target["legendFormat"]): target["expr"]
            for panel in self.model["panels"]
            for target in panel.get("targets", [])
        }

    def fill_in(self, query: str, scenario: str, model: str = ".*") -> str:
        query = query.replace(CHOSEN_SERVER, f'{CHOSEN_SERVER}, {self.backend.service_label}="{scenario}"')
        values = {"server": ".*", "model": model, "price": PRICE}
        values |= {"__rate_interval": self.window, "__range": self.window}
        return re.sub(r"\$([a-z_]+)", lambda variable: str(values[variable[1]]), query)

    def matching(self, expected: Expected) -> list[tuple[str, str]]:
        """The queries of the panel with the shortest title that fits."""
        title = min((title for title, _ in self.queries if title.startswith(expected.panel)), key=len)
        return [key for key in self.queries if key[0] == title and key[1].startswith(expected.legend)]

    def problems(self, expectations: list[Expected]) -> Iterator[str]:
        unchecked = set(self.queries)
        for expected in expectations:
            for key in self.matching(expected):
                unchecked.discard(key)
                query = self.fill_in(self.queries[key], expected.scenario, expected.model)
                for problem in compare(self.backend.query(query, self.end), expected):
                    yield f"{expected.scenario}: {key} {expected.labels}: {problem}"
        yield from (f"nothing is expected of {key}" for key in sorted(unchecked))
        yield from self.table_problems()
        yield from self.variable_problems()
        yield from self.step_problems()

    def step_problems(self) -> Iterator[str]:
        """With no least step, Grafana's default window is one minute, which holds one sample of a 60 s export."""
        variables = self.model["templating"]["list"]
        defaults = {f"${each['name']}": each["current"]["value"] for each in variables if "current" in each}
        for panel in self.model["panels"]:
            if any(defaults.get(target.get("interval")) != "1m" for target in panel.get("targets", [])):
                yield f"{panel['title']} is empty at one export a minute"

    def table_problems(self) -> Iterator[str]:
        """Grafana merges the table's queries into one row only where their labels agree."""
        answers = {
            column: self.backend.query(self.fill_in(query, "uneven"), self.end)
            for (title, column), query in self.queries.items() if title == TABLE
        }
        rows = [{key: value for key, value in row["metric"].items() if key != "name"} for row in answers.pop("Replica")]
        for column, answer in answers.items():
            if len(answer) != len(rows) or any(series["metric"] not in rows for series in answer):
                yield f"the table's column {column} is {answer}, but its rows are {rows}"
        if [label(series, "replica") for series in answers["Slowness"][:1]] != ["shop.uneven-5d8f-b"]:
            yield f"the slow replica is not on top of {answers['Slowness']}"

    def variable_problems(self) -> Iterator[str]:
        wanted = {
            "server": ["jetstream", "llamacpp", "triton", "vllm"],
            "model": ["demo_model", "ensemble", "preprocessing"],
        }
        queries = {variable["name"]: variable.get("query") for variable in self.model["templating"]["list"]}
        for name, values in wanted.items():
            [(selector, key)] = re.findall(r"label_values\((.*), (\w+)\)", queries[name])
            found = self.backend.api(f"label/{key}/values", {"match[]": self.fill_in(selector, "triton")})
            if sorted(found) != values:
                yield f"the variable {name} offers {found}"
