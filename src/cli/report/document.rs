//! A finished report. [`Report`] serialises as the `json` format, so its field names must not change.

use std::collections::BTreeMap;

use serde::Serialize;

use super::batching::StaticBatching;
use super::objective::{Attainment, LATENCIES};
use crate::model::text::Printable;
use crate::summary::{GaugeStats, HistogramStats, Stats};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Report {
    pub format_version: u32,
    pub infertap_version: &'static str,
    /// The release whose names the schema mapped the page by.
    pub schema_version: Option<String>,
    pub server: Option<String>,
    pub server_version: Option<String>,
    pub window: Window,
    /// Never empty. The one with the most output tokens comes first.
    pub models: Vec<Model>,
    /// Metrics without a model attribute.
    pub shared_metrics: Vec<Metric>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub native_names: Vec<NativeName>,
}

#[derive(Debug, Serialize)]
pub struct Window {
    pub coverage: Coverage,
    pub start_unix_ms: Option<u64>,
    pub seconds: Option<f64>,
    pub scrapes: u64,
    pub failed_scrapes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    /// From the first scrape to the last.
    Window,
    /// The same, of saved scrapes that carry no time.
    UntimedWindow,
    /// One saved scrape, counted whole.
    SinceServerStart,
}

#[derive(Debug, Serialize)]
pub struct Model {
    pub model: Option<String>,
    pub requests: Option<CounterStats>,
    pub input_tokens: Option<CounterStats>,
    pub output_tokens: Option<CounterStats>,
    pub ttft: Option<HistogramStats>,
    pub tpot: Option<HistogramStats>,
    pub request_latency: Option<HistogramStats>,
    pub slo: Vec<Attainment>,
    pub static_batching: Option<StaticBatching>,
    /// The keys above that are null, each with the reason.
    pub missing: BTreeMap<String, &'static str>,
    pub metrics: Vec<Metric>,
}

#[derive(Debug, Serialize)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub attributes: BTreeMap<String, String>,
    #[serde(flatten)]
    pub stats: MetricStats,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum MetricStats {
    Counter(CounterStats),
    Gauge(GaugeStats),
    Histogram(Box<HistogramStats>),
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct CounterStats {
    pub total: f64,
    pub per_second: Option<f64>,
}

/// A family's name on the server, or one that it had in an older release.
#[derive(Debug)]
pub struct NativeName {
    pub family: String,
    pub metric: String,
    /// The metric is the family times this.
    pub scale: f64,
}

#[derive(Debug, thiserror::Error)]
pub enum UnknownModel {
    #[error("there is no model {}; the server names none; leave out --model, or add --set targets.0.model=NAME", Printable(.wanted))]
    NoneNamed { wanted: String },
    #[error("there is no model {}; choose from: {}", Printable(.wanted), Printable(.known))]
    NotAmong { wanted: String, known: String },
}

impl Report {
    /// Removes every other model.
    pub fn keep_model(&mut self, wanted: &str) -> Result<(), UnknownModel> {
        let names: Vec<&str> = self.models.iter().filter_map(|model| model.model.as_deref()).collect();
        if names.is_empty() {
            return Err(UnknownModel::NoneNamed { wanted: wanted.to_owned() });
        }
        if !names.contains(&wanted) {
            return Err(UnknownModel::NotAmong { wanted: wanted.to_owned(), known: names.join(", ") });
        }
        self.models.retain(|model| model.model.as_deref() == Some(wanted));
        Ok(())
    }
}

impl Model {
    /// Each request latency, with its key.
    pub fn latencies(&self) -> [(&'static str, Option<&HistogramStats>); 3] {
        let [ttft, tpot, request_latency] = LATENCIES.map(|latency| latency.key);
        [
            (ttft, self.ttft.as_ref()),
            (tpot, self.tpot.as_ref()),
            (request_latency, self.request_latency.as_ref()),
        ]
    }
}

impl MetricStats {
    /// `None` for a counter, or a histogram without values.
    pub fn stats(&self) -> Option<Stats> {
        match self {
            Self::Gauge(gauge) => Some(gauge.stats),
            Self::Histogram(histogram) if histogram.count > 0 => Some(histogram.stats),
            Self::Histogram(_) | Self::Counter(_) => None,
        }
    }
}

impl CounterStats {
    /// The sum of a counter's parts, such as each finish reason's. `None` if there are none.
    pub fn sum<'a>(parts: impl Iterator<Item = &'a Metric>) -> Option<Self> {
        let counters = parts.filter_map(|part| match part.stats {
            MetricStats::Counter(counter) => Some(counter),
            _ => None,
        });
        counters.reduce(|a, b| Self {
            total: a.total + b.total,
            per_second: a.per_second.zip(b.per_second).map(|(a, b)| a + b),
        })
    }
}
