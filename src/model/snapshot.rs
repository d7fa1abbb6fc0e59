//! One resource's metrics at one moment.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Attributes, Exponential, Histogram, Nanos, Totals};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Descriptor {
    pub name: String,
    pub kind: Kind,
    pub unit: String,
    pub description: String,
}

/// Every number in a value is finite.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Gauge(f64),
    Counter(f64),
    Histogram(Histogram),
    Exponential(Exponential),
}

impl Value {
    /// Whether its invariants hold. A value from the state folder is checked with this.
    pub fn is_sound(&self) -> bool {
        match self {
            Self::Gauge(number) => number.is_finite(),
            Self::Counter(number) => number.is_finite() && *number >= 0.0,
            Self::Histogram(histogram) => histogram.is_sound(),
            Self::Exponential(histogram) => histogram.is_sound(),
        }
    }

    /// A gauge's or a counter's number.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Gauge(number) | Self::Counter(number) => Some(*number),
            _ => None,
        }
    }

    /// A histogram's count and sum, in either layout.
    pub fn totals(&self) -> Option<&Totals> {
        match self {
            Self::Histogram(histogram) => Some(&histogram.totals),
            Self::Exponential(histogram) => Some(&histogram.totals),
            _ => None,
        }
    }

    /// How many series Prometheus stores for it. An exponential histogram is one native histogram.
    pub fn prometheus_series(&self) -> usize {
        match self {
            Self::Histogram(Histogram { counts, totals, .. }) => {
                counts.len() + 1 + usize::from(totals.sum().is_some())
            }
            _ => 1,
        }
    }

    /// What was added after `earlier`; a gauge is itself. `None` if this value is behind
    /// `earlier` or of another kind.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        match (self, earlier) {
            (Self::Gauge(now), _) => Some(Self::Gauge(*now)),
            (Self::Counter(now), Self::Counter(then)) => (now >= then).then(|| Self::Counter(now - then)),
            (Self::Histogram(now), Self::Histogram(then)) => now.since(then).map(Self::Histogram),
            (Self::Exponential(now), Self::Exponential(then)) => now.since(then).map(Self::Exponential),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Point {
    /// A stable hash of the name and attributes.
    pub id: u64,
    pub metric: Arc<Descriptor>,
    pub attributes: Attributes,
    /// When counting began.
    pub start: Nanos,
    pub value: Value,
    pub exemplars: Vec<super::Exemplar>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot {
    pub resource: Attributes,
    /// Later than every point's start.
    pub time: Nanos,
    /// Sorted by metric name.
    pub points: Vec<Point>,
}

impl Snapshot {
    /// The points of each metric in turn.
    pub fn metrics(&self) -> impl Iterator<Item = &[Point]> {
        self.points.chunk_by(|a, b| a.metric.name == b.metric.name && a.metric.kind == b.metric.kind)
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Point> {
        self.points.iter().filter(move |point| point.metric.name == name)
    }
}
