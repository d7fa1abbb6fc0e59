//! The figures that are shown, and how each is written.

use crate::model::Exponential;
use crate::model::text::Printable;
use crate::summary::{Attainment, Interval, STALLED_AFTER};

pub const QUANTILES: [(&str, f64); 3] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99)];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    Rate,
    Count,
    Share,
    Seconds,
}

pub struct Column {
    /// Its name in plain lines.
    pub key: &'static str,
    /// Its name above the table.
    pub heading: &'static str,
    /// Its name in the detail pane.
    pub label: &'static str,
    pub unit: Unit,
}

const fn column(key: &'static str, heading: &'static str, label: &'static str, unit: Unit) -> Column {
    Column { key, heading, label, unit }
}

pub const LOADS: [Column; 8] = [
    column("requests/s", "REQ/S", "requests/s", Unit::Rate),
    column("input_tokens/s", "IN/S", "input tokens/s", Unit::Rate),
    column("output_tokens/s", "OUT/S", "output tokens/s", Unit::Rate),
    column("running", "RUN", "running", Unit::Count),
    column("waiting", "WAIT", "waiting", Unit::Count),
    column("kv_cache", "KV", "KV cache", Unit::Share),
    column("cache_hits", "HITS", "cache hits", Unit::Share),
    column("errors/s", "ERR/S", "errors/s", Unit::Rate),
];

pub const LATENCIES: [Column; 3] = [
    column("ttft", "TTFT", "TTFT", Unit::Seconds),
    column("tpot", "TPOT", "TPOT", Unit::Seconds),
    column("duration", "DUR", "duration", Unit::Seconds),
];

/// One model at one moment, in the order of [`LOADS`], [`LATENCIES`] and [`QUANTILES`].
#[derive(Debug, Clone)]
pub struct ModelRow {
    pub loads: [Option<f64>; 8],
    pub latencies: [[Option<f64>; 3]; 3],
    /// Each latency's p90 over the rates' shorter time, which shows a change sooner.
    pub trends: [Option<f64>; 3],
    pub slots: Option<f64>,
    /// Seconds with work pending and no progress, from `STALLED_AFTER` on.
    pub stalled: Option<f64>,
    /// Over the percentiles' window, each under its name with control characters escaped.
    pub objectives: Vec<(String, Attainment)>,
}

/// A share near 100%, to two decimals, and a dash for none. It is rounded down, so that a miss never reads as
/// a hit.
pub fn format_attainment(share: Option<f64>) -> String {
    // The small addend keeps 0.57, which is stored as a little less, from becoming 56.99%.
    share.map_or("-".to_owned(), |share| format!("{}%", (share * 1e4 + 1e-6).floor() / 100.0))
}

impl ModelRow {
    pub fn of(model: &Option<String>, recent: &Interval, whole: &Interval) -> Option<Self> {
        let now = recent.models.get(model)?;
        let window = whole.models.get(model)?;
        let quantile = |histogram: &Option<Exponential>, q| histogram.as_ref()?.quantile(q);
        Some(Self {
            loads: [
                recent.rate(now.finished),
                recent.rate(now.input_tokens),
                recent.rate(now.output_tokens),
                now.running.last,
                now.waiting.last,
                now.kv_cache.last,
                now.prefix_hit_share(),
                recent.rate(now.failed),
            ],
            latencies: [&window.ttft, &window.tpot, &window.duration]
                .map(|histogram| QUANTILES.map(|(_, q)| quantile(histogram, q))),
            trends: [&now.ttft, &now.tpot, &now.duration].map(|histogram| quantile(histogram, 0.9)),
            slots: now.slots.last,
            stalled: now.stall_time.last.filter(|seconds| *seconds >= STALLED_AFTER),
            objectives: window
                .objectives
                .iter()
                .map(|(name, counts)| (Printable(name).to_string(), *counts))
                .collect(),
        })
    }
}

impl Unit {
    /// At most six characters for any likely value, and a dash for none.
    pub fn format(self, value: Option<f64>) -> String {
        match (self, value) {
            (_, None) => "-".to_owned(),
            (Self::Share, Some(share)) => format!("{:.0}%", share * 100.0),
            (Self::Seconds, Some(seconds)) if seconds < 0.9995 => {
                format!("{}ms", three_digits(seconds * 1e3))
            }
            (Self::Seconds, Some(seconds)) => format!("{}s", three_digits(seconds)),
            (_, Some(number)) if number >= 999_500.0 => format!("{}M", three_digits(number / 1e6)),
            (_, Some(number)) if number >= 9_999.5 => format!("{}k", three_digits(number / 1e3)),
            (Self::Count, Some(count)) => format!("{count:.0}"),
            (Self::Rate, Some(rate)) => three_digits(rate),
        }
    }
}

fn three_digits(number: f64) -> String {
    match number {
        ..9.995 => format!("{number:.2}"),
        ..99.95 => format!("{number:.1}"),
        ..1e5 => format!("{number:.0}"),
        _ => format!("{number:.0e}"),
    }
}
