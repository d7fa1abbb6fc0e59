"""The PromQL that the dashboard and the rules share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum

from metrics import Metric

SERVER = "gen_ai_provider_name"
MODEL = "gen_ai_request_model"
ROLE = "inference_role"
OBJECTIVE = "inference_slo_name"
# Prometheus's OTLP receiver keeps only `instance` and `job` of a resource. VictoriaMetrics keeps every attribute
# and has neither. A scrape has both, and the id. Grouping by a label that is absent changes nothing.
REPLICA = "instance, service_instance_id"
SERVICE = "job, service_name, service_namespace, k8s_namespace_name"

TRITON = f'{SERVER}="triton"'
NOT_TRITON = f'{SERVER}!="triton"'
FRONTEND = f'{ROLE}="frontend"'
NOT_PREFILL = f'{ROLE}!="prefill"'
EVERY_LIMIT = 'inference_slo_criterion="all"'
# What infertap appends to a host's name to make `service.instance.id`.
ID_SUFFIX = "-[0-9a-f]{12}"
STALL_SECONDS = 30


class Layout(Enum):
    """How the backend stores the latency histograms."""

    CLASSIC = "classic"
    NATIVE = "native"
    VMRANGE = "vmrange"


def listed(*parts: str) -> str:
    return ", ".join(part for part in parts if part)


def aggregate(operator: str, labels: str, series: str) -> str:
    return f"{operator} by ({labels}) ({series})" if labels else f"{operator}({series})"


def total(labels: str, series: str) -> str:
    return aggregate("sum", labels, series)


def relabel(series: str, label: str, source: str, pattern: str = "(.+)", value: str = "$1") -> str:
    return f'label_replace({series}, "{label}", "{value}", "{source}", "{pattern}")'


def with_replica(series: str) -> str:
    """Adds the label `replica`: `service.instance.id`, wherever the backend has put it."""
    return relabel(relabel(series, "replica", "instance"), "replica", "service_instance_id")


def for_each_model(preferred: str, otherwise: str) -> str:
    """`or on (model)` means the same, but VictoriaMetrics then compares every pair of a model's series."""
    return f"({preferred} or ({otherwise} unless on ({MODEL}) {aggregate('group', MODEL, preferred)}))"


def over_models(labels: str, triton: str, others: str) -> str:
    """Adds up requests. Each step of a Triton ensemble repeats them, so a Triton gives its largest model's count."""
    by_replica = listed(labels, REPLICA)
    largest = aggregate("max", by_replica, total(listed(by_replica, MODEL), triton))
    return total(labels, f"{largest} or {total(by_replica, others)}")


def times_fastest(peers: str, means: str) -> str:
    """Each replica's mean over the least among its peers. The comparison drops the NaN of an idle replica."""
    return f"({means} > 0) / on ({peers}) group_left () {aggregate('min', peers, f'{means} > 0')}"


@dataclass(frozen=True)
class Source:
    """Reads the series that match `matchers` over `window`."""

    layout: Layout
    window: str
    matchers: str = ""
    # Whether to keep only the role that sees whole requests: a model's frontend, or else all but its prefill servers.
    one_role: bool = False

    def where(self, *matchers: str) -> "Source":
        return replace(self, matchers=listed(self.matchers, *matchers))

    def during(self, window: str) -> "Source":
        return replace(self, window=window)

    def once(self) -> "Source":
        return replace(self, one_role=True)

    def unfiltered(self) -> "Source":
        return Source(self.layout, self.window)

    def read(self, function: str, name: Metric | str) -> str:
        def call(role: str) -> str:
            matchers = listed(self.matchers, role)
            selector = f"{name}{{{matchers}}}" if matchers else name
            return f"{function}({selector}[{self.window}])"

        if not self.one_role:
            return call("")
        return for_each_model(call(FRONTEND), otherwise=call(NOT_PREFILL))

    def rate(self, name: Metric | str) -> str:
        return self.read("rate", name)

    def last(self, name: Metric | str) -> str:
        """Pushed series get no staleness marker, so a bare selector would show a departed pod for five minutes."""
        return self.read("last_over_time", name)

    def peak(self, name: Metric) -> str:
        return self.read("max_over_time", name)

    def share(self, labels: str, part: Metric, whole: Metric) -> str:
        return f"{total(labels, self.rate(part))} / {total(labels, self.rate(whole))}"

    def over_models(self, labels: str, read: Callable[["Source"], str]) -> str:
        return over_models(labels, read(self.where(TRITON)), read(self.where(NOT_TRITON)))

    def histogram(self, field: str, metric: Metric, function: str = "rate") -> str:
        """The growth of a histogram's `sum` or `count`."""
        classic = self.read(function, f"{metric}_{field}")
        if self.layout is not Layout.NATIVE:
            return classic
        native = f"histogram_{field}({self.read(function, metric)})"
        # Only a refined histogram is exponential, and `metrics.refine` can make it one.
        return f"({classic} or {native})" if metric.mean_only else native

    def mean(self, labels: str, metric: Metric) -> str:
        return f"{total(labels, self.histogram('sum', metric))} / {total(labels, self.histogram('count', metric))}"

    def buckets(self, labels: str, metric: Metric) -> str:
        """The requests in each bucket."""
        if metric.mean_only:
            raise ValueError(f"{metric.otel_name} has the server's coarse buckets: show its mean")
        if self.layout is Layout.NATIVE:
            return total(labels, self.read("increase", metric))
        # A `vmrange` bucket has no series until its first request, which `increase` counts and `rate` does not.
        bound = "vmrange" if self.layout is Layout.VMRANGE else "le"
        return total(listed(labels, bound), self.read("increase", f"{metric}_bucket"))

    def percentile(self, percent: int, labels: str, metric: Metric) -> str:
        return f"histogram_quantile({percent / 100}, {self.buckets(labels, metric)})"
