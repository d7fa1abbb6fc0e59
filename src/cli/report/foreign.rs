//! Other tools' formats, for pipelines that already read them. Each holds one model.

use std::time::{Duration, SystemTime};

use serde_json::{Map, Value, json};

use super::{CounterStats, Metric, Model, Report, Seven, Stats, total};
use crate::model::time::MILLISECOND;
use crate::model::{Nanos, names};

struct Chosen<'a> {
    model: &'a Model,
    shared: &'a [Metric],
}

impl<'a> Chosen<'a> {
    fn of(report: &'a Report, warnings: &mut Vec<String>) -> Option<Self> {
        let (model, others) = report.models.split_first()?;
        if !others.is_empty() {
            let (name, count) = (model.model.as_deref().unwrap_or_default(), report.models.len());
            warnings
                .push(format!("this format holds one model: {name}, the busiest of {count}; see --model"));
        }
        Some(Self { model, shared: &report.shared_metrics })
    }

    fn named(&self, name: &'a str) -> impl Iterator<Item = &'a Metric> {
        self.model.metrics.iter().chain(self.shared).filter(move |metric| metric.name == name)
    }

    fn stats(&self, name: &'a str) -> Option<&'a Stats> {
        self.named(name).find(|metric| metric.attributes.is_empty()).map(|metric| &metric.stats)
    }

    fn seven(&self, name: &'a str) -> Seven {
        self.stats(name).and_then(Stats::seven).unwrap_or_default()
    }

    fn total(&self, name: &'a str) -> Option<f64> {
        total(self.named(name)).map(|counter| counter.total)
    }
}

/// Its statistics are strings, as Prometheus' API gives them, and only gauges have a deviation.
fn lpg_stats(seven: Seven, is_gauge: bool, scale: f64) -> Value {
    let figures = ["Mean", "Median", "Std", "Min", "Max", "P90", "P99"].into_iter().zip(seven);
    let figures = figures.filter(|(key, _)| is_gauge || *key != "Std");
    figures.map(|(key, figure)| (key, figure.map(|figure| (figure / scale).to_string()))).collect()
}

pub fn lpg_2024(report: &Report, now: Nanos, warnings: &mut Vec<String>) -> Value {
    let Some(chosen) = Chosen::of(report, warnings) else { return Value::Null };
    let Chosen { model, .. } = chosen;
    let server_metrics = report.native_names.iter().filter_map(|native| {
        let stats = chosen.stats(&native.metric)?;
        Some((&native.family, lpg_stats(stats.seven()?, matches!(stats, Stats::Gauge(_)), native.scale)))
    });
    let (mut stats, mut missing) = (Map::new(), Vec::new());
    for (key, latency) in model.latencies() {
        match latency {
            Some(latency) => drop(stats.insert(key.into(), lpg_stats(latency.seven(), false, 1.0))),
            None => missing.push(key),
        }
        if latency.is_some_and(|latency| latency.mean.is_none()) {
            warnings.push(format!("the Mean of {key} is null, since the server's sum is unusable"));
        }
    }
    let requests = model.requests.map(|requests| requests.total.round() as u64);
    let rate = model.requests.and_then(|requests| requests.per_second);
    missing.extend(requests.is_none().then_some("num_prompts"));
    missing.extend(rate.is_none().then_some("request_rate"));
    if !missing.is_empty() {
        warnings.push(format!("missing, so null or left out: {}", missing.join(", ")));
    }
    if model.model.is_none() {
        warnings
            .push("the server names no model, so it is \"unknown\"; add --set targets.0.model=NAME".into());
    }
    let start = Duration::from_millis(report.window.start_unix_ms.unwrap_or(now / MILLISECOND));
    let start_time = humantime::format_rfc3339_micros(SystemTime::UNIX_EPOCH + start).to_string();
    let date = start_time.split('.').next().unwrap_or_default().replace(['-', ':'], "").replace('T', "-");
    let [name, server] = [&model.model, &report.server].map(|name| name.as_deref().unwrap_or("unknown"));
    json!({
        "metrics": {"num_prompts": requests, "request_rate": rate, "server_metrics": server_metrics.collect::<Value>()},
        "dimensions": {"date": date, "backend": server, "model_id": name, "tokenizer_id": name},
        "config": {"model": name, "model_server": server, "start_time": start_time},
        "summary_stats": {"stats": stats},
    })
}

#[derive(Clone, Copy)]
pub(super) enum Figure {
    Requests,
    RequestRate,
    InputRate,
    OutputRate,
    Spread(&'static str),
    Mean(&'static str),
    Total(&'static str),
    TotalAsMean(&'static str),
    Percent(&'static str, &'static str),
}

/// The keys of `successes`, in the format's order.
pub(super) const SUCCESSES: [(&str, Figure); 33] = [
    ("count", Figure::Requests),
    ("rate", Figure::RequestRate),
    ("prompt_len", Figure::InputRate),
    ("output_len", Figure::OutputRate),
    ("queue_len", Figure::Mean(names::WAITING)),
    ("request_latency", Figure::Spread(names::DURATION)),
    ("time_to_first_token", Figure::Spread(names::TTFT)),
    ("time_per_output_token", Figure::Spread(names::TPOT)),
    ("kv_cache_usage_percentage", Figure::Spread(names::KV_CACHE)),
    ("num_requests_swapped", Figure::Mean("vllm.num_requests_swapped")),
    ("num_preemptions_total", Figure::TotalAsMean("inference.preemptions")),
    (
        "prefix_cache_hit_percent",
        Figure::Percent("inference.prefix_cache.hits", "inference.prefix_cache.queries"),
    ),
    ("inter_token_latency", Figure::Spread(names::INTER_TOKEN_LATENCY)),
    ("num_requests_running", Figure::Mean(names::RUNNING)),
    ("request_queue_time", Figure::Spread("inference.request.queue_time")),
    ("request_inference_time", Figure::Spread("vllm.request_inference_time_seconds")),
    ("request_prefill_time", Figure::Spread("inference.request.prefill_time")),
    ("request_decode_time", Figure::Spread("inference.request.decode_time")),
    ("request_prompt_tokens", Figure::Spread("inference.request.input_tokens")),
    ("request_generation_tokens", Figure::Spread(names::OUTPUT_TOKENS)),
    ("request_max_num_generation_tokens", Figure::Spread("vllm.request_max_num_generation_tokens")),
    ("request_params_n", Figure::Spread("inference.request.choices")),
    ("request_params_max_tokens", Figure::Spread("vllm.request_params_max_tokens")),
    ("request_success_count", Figure::Requests),
    ("iteration_tokens", Figure::Spread("vllm.iteration_tokens")),
    ("prompt_tokens_cached", Figure::Total("vllm.prompt_tokens_cached")),
    (
        "external_prefix_cache_hit_percent",
        Figure::Percent("vllm.external_prefix_cache_hits", "vllm.external_prefix_cache_queries"),
    ),
    ("mm_cache_hit_percent", Figure::Percent("vllm.mm_cache_hits", "vllm.mm_cache_queries")),
    ("corrupted_requests", Figure::Total("vllm.corrupted_requests")),
    ("request_prefill_kv_computed_tokens", Figure::Spread("vllm.request_prefill_kv_computed_tokens")),
    ("kv_block_idle_before_evict", Figure::Spread("vllm.kv_block_idle_before_evict_seconds")),
    ("kv_block_lifetime", Figure::Spread("vllm.kv_block_lifetime_seconds")),
    ("kv_block_reuse_gap", Figure::Spread("vllm.kv_block_reuse_gap_seconds")),
];

impl Figure {
    /// A bare number is one leaf without a name.
    fn leaves(self, chosen: &Chosen) -> Vec<(&'static str, Option<f64>)> {
        let rate = |counter: Option<CounterStats>| counter?.per_second;
        // The format's "mean" of a counter is its mean rate, whatever the key suggests.
        let rates = |counter| vec![("mean", rate(counter)), ("rate", rate(counter))];
        match self {
            Self::Requests => vec![("", chosen.model.requests.map(|requests| requests.total))],
            Self::RequestRate => vec![("", rate(chosen.model.requests))],
            Self::InputRate => rates(chosen.model.input_tokens),
            Self::OutputRate => rates(chosen.model.output_tokens),
            Self::Spread(name) => {
                let [mean, median, .., p90, p99] = chosen.seven(name);
                vec![("mean", mean), ("median", median), ("p90", p90), ("p99", p99)]
            }
            Self::Mean(name) => vec![("mean", chosen.seven(name)[0])],
            Self::Total(name) => vec![("", chosen.total(name))],
            Self::TotalAsMean(name) => vec![("mean", chosen.total(name))],
            Self::Percent(hits, queries) => {
                vec![(
                    "mean",
                    chosen.total(hits).zip(chosen.total(queries)).map(|(hits, all)| 100.0 * hits / all),
                )]
            }
        }
    }
}

pub fn inference_perf(report: &Report, warnings: &mut Vec<String>) -> Value {
    let Some(chosen) = Chosen::of(report, warnings) else { return Value::Null };
    let (mut successes, mut missing) = (Map::new(), Vec::new());
    for (key, figure) in SUCCESSES {
        let rounded = |number: Option<f64>| Some((number? * 1e6).round() / 1e6).filter(|it| it.is_finite());
        let leaves: Vec<_> =
            figure.leaves(&chosen).into_iter().map(|(leaf, it)| (leaf, rounded(it))).collect();
        let absent: Vec<_> = leaves.iter().filter(|leaf| leaf.1.is_none()).collect();
        if absent.len() == leaves.len() {
            missing.push(key.to_owned());
        } else {
            missing.extend(absent.iter().map(|(leaf, _)| format!("{key}.{leaf}")));
        }
        let value = match leaves.as_slice() {
            [("", number)] => json!(number.unwrap_or_default()),
            leaves => leaves.iter().map(|(leaf, number)| (*leaf, number.unwrap_or_default())).collect(),
        };
        successes.insert(key.to_owned(), value);
    }
    if !missing.is_empty() {
        warnings
            .push(format!("missing, and written as 0.0 since the format demands it: {}", missing.join(", ")));
    }
    json!({"benchmark_time_seconds": 0.0, "load_summary": {}, "successes": successes, "failures": {}})
}
