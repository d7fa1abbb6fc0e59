//! The records of an exporter and of its queued requests.

use std::collections::BTreeMap;

use prost::{Enumeration, Message};

use super::value::Value;
use crate::model;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enumeration)]
pub enum Temporality {
    Cumulative = 0,
    Delta = 1,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enumeration)]
pub enum Layout {
    Explicit = 0,
    Exponential = 1,
    Server = 2,
}

#[derive(Clone, PartialEq, Message)]
pub struct Exporter {
    /// A hash of the URL.
    #[prost(fixed64, tag = "1")]
    pub endpoint: u64,
    #[prost(enumeration = "Temporality", tag = "2")]
    pub temporality: i32,
    #[prost(enumeration = "Layout", tag = "3")]
    pub layout: i32,
    /// A request with this number or a higher one was never sent.
    #[prost(uint64, tag = "4")]
    pub next_sequence: u64,
    /// When the latest export was made.
    #[prost(fixed64, tag = "5")]
    pub exported: u64,
    /// By target. Empty for cumulative temporality.
    #[prost(btree_map = "fixed64, message", tag = "6")]
    pub trackers: BTreeMap<u64, DeltaTracker>,
}

impl Exporter {
    pub(in crate::state) fn is_valid(&self) -> bool {
        let mut totals = self.trackers.values().flat_map(|tracker| &tracker.streams);
        Temporality::is_valid(self.temporality)
            && Layout::is_valid(self.layout)
            && totals
                .all(|total| total.value.clone().is_some_and(|value| model::Value::from(value).is_sound()))
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct DeltaTracker {
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<ExportedTotal>,
}

/// A stream's total when its latest delta was made.
#[derive(Clone, PartialEq, Message)]
pub struct ExportedTotal {
    #[prost(oneof = "Value", tags = "1, 2, 3, 4")]
    pub value: Option<Value>,
    #[prost(fixed64, tag = "5")]
    pub id: u64,
    #[prost(fixed64, tag = "6")]
    pub start: u64,
    #[prost(fixed64, tag = "7")]
    pub time: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(fixed64, tag = "1")]
    pub time: u64,
    #[prost(uint64, tag = "2")]
    pub items: u64,
    /// The OTLP request, perhaps compressed.
    #[prost(bytes = "vec", tag = "3")]
    pub payload: Vec<u8>,
}
