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
    Compact = 3,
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
    /// By target. With cumulative temporality, what went out as deltas before a change to it.
    #[prost(btree_map = "fixed64, message", tag = "6")]
    pub trackers: BTreeMap<u64, DeltaTracker>,
    /// The time on the latest export's points, if that is later than `exported`.
    #[prost(fixed64, tag = "7")]
    pub timestamp: u64,
    /// Its place in the settings.
    #[prost(uint64, tag = "8")]
    pub index: u64,
    #[prost(message, optional, tag = "9")]
    pub tenant: Option<Tenant>,
    /// Queued exports that no later one may stand in for, or be merged with.
    #[prost(uint64, repeated, tag = "10")]
    pub closing_exports: Vec<u64>,
    /// Requests that were split or merged into others. They must not be sent.
    #[prost(uint64, repeated, tag = "11")]
    pub replaced: Vec<u64>,
    /// Requests of the first export that the backend was known not to have.
    #[prost(uint64, repeated, tag = "12")]
    pub refused: Vec<u64>,
}

/// Hashes of what says whose the data is. That of a value has 16 bits, so it gives no secret away.
#[derive(Clone, PartialEq, Message)]
pub struct Tenant {
    #[prost(fixed64, optional, tag = "1")]
    pub name: Option<u64>,
    #[prost(uint32, optional, tag = "2")]
    pub user: Option<u32>,
    /// Headers and query parameters, by name.
    #[prost(btree_map = "fixed64, uint32", tag = "3")]
    pub ids: BTreeMap<u64, u32>,
    #[prost(btree_map = "fixed64, uint32", tag = "4")]
    pub credentials: BTreeMap<u64, u32>,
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
    /// The most points that the target has had in one export.
    #[prost(uint64, tag = "2")]
    pub most_points: u64,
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
    /// Absent from what release 0.1.0 queued.
    #[prost(message, optional, tag = "4")]
    pub export: Option<Export>,
}

/// What the requests of one export share.
#[derive(Clone, PartialEq, Message)]
pub struct Export {
    /// Its place in the queue.
    #[prost(uint64, tag = "1")]
    pub number: u64,
    /// The time on its points.
    #[prost(fixed64, tag = "2")]
    pub timestamp: u64,
    #[prost(enumeration = "Temporality", tag = "3")]
    pub temporality: i32,
}
