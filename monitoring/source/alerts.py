"""The alert rules. Every window holds two exports or more, even at one export a minute."""

import json
from dataclasses import dataclass

import figures
import metrics as m
from promql import (
    EVERY_LIMIT,
    ID_SUFFIX,
    MODEL,
    NOT_PREFILL,
    OBJECTIVE,
    REPLICA,
    ROLE,
    SERVICE,
    STALL_SECONDS,
    Layout,
    Source,
    listed,
    times_fastest,
    total,
)

THE_MODEL = '{{ or $labels.gen_ai_request_model "the model" }}'
THE_SERVICE = "{{ or $labels.service_name $labels.job }}"
POD_OR_ID = "or $labels.k8s_pod_name $labels.service_instance_id $labels.instance"
THE_REPLICA = f"{{{{ {POD_OR_ID} }}}}"
THE_SIDECAR = f'infertap on {{{{ {POD_OR_ID} | reReplaceAll "{ID_SUFFIX}$" "" }}}}'
THE_TARGET = "{{ $labels.server_address }}:{{ $labels.server_port }}"
DURATION = "{{ $value | humanizeDuration }}"
PERCENTAGE = "{{ $value | humanizePercentage }}"
BURNING = (
    f"{THE_MODEL} in {THE_SERVICE} misses the objective {{{{ $labels.{OBJECTIVE} }}}} "
    '{{ $value | printf "%.1f" }} times as often as its target allows'
)

# A share of fewer requests than this is mostly chance.
ENOUGH_REQUESTS = 20
# Each role is judged apart. A frontend must not hide a service of the same model that is not behind it.
BY_SERVICE = listed(SERVICE, ROLE)


@dataclass(frozen=True)
class Alert:
    name: str
    severity: str
    wait: str
    query: str
    summary: str
    description: str

    def __str__(self) -> str:
        query = self.query.replace("\n", "\n          ")
        return f"""
      - alert: {self.name}
        expr: |-
          {query}
        for: {self.wait}
        labels: {{severity: {self.severity}}}
        annotations:
          summary: {json.dumps(self.summary)}
          description: {json.dumps(self.description)}
"""


def failing(source: Source, types: str, share: float) -> str:
    failed = source.where(f'error_type=~"{types}"').over_models(BY_SERVICE, lambda of: of.read("increase", m.FAILED))
    handled = source.over_models(BY_SERVICE, lambda of: of.read("increase", m.HANDLED))
    return f"{failed}\n/ ({handled} >= {ENOUGH_REQUESTS})\n> {share}"


def burning(source: Source, rate: float, long: str, short: str) -> str:
    """The long window shows that much of the budget has gone, and the short one that it is still going."""
    labels = listed(BY_SERVICE, MODEL, OBJECTIVE)
    source = source.where(NOT_PREFILL)
    judged = total(labels, source.where(EVERY_LIMIT).during(long).read("increase", m.JUDGED))
    burns = [f"{figures.burn_rate(source.during(window), labels)}\n> {rate}" for window in (long, short)]
    return "\nand ".join([*burns, f"{judged} >= {ENOUGH_REQUESTS}"])


def slow_replica(source: Source) -> str:
    peers = listed(BY_SERVICE, MODEL)
    labels = listed(peers, REPLICA, "k8s_pod_name")
    count = total(labels, source.histogram("count", m.TTFT, "increase"))
    mean = f"{total(labels, source.histogram('sum', m.TTFT, 'increase'))} / ({count} >= {ENOUGH_REQUESTS})"
    return f"{times_fastest(peers, mean)}\n> 5\nand {mean} > 0.5"


def server_alerts(gauges: Source, recent: Source) -> list[Alert]:
    return [
        Alert("InferenceErrorRateHigh", "critical", "5m", failing(recent, "server|rejected", 0.05),
              f"{THE_SERVICE} fails or rejects {PERCENTAGE} of its calls",
              "Rejections mean overload: add replicas. For server errors, read the log of the replica that has them."),
        Alert("InferenceAbortRateHigh", "warning", "10m", failing(recent, "aborted", 0.2),
              f"Clients hang up on {PERCENTAGE} of their calls to {THE_SERVICE}",
              "Answers may be taking longer than a client's or a proxy's timeout."),
        Alert("InferenceBudgetBurnFast", "critical", "2m",
              f"{burning(recent, 14.4, '1h', '5m')}\nor\n{burning(recent, 6, '6h', '30m')}",
              BURNING, "At this rate a 30-day budget lasts five days or less. Look for saturation or a slow replica."),
        Alert("InferenceBudgetBurnSlow", "warning", "1h", burning(recent, 1, "3d", "6h"),
              BURNING, "At this rate the objective will be missed. Add capacity, or revise the objective."),
        Alert("InferenceSaturated", "warning", "10m", f"{recent.rate(m.SATURATED_TIME)} > 0.9",
              f"Requests wait for {THE_MODEL} on {THE_REPLICA} {PERCENTAGE} of the time",
              "The engine has no room left. Add replicas, or spread the load more evenly."),
        Alert("InferenceReplicaSlow", "warning", "10m", slow_replica(recent),
              f'{THE_REPLICA} takes {{{{ $value | printf "%.0f" }}}} times as long to a first token '
              f"as the fastest replica of {THE_MODEL}",
              "If it has more requests than the others, look at the load balancer. If not, look at its GPU."),
        Alert("InferenceEngineStalled", "critical", "1m", f"{gauges.last(m.STALL_TIME)} > {STALL_SECONDS}",
              f"{THE_REPLICA} has had work for {THE_MODEL} but made no progress for {DURATION}",
              "The server may still pass its health check. Read its log, then restart it."),
        Alert("InferenceKVCacheFull", "warning", "5m", f"{gauges.read('avg_over_time', m.KV_CACHE)} > 0.95",
              f"The KV cache of {THE_MODEL} on {THE_REPLICA} is {PERCENTAGE} full",
              "Requests will queue or be preempted. Add replicas, or admit fewer or shorter requests."),
        Alert("InferenceQueueGrowing", "warning", "5m",
              f"{gauges.last(m.WAITING)} > 10 and {recent.read('deriv', m.WAITING)} > 0",
              f"{{{{ $value }}}} requests wait for {THE_MODEL} on {THE_REPLICA}, and the queue is growing",
              "Requests arrive faster than they finish. Add replicas or shed load."),
        Alert("InferenceTTFTObjectiveMissed", "warning", "10m",
              f"{recent.percentile(95, listed(BY_SERVICE, MODEL), m.TTFT)} > 2",
              f"The p95 time to first token of {THE_MODEL} in {THE_SERVICE} is {DURATION}",
              "If queue time is most of it, add replicas. If not, look at the length of the prompts."),
    ]


def sidecar_alerts(gauges: Source) -> list[Alert]:
    missing = gauges.where('state="missing"').read("min_over_time", m.FAMILIES)
    return [
        # A server answers no scrapes while it loads its model, so the wait must outlast that.
        Alert("InfertapTargetDown", "critical", "10m", f"{gauges.peak(m.UP)} == 0",
              f"{THE_SIDECAR} cannot scrape {THE_TARGET}", "infertap's log gives the cause."),
        Alert("InfertapStatsOff", "warning", "10m", f"{gauges.peak(m.STATS_ENABLED)} == 0",
              f"{THE_SIDECAR} finds the statistics of {THE_TARGET} switched off",
              "No other alert can see this server. `infertap doctor` names the flag to change."),
        Alert("InfertapSchemaCoverageLost", "warning", "15m",
              f"{missing} > 0\nunless ignoring (state) {gauges.last(m.STATS_ENABLED)} == 0",
              f"{THE_SIDECAR} finds that {THE_TARGET} lacks {{{{ $value }}}} families that its schema expects",
              "An upgrade may have renamed them. `infertap doctor` lists them."),
        Alert("InfertapExportBacklog", "warning", "5m",
              f"{gauges.last(m.EXPORT_QUEUE_AGE)} > 30\nor {gauges.last(m.EXPORT_BACKLOG)} > 60",
              f"{THE_SIDECAR} has held data for exporter {{{{ $labels.exporter }}}} for {DURATION}",
              "The backend is down, slow or throttling. Totals are kept, and time resolution goes once the queue "
              "is full."),
        Alert("InfertapSettingsInvalid", "warning", "5m", f"{gauges.peak(m.CONFIG_VALID)} == 0",
              f"{THE_SIDECAR} has refused its settings",
              "It is idle, or still on its previous settings. Its log names each error."),
    ]


def rules(layout: Layout) -> str:
    gauges = Source(layout, "2m")
    groups = {"model-servers": server_alerts(gauges, Source(layout, "5m")), "infertap": sidecar_alerts(gauges)}
    return (
        f"# Rules for {layout.value} histograms. docs/dashboards.md says what each means and what to tune.\n"
        "# Generated by monitoring/source/generate.py.\n"
        "groups:"
    ) + "".join(f"\n  - name: {name}\n    rules:{''.join(map(str, alerts))}" for name, alerts in groups.items())
