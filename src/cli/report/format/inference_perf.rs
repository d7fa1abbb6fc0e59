//! inference-perf's `summary_prometheus_metrics.json`, for pipelines that already read it.

use serde_json::{Map, Value, json};

use super::one_model::OneModel;
use crate::cli::report::document::{CounterStats, Report};
use crate::model::names;
use crate::summary::Stats;

/// How a key of the format is filled. The texts are metric names.
#[derive(Clone, Copy)]
pub enum Field {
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
pub const SUCCESSES: [(&str, Field); 33] = [
    ("count", Field::Requests),
    ("rate", Field::RequestRate),
    ("prompt_len", Field::InputRate),
    ("output_len", Field::OutputRate),
    ("queue_len", Field::Mean(names::WAITING)),
    ("request_latency", Field::Spread(names::DURATION)),
    ("time_to_first_token", Field::Spread(names::TTFT)),
    ("time_per_output_token", Field::Spread(names::TPOT)),
    ("kv_cache_usage_percentage", Field::Spread(names::KV_CACHE)),
    ("num_requests_swapped", Field::Mean("vllm.num_requests_swapped")),
    ("num_preemptions_total", Field::TotalAsMean(names::PREEMPTIONS)),
    ("prefix_cache_hit_percent", Field::Percent(names::PREFIX_HITS, names::PREFIX_QUERIES)),
    ("inter_token_latency", Field::Spread(names::INTER_TOKEN_LATENCY)),
    ("num_requests_running", Field::Mean(names::RUNNING)),
    ("request_queue_time", Field::Spread("inference.request.queue_time")),
    ("request_inference_time", Field::Spread("vllm.request_inference_time_seconds")),
    ("request_prefill_time", Field::Spread("inference.request.prefill_time")),
    ("request_decode_time", Field::Spread("inference.request.decode_time")),
    ("request_prompt_tokens", Field::Spread(names::INPUT_TOKENS)),
    ("request_generation_tokens", Field::Spread(names::OUTPUT_TOKENS)),
    ("request_max_num_generation_tokens", Field::Spread("vllm.request_max_num_generation_tokens")),
    ("request_params_n", Field::Spread("inference.request.choices")),
    ("request_params_max_tokens", Field::Spread("vllm.request_params_max_tokens")),
    ("request_success_count", Field::Requests),
    ("iteration_tokens", Field::Spread("vllm.iteration_tokens")),
    ("prompt_tokens_cached", Field::Total("vllm.prompt_tokens_cached")),
    (
        "external_prefix_cache_hit_percent",
        Field::Percent("vllm.external_prefix_cache_hits", "vllm.external_prefix_cache_queries"),
    ),
    ("mm_cache_hit_percent", Field::Percent("vllm.mm_cache_hits", "vllm.mm_cache_queries")),
    ("corrupted_requests", Field::Total("vllm.corrupted_requests")),
    ("request_prefill_kv_computed_tokens", Field::Spread("vllm.request_prefill_kv_computed_tokens")),
    ("kv_block_idle_before_evict", Field::Spread("vllm.kv_block_idle_before_evict_seconds")),
    ("kv_block_lifetime", Field::Spread("vllm.kv_block_lifetime_seconds")),
    ("kv_block_reuse_gap", Field::Spread("vllm.kv_block_reuse_gap_seconds")),
];

impl Field {
    /// The numbers under this key, each with its name. A bare number has an empty name.
    fn leaves(self, chosen: &OneModel) -> Vec<(&'static str, Option<f64>)> {
        let rate = |counter: Option<CounterStats>| counter?.rate();
        // The format's "mean" of a counter is its mean rate, whatever the key suggests.
        let rates = |counter| vec![("mean", rate(counter)), ("rate", rate(counter))];
        match self {
            Self::Requests => vec![("", chosen.model.requests.map(|requests| requests.total))],
            Self::RequestRate => vec![("", rate(chosen.model.requests))],
            Self::InputRate => rates(chosen.model.input_tokens),
            Self::OutputRate => rates(chosen.model.output_tokens),
            Self::Spread(name) => {
                let Stats { mean, median, p90, p99, .. } = chosen.stats(name);
                vec![("mean", mean), ("median", median), ("p90", p90), ("p99", p99)]
            }
            Self::Mean(name) => vec![("mean", chosen.stats(name).mean)],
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

pub fn render(report: &Report, warnings: &mut Vec<String>) -> Value {
    let Some(chosen) = OneModel::busiest(report, warnings) else { return Value::Null };
    let mut successes = Map::new();
    let mut missing = Vec::new();
    for (key, field) in SUCCESSES {
        let rounded =
            |number: Option<f64>| Some((number? * 1e6).round() / 1e6).filter(|rounded| rounded.is_finite());
        let leaves: Vec<_> =
            field.leaves(&chosen).into_iter().map(|(leaf, number)| (leaf, rounded(number))).collect();
        let absent: Vec<_> = leaves.iter().filter(|(_, number)| number.is_none()).collect();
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
