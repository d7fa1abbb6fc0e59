//! Stored forms of the types in `model`, and their conversions.

use prost::{Enumeration, Message, Oneof};

use super::Invalid;
use crate::model;

#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

impl Attribute {
    pub fn list(attributes: &model::Attributes) -> Vec<Self> {
        attributes.iter().map(|(key, value)| Self { key: key.into(), value: value.into() }).collect()
    }
}

impl From<Vec<Attribute>> for model::Attributes {
    fn from(list: Vec<Attribute>) -> Self {
        list.into_iter().map(|attribute| (attribute.key, attribute.value)).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enumeration)]
pub enum Kind {
    Counter = 0,
    Gauge = 1,
    Histogram = 2,
}

#[derive(Clone, PartialEq, Message)]
pub struct Descriptor {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "Kind", tag = "2")]
    pub kind: i32,
    #[prost(string, tag = "3")]
    pub unit: String,
    #[prost(string, tag = "4")]
    pub description: String,
}

impl From<&model::Descriptor> for Descriptor {
    fn from(metric: &model::Descriptor) -> Self {
        let kind = match metric.kind {
            model::Kind::Counter => Kind::Counter,
            model::Kind::Gauge => Kind::Gauge,
            model::Kind::Histogram => Kind::Histogram,
        };
        Self {
            name: metric.name.clone(),
            kind: kind.into(),
            unit: metric.unit.clone(),
            description: metric.description.clone(),
        }
    }
}

impl TryFrom<Descriptor> for model::Descriptor {
    type Error = Invalid;

    fn try_from(stored: Descriptor) -> Result<Self, Invalid> {
        let kind = match Kind::try_from(stored.kind).map_err(|_| Invalid)? {
            Kind::Counter => model::Kind::Counter,
            Kind::Gauge => model::Kind::Gauge,
            Kind::Histogram => model::Kind::Histogram,
        };
        Ok(Self { name: stored.name, kind, unit: stored.unit, description: stored.description })
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Totals {
    #[prost(uint64, tag = "1")]
    pub count: u64,
    #[prost(double, tag = "2")]
    pub known_sum: f64,
    #[prost(uint64, tag = "3")]
    pub count_without_sum: u64,
    #[prost(uint64, tag = "4")]
    pub estimated_count: u64,
    #[prost(double, tag = "5")]
    pub estimated_sum: f64,
}

impl From<&model::Totals> for Totals {
    fn from(totals: &model::Totals) -> Self {
        Self {
            count: totals.count,
            known_sum: totals.known_sum,
            count_without_sum: totals.unsummed,
            estimated_count: totals.estimated_count,
            estimated_sum: totals.estimated_sum,
        }
    }
}

impl From<Totals> for model::Totals {
    fn from(stored: Totals) -> Self {
        Self {
            count: stored.count,
            known_sum: stored.known_sum,
            unsummed: stored.count_without_sum,
            estimated_count: stored.estimated_count,
            estimated_sum: stored.estimated_sum,
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Histogram {
    #[prost(double, repeated, tag = "1")]
    pub bounds: Vec<f64>,
    #[prost(uint64, repeated, tag = "2")]
    pub counts: Vec<u64>,
    #[prost(message, required, tag = "3")]
    pub totals: Totals,
}

impl From<&model::Histogram> for Histogram {
    fn from(histogram: &model::Histogram) -> Self {
        Self {
            bounds: histogram.bounds.to_vec(),
            counts: histogram.counts.clone(),
            totals: (&histogram.totals).into(),
        }
    }
}

impl From<Histogram> for model::Histogram {
    fn from(stored: Histogram) -> Self {
        Self { bounds: stored.bounds.into(), counts: stored.counts, totals: stored.totals.into() }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Exponential {
    #[prost(sint32, tag = "1")]
    pub scale: i32,
    #[prost(sint32, tag = "2")]
    pub offset: i32,
    #[prost(uint64, repeated, tag = "3")]
    pub counts: Vec<u64>,
    #[prost(uint64, tag = "4")]
    pub zeros: u64,
    #[prost(message, required, tag = "5")]
    pub totals: Totals,
}

impl From<&model::Exponential> for Exponential {
    fn from(histogram: &model::Exponential) -> Self {
        Self {
            scale: histogram.scale,
            offset: histogram.offset,
            counts: histogram.counts.clone(),
            zeros: histogram.zeros,
            totals: (&histogram.totals).into(),
        }
    }
}

impl From<Exponential> for model::Exponential {
    fn from(stored: Exponential) -> Self {
        Self {
            scale: stored.scale,
            offset: stored.offset,
            counts: stored.counts,
            zeros: stored.zeros,
            totals: stored.totals.into(),
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Exemplar {
    #[prost(double, tag = "1")]
    pub value: f64,
    #[prost(fixed64, tag = "2")]
    pub time: u64,
    #[prost(bytes = "vec", tag = "3")]
    pub trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    pub span_id: Vec<u8>,
}

impl From<&model::Exemplar> for Exemplar {
    fn from(exemplar: &model::Exemplar) -> Self {
        Self {
            value: exemplar.value,
            time: exemplar.time,
            trace_id: exemplar.trace_id.into(),
            span_id: exemplar.span_id.into(),
        }
    }
}

impl From<Exemplar> for model::Exemplar {
    fn from(stored: Exemplar) -> Self {
        Self {
            value: stored.value,
            time: stored.time,
            trace_id: stored.trace_id.try_into().unwrap_or_default(),
            span_id: stored.span_id.try_into().unwrap_or_default(),
        }
    }
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Value {
    #[prost(double, tag = "1")]
    Gauge(f64),
    #[prost(double, tag = "2")]
    Counter(f64),
    #[prost(message, tag = "3")]
    Histogram(Histogram),
    #[prost(message, tag = "4")]
    Exponential(Exponential),
}

impl From<&model::Value> for Value {
    fn from(value: &model::Value) -> Self {
        match value {
            model::Value::Gauge(number) => Self::Gauge(*number),
            model::Value::Counter(number) => Self::Counter(*number),
            model::Value::Histogram(histogram) => Self::Histogram(histogram.into()),
            model::Value::Exponential(histogram) => Self::Exponential(histogram.into()),
        }
    }
}

impl From<Value> for model::Value {
    fn from(stored: Value) -> Self {
        match stored {
            Value::Gauge(number) => Self::Gauge(number),
            Value::Counter(number) => Self::Counter(number),
            Value::Histogram(histogram) => Self::Histogram(histogram.into()),
            Value::Exponential(histogram) => Self::Exponential(histogram.into()),
        }
    }
}
