//! The latency profile generator's file of September 2024, for pipelines that already read it.

use std::time::{Duration, SystemTime};

use serde_json::{Map, Value, json};

use super::one_model::OneModel;
use crate::cli::report::document::{CounterStats, MetricStats, Report};
use crate::model::Nanos;
use crate::model::time::MILLISECOND;
use crate::summary::Stats;

/// The format's statistics are strings, as Prometheus' API gives them.
fn gauge_stats(stats: Stats, scale: f64) -> Map<String, Value> {
    let figures = ["Mean", "Median", "Std", "Min", "Max", "P90", "P99"].into_iter().zip(stats.to_array());
    figures
        .map(|(key, figure)| (key.to_owned(), json!(figure.map(|figure| (figure / scale).to_string()))))
        .collect()
}

/// The format gives histograms no standard deviation.
fn histogram_stats(stats: Stats, scale: f64) -> Map<String, Value> {
    gauge_stats(stats, scale).into_iter().filter(|(key, _)| key != "Std").collect()
}

pub fn render(report: &Report, now: Nanos, warnings: &mut Vec<String>) -> Value {
    let Some(chosen) = OneModel::busiest(report, warnings) else { return Value::Null };
    let model = chosen.model;
    let server_metrics = report.native_names.iter().filter_map(|native| {
        let metric = chosen.metric(&native.metric)?;
        let stats = match metric {
            MetricStats::Gauge(_) => gauge_stats(metric.stats()?, native.scale),
            _ => histogram_stats(metric.stats()?, native.scale),
        };
        Some((&native.family, stats))
    });
    let mut stats = Map::new();
    let mut missing = Vec::new();
    for (key, latency) in model.latencies() {
        let Some(latency) = latency else {
            missing.push(key);
            continue;
        };
        stats.insert(key.into(), histogram_stats(latency.stats, 1.0).into());
        if latency.stats.mean.is_none() {
            warnings.push(format!("the Mean of {key} is null, since the server's sum is unusable"));
        }
    }
    let requests = model.requests.map(|requests| requests.total.round() as u64);
    let rate = model.requests.and_then(CounterStats::rate);
    if requests.is_none() {
        missing.push("num_prompts");
    }
    if rate.is_none() {
        missing.push("request_rate");
    }
    if !missing.is_empty() {
        warnings.push(format!("missing, so null or left out: {}", missing.join(", ")));
    }
    if model.model.is_none() {
        warnings
            .push("the server names no model, so it is \"unknown\"; add --set targets.0.model=NAME".into());
    }
    let idle_ms = report.window.active_span().map_or(0, |(start, _)| (start * 1e3) as u64);
    let start = Duration::from_millis(report.window.start_unix_ms.unwrap_or(now / MILLISECOND) + idle_ms);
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
