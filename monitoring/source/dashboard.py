"""The dashboard: each panel, in the order shown."""

import figures
import metrics as m
from figures import OUTPUT, ROW
from grafana import (
    DATASOURCE,
    Column,
    Json,
    graph,
    heatmap,
    interval_variable,
    lay_out,
    query_variable,
    stat,
    table,
    text_variable,
)
from promql import EVERY_LIMIT, MODEL, OBJECTIVE, REPLICA, ROLE, SERVER, Layout, Source, aggregate, total, with_replica

Lines = list[str | list[Json]]

CHOSEN_SERVER = f'{SERVER}=~"$server"'
EACH_MODEL = "{{gen_ai_request_model}}"
EACH_OBJECTIVE = "{{inference_slo_name}} {{gen_ai_request_model}}"
BY_OBJECTIVE = f"{OBJECTIVE}, {MODEL}"
TRITON_NOTE = "A Triton counts as its busiest model, since an ensemble's steps repeat its requests."
LATENCIES = [
    ("Time to first token", "From arrival to the first token, queueing included.", m.TTFT),
    ("Time per output token", "One value a request: its decode time over its tokens after the first.", m.TPOT),
    ("Request duration", "From arrival to the last token.", m.DURATION),
]


def each_replica(operator: str, series: str, labels: str = "") -> str:
    return with_replica(aggregate(operator, f"{REPLICA}, {labels}" if labels else REPLICA, series))


def headline(servers: Source, sidecars: Source) -> Lines:
    requests = servers.once()
    failed = f"{figures.calls(requests, '', m.FAILED)} / {figures.calls(requests, '', m.HANDLED)}"
    met = requests.where(EVERY_LIMIT).share(BY_OBJECTIVE, m.MET, m.JUDGED)
    burn = figures.burn_rate(requests.during("$__range"), BY_OBJECTIVE)
    return [[
        stat("Failed", "The share of calls that failed, for any reason.", "percentunit", failed, red_from=0.05),
        stat("Objective met", "The share of requests within every limit, for the objective and model that fare worst. "
             "Needs the `objectives` setting.", "percentunit", f"min({met})"),
        stat("Budget spent", "Misses in the dashboard's time range, as a share of those that the target allows, for "
             "the objective and model that fare worst.", "percentunit", f"max({burn})", red_from=1),
        stat("Saturated", "The share of the time that requests were waiting, on the worst engine.", "percentunit",
             f"max({servers.rate(m.SATURATED_TIME)})", red_from=0.9),
        stat("Targets down", "Servers that infertap cannot scrape.", "short",
             f"sum(1 - {sidecars.last(m.UP)})", red_from=1),
        stat("Stats off", "Servers that answer with their statistics switched off. The other panels cannot see them.",
             "short", f"sum(1 - {sidecars.last(m.STATS_ENABLED)})", red_from=1),
    ], [
        stat("Requests/s", f"Finished requests. {TRITON_NOTE}", "short", requests.over_models("", figures.finished)),
        stat("Output tokens/s", "Generated tokens.", "short", total("", requests.where(OUTPUT).rate(m.TOKENS))),
        stat("TTFT p95", "Time to first token.", "s", requests.percentile(95, "", m.TTFT)),
        stat("TPOT p95", "Time per output token.", "s", requests.percentile(95, "", m.TPOT)),
        stat("Request duration p95", "Time to the last token.", "s", requests.percentile(95, "", m.DURATION)),
        stat("Waiting", f"Queued requests. {TRITON_NOTE}", "short",
             servers.over_models("", lambda source: source.last(m.WAITING))),
    ]]


def errors_and_objectives(requests: Source) -> Lines:
    failed = figures.calls(requests, "error_type", m.FAILED)
    return ["Errors and objectives", [
        graph("Error rate by type", "Shares of all calls. invalid: the client's error. rejected: overload. "
              "server: the server's error. aborted: the client left.", "percentunit",
              {"{{error_type}}": f"{failed} / on () group_left () {figures.calls(requests, '', m.HANDLED)}"}),
        graph("Objectives", "The share of requests within each limit, and within all of them.", "percentunit", {
            EACH_OBJECTIVE + " {{inference_slo_criterion}}":
                requests.share(f"{BY_OBJECTIVE}, inference_slo_criterion", m.MET, m.JUDGED),
            "{{inference_slo_name}} target": aggregate("max", OBJECTIVE, requests.last(m.TARGET)),
        }),
        graph("Budget burn", "At 1, requests miss the objective just as often as its target allows.", "suffix:×", {
            EACH_OBJECTIVE: figures.burn_rate(requests, BY_OBJECTIVE),
            EACH_OBJECTIVE + ", last hour": figures.burn_rate(requests.during("1h"), BY_OBJECTIVE),
        }),
    ]]


def replicas(servers: Source) -> Lines:
    failed = f"{figures.calls(servers, REPLICA, m.FAILED)} / {figures.calls(servers, REPLICA, m.HANDLED)}"
    rows = aggregate("group", ROW, figures.present(servers))
    columns = [
        Column("Slowness", "suffix:×", f"sort_desc({figures.slowness(servers)})"),
        Column("TTFT p95", "s", servers.percentile(95, ROW, m.TTFT)),
        Column("TPOT p95", "s", servers.percentile(95, ROW, m.TPOT)),
        Column("Requests/s", "short", total(ROW, figures.finished(servers))),
        Column("Output tokens/s", "short", total(ROW, servers.where(OUTPUT).rate(m.TOKENS))),
        Column("Failed", "percentunit", f"{rows} * on ({REPLICA}) group_left () ({failed})"),
        Column("Saturated", "percentunit", aggregate("max", ROW, servers.rate(m.SATURATED_TIME))),
        Column("Waiting", "short", total(ROW, servers.last(m.WAITING))),
        Column("KV cache", "percentunit", aggregate("max", ROW, servers.last(m.KV_CACHE))),
    ]
    return ["Replicas", [
        table("Replicas, slowest first", "Slowness is the worse of a replica's mean TTFT and TPOT, as a multiple of "
              "the fastest one's with that model and role. It is infinite in a stall. Failed is the whole server's.",
              {"name": "Replica", MODEL: "Model", ROLE: "Role"}, figures.names(servers), columns),
    ]]


def saturation(servers: Source) -> Lines:
    return ["Saturation", [
        graph("Busy and saturated", "The share of the time with requests running, and with requests waiting, "
              "averaged over the engines.", "percentunit", {
            f"busy {EACH_MODEL}": aggregate("avg", MODEL, servers.rate(m.BUSY_TIME)),
            f"saturated {EACH_MODEL}": aggregate("avg", MODEL, servers.rate(m.SATURATED_TIME)),
        }),
        graph("Running and waiting", "The longest queue is one engine's, at any scrape between exports.", "short", {
            f"running {EACH_MODEL}": total(MODEL, servers.last(m.RUNNING)),
            f"waiting {EACH_MODEL}": total(MODEL, servers.last(m.WAITING)),
            f"longest queue {EACH_MODEL}": aggregate("max", MODEL, servers.peak(m.WAITING_PEAK)),
        }),
        graph("Queue time", "The exact mean. The servers' buckets are too coarse for a percentile.", "s",
              {"mean {{gen_ai_request_model}} {{inference_role}}": servers.mean(figures.PEERS, m.QUEUE_TIME)}),
    ], [
        graph("KV cache and slots in use", "The KV cache's peak at any scrape; JetStream's decode slots.",
              "percentunit", {
            "KV cache {{replica}}": each_replica("max", servers.peak(m.KV_CACHE_PEAK)),
            "slots {{replica}}": each_replica("max", servers.last(m.SLOTS)),
        }),
        graph("Preemptions", "Running requests put back in the queue, a second.", "short",
              {EACH_MODEL: total(MODEL, servers.rate(m.PREEMPTIONS))}),
        graph("Stall time", "How long work has been pending with no progress.", "s",
              {"{{replica}}": each_replica("max", servers.peak(m.STALL_TIME))}),
    ]]


def latency(requests: Source) -> Lines:
    def counts(metric: m.Metric) -> str:
        buckets = requests.buckets("", metric)
        return f"prometheus_buckets({buckets})" if requests.layout is Layout.VMRANGE else buckets

    return ["Latency", [
        graph(title, about, "s", {f"p{p} {EACH_MODEL}": requests.percentile(p, MODEL, metric) for p in (50, 95, 99)})
        for title, about, metric in LATENCIES
    ], [
        heatmap(f"{title}: distribution", "Requests in each latency bucket.", counts(metric))
        for title, _, metric in LATENCIES
    ]]


def throughput_and_cost(servers: Source) -> Lines:
    requests = servers.once()
    tokens = total(f"{MODEL}, gen_ai_token_type", requests.rate(m.TOKENS))
    finished = figures.finished(requests)
    each_type = EACH_MODEL + " {{gen_ai_token_type}}"
    return ["Throughput and cost", [
        graph("Requests", "Finished requests a second.", "short",
              {EACH_MODEL + " {{inference_finish_reason}}": total(f"{MODEL}, inference_finish_reason", finished)}),
        graph("Tokens a second", "Tokens read and generated.", "short", {each_type: tokens}),
        graph("Tokens a request", "All tokens, those of aborted requests too, over the finished requests.", "short",
              {each_type: f"{tokens} / on ({MODEL}) group_left () ({total(MODEL, finished)} > 0)"}),
    ], [
        graph("Prefix cache hits", "The share of prompt tokens that the cache supplied.", "percentunit",
              {"{{gen_ai_request_model}} {{inference_role}}":
                  servers.share(figures.PEERS, m.PREFIX_HITS, m.PREFIX_QUERIES)}),
        graph("Cost of a million output tokens, at $price a replica-hour", "Idle and prefill replicas are paid for "
              "too; frontends are not. Set the price at the top.", "short",
              {"cost": figures.cost_of_a_million_tokens(servers, "$price")}),
        graph("Energy for a million output tokens", "The GPUs of the servers' own pods, prefill and idle time "
              "included. Needs Triton, or a GPU exporter as a target.", "kwatth",
              {"energy": figures.kilowatt_hours_a_million_tokens(servers)}),
    ]]


def health(sidecars: Source) -> Lines:
    target = "server_address, server_port"
    each_target = "{{replica}} {{server_address}}:{{server_port}}"
    each_exporter = "{{replica}} exporter {{exporter}}"
    return ["infertap", [
        graph("Targets up", "1 while every scrape succeeds, and while the server's statistics are on.", "short", {
            f"up {each_target}": each_replica("min", sidecars.read("min_over_time", m.UP), target),
            f"stats off {each_target}": each_replica("min", sidecars.last(m.STATS_ENABLED), target) + " == 0",
        }),
        graph("Scrape duration", "The slowest of the scrapes that were reported.", "s",
              {each_target: each_replica("max", sidecars.peak(m.SCRAPE_DURATION), target)}),
        graph("Schema coverage", "The servers' families, by what their schemas make of them.", "short",
              {"{{state}}": total("state", sidecars.last(m.FAMILIES))}),
        graph("Exact latencies", "The share of latency values that spans placed exactly.", "percentunit",
              {each_target: each_replica("min", sidecars.last(m.EXACT_RATIO), target)}),
    ], [
        graph("Scrape errors, drops and repairs", "Events a second, by reason.", "short", {
            "error {{reason}}": total("reason", sidecars.rate(m.SCRAPE_ERRORS)),
            "drop {{reason}}": total("reason", sidecars.rate(m.DROPPED)),
            "repair {{reason}}": total("reason", sidecars.rate(m.REPAIRED)),
        }),
        graph("Export requests", "Attempts a second, by outcome.", "short",
              {"{{outcome}}": total("outcome", sidecars.rate(m.EXPORT_REQUESTS))}),
        graph("Export queue age", "The age of the oldest undelivered request.", "s",
              {each_exporter: each_replica("max", sidecars.peak(m.EXPORT_QUEUE_AGE), "exporter")}),
        graph("Export queue size", "Undelivered data.", "bytes",
              {each_exporter: each_replica("max", sidecars.peak(m.EXPORT_QUEUE_SIZE), "exporter")}),
    ]]


def dashboard(layout: Layout) -> Json:
    sidecars = Source(layout, "$__rate_interval")
    servers = sidecars.where(CHOSEN_SERVER, f'{MODEL}=~"$model"')
    # The variants can be imported side by side.
    is_default = layout is Layout.CLASSIC
    return {
        "uid": "infertap" if is_default else f"infertap-{layout.value}",
        "title": "Model servers (infertap)" if is_default else f"Model servers (infertap, {layout.value} histograms)",
        "tags": ["infertap", "llm"],
        "schemaVersion": 39,
        "editable": True,
        "graphTooltip": 1,
        "refresh": "10s",
        "time": {"from": "now-30m", "to": "now"},
        "templating": {"list": [
            {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
            query_variable("server", "Server", figures.label_values(SERVER)),
            query_variable("model", "Model", figures.label_values(MODEL, CHOSEN_SERVER)),
            interval_variable(["10s", "15s", "30s", "1m"], default="1m"),
            text_variable("price", "Price of a replica-hour", "1"),
            {"name": "filters", "label": "Filters", "type": "adhoc", "datasource": DATASOURCE},
        ]},
        "panels": lay_out([
            *headline(servers, sidecars),
            *errors_and_objectives(servers.once()),
            *replicas(servers),
            *saturation(servers),
            *latency(servers.once()),
            *throughput_and_cost(servers),
            *health(sidecars),
        ]),
    }
