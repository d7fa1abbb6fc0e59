//! Summaries of what a server did between two scrapes. `docs/reports.md` defines the formats.
//!
//! A [`Report`] serialises as the `json` format, so its field names are promises.

mod batching;
mod collect;
pub mod command;
mod distribution;
mod foreign;
mod gauge;
mod objective;
mod requests;
mod summarise;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::Nanos;
use crate::model::text::Printable;
use batching::StaticBatching;
pub use collect::{Collector, Coverage, Questions};
use distribution::HistogramStats;
use gauge::GaugeStats;
use objective::Attainment;
pub use objective::Objective;

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    Table,
    /// Everything, with a format version
    Json,
    /// The latency profile generator's file of September 2024; one model
    #[value(name = "lpg-2024")]
    Lpg2024,
    /// inference-perf's summary_prometheus_metrics.json; one model
    InferencePerf,
}

#[derive(Debug, Serialize)]
pub struct Report {
    format_version: u32,
    infertap_version: &'static str,
    /// The release whose names the schema mapped the page by.
    schema_version: Option<String>,
    server: Option<String>,
    server_version: Option<String>,
    window: Window,
    /// Never empty. The one with the most output tokens comes first.
    models: Vec<Model>,
    /// Metrics that name no model.
    shared_metrics: Vec<Metric>,
    warnings: Vec<String>,
    #[serde(skip)]
    native_names: Vec<NativeName>,
}

#[derive(Debug, Serialize)]
struct Window {
    coverage: Coverage,
    start_unix_ms: Option<u64>,
    seconds: Option<f64>,
    scrapes: u64,
    failed_scrapes: u64,
}

#[derive(Debug, Serialize)]
struct Model {
    model: Option<String>,
    requests: Option<CounterStats>,
    input_tokens: Option<CounterStats>,
    output_tokens: Option<CounterStats>,
    ttft: Option<HistogramStats>,
    tpot: Option<HistogramStats>,
    request_latency: Option<HistogramStats>,
    slo: Vec<Attainment>,
    static_batching: Option<StaticBatching>,
    /// The keys above that are null, each with the reason.
    missing: BTreeMap<String, &'static str>,
    metrics: Vec<Metric>,
}

#[derive(Debug, Serialize)]
struct Metric {
    name: String,
    unit: String,
    attributes: BTreeMap<String, String>,
    #[serde(flatten)]
    stats: Stats,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Stats {
    Counter(CounterStats),
    Gauge(GaugeStats),
    Histogram(Box<HistogramStats>),
}

#[derive(Debug, Clone, Copy, Serialize)]
struct CounterStats {
    total: f64,
    per_second: Option<f64>,
}

/// A family's name on the server, or one that it had in an older release.
#[derive(Debug)]
struct NativeName {
    family: String,
    metric: String,
    /// The metric is the family times this.
    scale: f64,
}

pub struct Rendered {
    pub text: String,
    pub warnings: Vec<String>,
}

impl Report {
    pub fn keep_model(&mut self, wanted: &str) -> Result<(), String> {
        let names: Vec<&str> = self.models.iter().filter_map(|model| model.model.as_deref()).collect();
        if !names.contains(&wanted) {
            let remedy = match names.as_slice() {
                [] => "the server names none; leave out --model, or add --set targets.0.model=NAME".into(),
                names => format!("choose from: {}", names.join(", ")),
            };
            return Err(Printable(&format!("there is no model {wanted}; {remedy}")).to_string());
        }
        self.models.retain(|model| model.model.as_deref() == Some(wanted));
        Ok(())
    }

    /// `now` dates a report whose scrapes carry no time, in a format that demands a date.
    pub fn render(&self, format: Format, now: Nanos) -> Rendered {
        let mut warnings = self.warnings.clone();
        // serde_json writes null for a number that is not finite, and fails only on keys that are not text.
        let text = match format {
            Format::Table => table::render(self),
            Format::Json => serde_json::to_string_pretty(self).unwrap_or_default(),
            Format::Lpg2024 => foreign::lpg_2024(self, now, &mut warnings).to_string(),
            Format::InferencePerf => format!("{:#}", foreign::inference_perf(self, &mut warnings)),
        };
        Rendered { text, warnings: warnings.iter().map(|warning| Printable(warning).to_string()).collect() }
    }
}

impl Model {
    fn latencies(&self) -> [(&'static str, Option<&HistogramStats>); 3] {
        let [ttft, tpot, request_latency] = objective::LATENCIES.map(|latency| latency.key);
        [
            (ttft, self.ttft.as_ref()),
            (tpot, self.tpot.as_ref()),
            (request_latency, self.request_latency.as_ref()),
        ]
    }
}

/// Mean, median, deviation, least, greatest, p90 and p99.
type Seven = [Option<f64>; 7];

impl Stats {
    /// `None` for a counter, or a histogram without values.
    fn seven(&self) -> Option<Seven> {
        match self {
            Self::Counter(_) => None,
            Self::Gauge(gauge) => Some(gauge.seven()),
            Self::Histogram(histogram) => (histogram.count > 0).then(|| histogram.seven()),
        }
    }
}

/// The sum of a counter's parts, such as each finish reason's.
fn total<'a>(parts: impl Iterator<Item = &'a Metric>) -> Option<CounterStats> {
    let counters = parts.filter_map(|part| if let Stats::Counter(it) = part.stats { Some(it) } else { None });
    counters.reduce(|a, b| CounterStats {
        total: a.total + b.total,
        per_second: a.per_second.zip(b.per_second).map(|(a, b)| a + b),
    })
}

/// The two ranks, from 0, that quantile `q` of `count` values lies between, and how far towards the second.
fn ranks(q: f64, count: u64) -> Option<(u64, u64, f64)> {
    let last = count.checked_sub(1)?;
    let rank = q * last as f64;
    Some(((rank as u64).min(last), (rank.ceil() as u64).min(last), rank.fract()))
}

/// The item that holds `rank`, and the rank within it.
fn holding<T>(counted: impl IntoIterator<Item = (T, u64)>, mut rank: u64) -> Option<(T, u64)> {
    for (item, count) in counted {
        match rank.checked_sub(count) {
            Some(rest) => rank = rest,
            None => return Some((item, rank)),
        }
    }
    None
}
