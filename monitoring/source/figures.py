"""The queries that take more than a line."""

from dataclasses import replace

import metrics as m
from promql import (
    EVERY_LIMIT,
    FRONTEND,
    ID_SUFFIX,
    MODEL,
    NOT_PREFILL,
    NOT_TRITON,
    REPLICA,
    ROLE,
    STALL_SECONDS,
    TRITON,
    Source,
    aggregate,
    for_each_model,
    listed,
    over_models,
    relabel,
    times_fastest,
    total,
    with_replica,
)

# Every server counts requests or tokens, but some only one of them.
ANY_COUNTER = f'__name__=~"{m.FINISHED}|{m.TOKENS}"'
OUTPUT = 'gen_ai_token_type="output"'
NOT_FRONTEND = f'{ROLE}!="frontend"'
PEERS = listed(MODEL, ROLE)
# A row of the table of replicas.
ROW = listed(REPLICA, PEERS)


def present(source: Source) -> str:
    """At least one series for each model of each replica."""
    return source.where(ANY_COUNTER).last("")


def finished(source: Source) -> str:
    """Requests a second. A server with no counter for them may still time them."""
    return f"{source.rate(m.FINISHED)} or on ({REPLICA}, {MODEL}) {source.histogram('count', m.DURATION)}"


def calls(source: Source, labels: str, metric: m.Metric) -> str:
    """API calls a second. A count that names no model is taken from the replicas that serve the chosen models."""
    others = source.where(NOT_TRITON)
    named = others.where(f'{MODEL}!=""').rate(metric)
    unnamed = source.unfiltered().where(f'{MODEL}=""').rate(metric)
    replicas = present(others)
    if source.one_role:
        # A frontend that counts no calls must not hide the servers behind it.
        every_role = replace(others, one_role=False)
        handled = source.unfiltered().where(FRONTEND).last(m.HANDLED)
        frontends = f"{present(every_role.where(FRONTEND))} and on ({REPLICA}) {handled}"
        replicas = for_each_model(frontends, otherwise=present(every_role.where(NOT_PREFILL)))
    triton = source.where(TRITON).rate(metric)
    return over_models(labels, triton, f"{named} or ({unnamed} and on ({REPLICA}) {replicas})")


def burn_rate(source: Source, labels: str) -> str:
    """The share of requests that missed an objective, over the share that its target allows."""
    met = source.where(EVERY_LIMIT).share(labels, m.MET, m.JUDGED)
    target = aggregate("max", labels, source.during("5m").last(m.TARGET))
    return f"clamp_min(1 - {met}, 0) / (1 - {target})"


def slowness(source: Source) -> str:
    """The worse of a replica's mean TTFT and TPOT, as a multiple of its fastest peer's. Infinite in a stall."""
    stalled = f"({aggregate('max', ROW, source.last(m.STALL_TIME))} > {STALL_SECONDS}) * Inf"
    ttft = times_fastest(PEERS, source.mean(ROW, m.TTFT))
    # `or` keeps both only if their labels differ.
    tpot = relabel(times_fastest(PEERS, source.mean(ROW, m.TPOT)), "latency", MODEL, ".*", "tpot")
    return f"{stalled} or {aggregate('max', ROW, f'{ttft} or {tpot}')}"


def names(source: Source) -> str:
    """Each row with the label `name`: its pod, or else its host and port."""
    place = "k8s_pod_name, server_address, server_port"
    rows = aggregate("group", listed(ROW, place), present(source))
    # Prometheus's OTLP receiver keeps those attributes in `target_info`, which has two series while one changes.
    info = source.unfiltered().where('instance!="", server_address!=""').last("target_info")
    placed = f"{rows} * on (instance) group_left ({place}) topk by (instance) (1, {info}) or on (instance) {rows}"
    named = (
        f'label_join({with_replica(placed)}, "name", " ", "k8s_pod_name", "replica", "server_address", "server_port")'
    )
    # The first pattern that matches leaves no space for the others to match.
    for pattern, name in [
        ("([^ ]+) .*", "$1"),
        (f" ([^ ]+?)(?:{ID_SUFFIX})? (?:127[.][^ ]+|localhost|::1) ([0-9]+)", "$1:$2"),
        (" [^ ]+ ([^ ]+) ([0-9]+)", "$1:$2"),
        (" ([^ ]+) .*", "$1"),
    ]:
        named = relabel(named, "name", "name", pattern, name)
    return aggregate("group", listed(ROW, "name"), named)


def with_pod(series: str) -> str:
    """Adds the label `gpu_user`: the pod's name, or else the host's name from `service.instance.id`."""
    from_id = relabel(with_replica(series), "gpu_user", "replica", f"(?:[^.]+[.])?(.+?)(?:{ID_SUFFIX})?")
    return relabel(from_id, "gpu_user", "k8s_pod_name")


def kilowatt_hours_a_million_tokens(source: Source) -> str:
    """Over the pods that report both. A GPU counts once, however many sidecars see it."""
    watts = with_pod(source.unfiltered().rate(m.ENERGY))
    chosen = f"{watts} and on (gpu_user) {with_pod(present(source))}"
    # NVIDIA's id names a GPU anywhere. AMD's is a number, which needs the pod's name beside it.
    used = aggregate("max", "gpu_user, hw_id", relabel(chosen, "gpu_user", "hw_id", ".*[^0-9].*", ""))
    tokens = with_pod(source.where(OUTPUT, NOT_PREFILL, NOT_FRONTEND).rate(m.TOKENS))
    return f"sum({used}) / (sum({tokens} and on (gpu_user) {watts}) > 0) / 3.6"


def cost_of_a_million_tokens(source: Source, hourly_price: str) -> str:
    replicas = f"count({aggregate('group', REPLICA, source.where(OUTPUT, NOT_FRONTEND).last(m.TOKENS))})"
    tokens = total("", source.once().where(OUTPUT).rate(m.TOKENS))
    return f"{replicas} * {hourly_price} / 3600 / ({tokens} > 0) * 1e6"


def label_values(label: str, *matchers: str) -> str:
    """A query for one of Grafana's variables."""
    return f"label_values({{{listed(ANY_COUNTER, *matchers)}}}, {label})"
