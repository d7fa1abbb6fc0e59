//! A finished report. [`Report`] serialises as the `json` format, so its field names must not change.
//! A key that release 0.1.0 did not write has a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::batching::StaticBatching;
use super::goodput::Goodput;
use super::objective::{Attainment, LATENCIES};
use super::timeline::Step;
use crate::model::text::Printable;
use crate::summary::{GaugeStats, HistogramStats, Stats};

pub const FORMAT_VERSION: u32 = 1;
/// How the warning begins that much of the window was idle.
pub const PARTLY_ACTIVE: &str = "the server was active for";

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub format_version: u32,
    pub infertap_version: String,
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Window {
    pub coverage: Coverage,
    pub start_unix_ms: Option<u64>,
    pub seconds: Option<f64>,
    /// How long the server was working. `None` if that cannot be told.
    pub active_seconds: Option<f64>,
    /// When: each start and end, in seconds since the first scrape.
    #[serde(default)]
    pub active_stretches: Vec<[f64; 2]>,
    pub scrapes: u64,
    pub failed_scrapes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    /// From the first scrape to the last.
    Window,
    /// The same, of saved scrapes that carry no time.
    UntimedWindow,
    /// One saved scrape, counted whole.
    SinceServerStart,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Model {
    pub model: Option<String>,
    pub requests: Option<CounterStats>,
    pub input_tokens: Option<CounterStats>,
    pub output_tokens: Option<CounterStats>,
    pub ttft: Option<HistogramStats>,
    pub tpot: Option<HistogramStats>,
    pub request_latency: Option<HistogramStats>,
    pub slo: Vec<Attainment>,
    pub goodput: Option<Goodput>,
    /// Calls that were answered, whatever the outcome.
    pub handled: Option<CounterStats>,
    /// By `error.type`, of the types that the server can tell.
    #[serde(default)]
    pub failed: BTreeMap<String, CounterStats>,
    #[serde(skip_deserializing)]
    pub static_batching: Option<StaticBatching>,
    /// The keys above that are null, each with the reason.
    pub missing: BTreeMap<String, String>,
    pub metrics: Vec<Metric>,
    #[serde(default)]
    pub timeline: Vec<Step>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub attributes: BTreeMap<String, String>,
    #[serde(flatten)]
    pub stats: MetricStats,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum MetricStats {
    Counter(CounterStats),
    Gauge(Box<Gauge>),
    Histogram(Box<HistogramStats>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Gauge {
    #[serde(flatten)]
    pub whole: GaugeStats,
    /// Of the scrapes in the active window.
    pub active: Option<GaugeStats>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct CounterStats {
    pub total: f64,
    pub per_second: Option<f64>,
    pub per_active_second: Option<f64>,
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

impl Window {
    /// The active seconds, if there were any.
    pub fn worked_seconds(&self) -> Option<f64> {
        self.active_seconds.filter(|seconds| *seconds > 0.0)
    }

    /// When the work began and when it ended.
    pub fn active_span(&self) -> Option<(f64, f64)> {
        let ([start, _], [_, end]) = (self.active_stretches.first()?, self.active_stretches.last()?);
        Some((*start, *end))
    }

    /// The mean time between scrapes.
    pub fn scrape_interval(&self) -> Option<f64> {
        Some(self.seconds? / self.scrapes.saturating_sub(1).max(1) as f64)
    }
}

impl Report {
    pub fn server_and_version(&self) -> String {
        let names = [self.server.as_deref().or(Some("unknown server")), self.server_version.as_deref()];
        names.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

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
    pub fn name(&self) -> &str {
        self.model.as_deref().unwrap_or("(unnamed model)")
    }

    pub fn has_requests(&self) -> bool {
        self.requests.is_some_and(|requests| requests.total > 0.0)
            || self.request_latency.is_some()
            || self.tpot.is_some()
    }

    /// The metric of this name that has no attributes.
    pub fn metric(&self, name: &str) -> Option<&MetricStats> {
        let mut metrics = self.metrics.iter();
        metrics.find(|metric| metric.name == name && metric.attributes.is_empty()).map(|metric| &metric.stats)
    }

    pub fn stats_of(&self, name: &str) -> Option<Stats> {
        self.metric(name)?.stats()
    }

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
    /// A gauge's are over the active window, if it has samples there. `None` for a counter, or a histogram
    /// without values.
    pub fn stats(&self) -> Option<Stats> {
        match self {
            Self::Gauge(gauge) => Some(gauge.active.as_ref().unwrap_or(&gauge.whole).stats),
            Self::Histogram(histogram) if histogram.count > 0 => Some(histogram.stats),
            Self::Histogram(_) | Self::Counter(_) => None,
        }
    }
}

impl CounterStats {
    /// Over the active window, or else over the whole one.
    pub fn rate(self) -> Option<f64> {
        self.per_active_second.or(self.per_second)
    }

    /// The sum of a counter's parts, such as each finish reason's. `None` if there are none.
    pub fn sum<'a>(parts: impl Iterator<Item = &'a Metric>) -> Option<Self> {
        let counters = parts.filter_map(|part| match part.stats {
            MetricStats::Counter(counter) => Some(counter),
            _ => None,
        });
        counters.reduce(|a, b| Self {
            total: a.total + b.total,
            per_second: a.per_second.zip(b.per_second).map(|(a, b)| a + b),
            per_active_second: a.per_active_second.zip(b.per_active_second).map(|(a, b)| a + b),
        })
    }
}
