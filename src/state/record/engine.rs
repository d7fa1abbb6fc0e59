//! The record of a target: its baselines and totals. The engine's structs describe the fields.

use prost::{Message, Oneof};

use super::latency::{Composer, OneTokenZeros, Refined};
use super::objectives::ObjectiveScope;
use super::value::{Attribute, Descriptor, Histogram};

#[derive(Clone, PartialEq, Message)]
pub struct Target {
    #[prost(string, tag = "1")]
    pub label: String,
    #[prost(message, repeated, tag = "2")]
    pub resource: Vec<Attribute>,
    /// When it was saved.
    #[prost(fixed64, tag = "3")]
    pub time: u64,
    #[prost(message, required, tag = "4")]
    pub checkpoint: Checkpoint,
    /// Absent in a record converted from format 1, whose file is named for its URL.
    #[prost(message, optional, tag = "5")]
    pub keys: Option<TargetKeys>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TargetKeys {
    #[prost(fixed64, tag = "1")]
    pub url: u64,
    #[prost(fixed64, optional, tag = "2")]
    pub server: Option<u64>,
    #[prost(bool, tag = "3")]
    pub is_fixed: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Checkpoint {
    #[prost(message, repeated, tag = "1")]
    pub series: Vec<Series>,
    #[prost(message, repeated, tag = "2")]
    pub streams: Vec<Stream>,
    #[prost(fixed64, tag = "3")]
    pub watching_since: u64,
    #[prost(fixed64, optional, tag = "4")]
    pub last_good_scrape: Option<u64>,
    #[prost(bool, tag = "5")]
    pub server_was_absent: bool,
    #[prost(message, required, tag = "6")]
    pub blind_spots: BlindSpots,
    /// The words of a Bloom filter.
    #[prost(fixed64, repeated, tag = "7")]
    pub forgotten_unmapped: Vec<u64>,
    #[prost(fixed64, repeated, tag = "8")]
    pub forgotten_mapped: Vec<u64>,
    #[prost(string, optional, tag = "9")]
    pub server: Option<String>,
    #[prost(bool, tag = "10")]
    pub several_engines: bool,
    /// Absent in a record converted from format 1, whose fingerprint was made in another way.
    #[prost(fixed64, optional, tag = "11")]
    pub policy_fingerprint: Option<u64>,
    #[prost(message, repeated, tag = "15")]
    pub objectives: Vec<ObjectiveScope>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Series {
    #[prost(fixed64, tag = "1")]
    pub key: u64,
    #[prost(message, optional, tag = "2")]
    pub baseline: Option<Baseline>,
    #[prost(bool, optional, tag = "3")]
    pub is_new: Option<bool>,
    #[prost(bool, tag = "4")]
    pub was_absent: bool,
    #[prost(bool, tag = "5")]
    pub mapped: bool,
    #[prost(uint64, tag = "6")]
    pub weight: u64,
    #[prost(fixed64, tag = "7")]
    pub last_seen: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Baseline {
    #[prost(double, tag = "1")]
    pub level: f64,
    #[prost(double, optional, tag = "2")]
    pub created: Option<f64>,
    #[prost(double, optional, tag = "3")]
    pub process_start: Option<f64>,
    #[prost(double, tag = "4")]
    pub newest_start: f64,
    #[prost(message, optional, tag = "5")]
    pub buckets: Option<Buckets>,
    #[prost(message, required, tag = "6")]
    pub workers: Workers,
    #[prost(uint32, tag = "7")]
    pub ignored_readings: u32,
    #[prost(message, optional, boxed, tag = "8")]
    pub standby: Option<Box<Baseline>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Buckets {
    #[prost(double, repeated, tag = "1")]
    pub bounds: Vec<f64>,
    #[prost(uint64, repeated, tag = "2")]
    pub cumulative: Vec<u64>,
    #[prost(double, optional, tag = "3")]
    pub sum: Option<f64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Workers {
    #[prost(message, optional, tag = "1")]
    pub fall: Option<Fall>,
    #[prost(double, optional, tag = "2")]
    pub rose_from: Option<f64>,
    #[prost(uint32, tag = "3")]
    pub several_for: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Fall {
    #[prost(double, tag = "1")]
    pub from: f64,
    #[prost(double, tag = "2")]
    pub to: f64,
    #[prost(uint32, tag = "3")]
    pub age: u32,
    #[prost(uint32, tag = "4")]
    pub rebounds: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlindSpots {
    #[prost(fixed64, repeated, tag = "1")]
    pub names: Vec<u64>,
    #[prost(fixed64, repeated, tag = "2")]
    pub models: Vec<u64>,
    #[prost(fixed64, repeated, tag = "3")]
    pub over_labelled: Vec<u64>,
    #[prost(fixed64, repeated, tag = "4")]
    pub damaged: Vec<u64>,
    #[prost(bool, tag = "5")]
    pub damaged_widely: bool,
    #[prost(bool, tag = "6")]
    pub unmapped_overflowed: bool,
    #[prost(bool, tag = "7")]
    pub mapped_overflowed: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Stream {
    #[prost(oneof = "Total", tags = "1, 2, 3, 4")]
    pub total: Option<Total>,
    #[prost(fixed64, tag = "5")]
    pub id: u64,
    #[prost(message, required, tag = "6")]
    pub metric: Descriptor,
    #[prost(message, repeated, tag = "7")]
    pub attributes: Vec<Attribute>,
    #[prost(bool, tag = "8")]
    pub exported: bool,
    #[prost(bool, tag = "9")]
    pub was_hidden: bool,
    #[prost(bool, tag = "10")]
    pub mapped: bool,
    #[prost(fixed64, tag = "11")]
    pub start: u64,
    #[prost(fixed64, tag = "12")]
    pub last_seen: u64,
    #[prost(message, optional, tag = "13")]
    pub derivation: Option<DerivationState>,
    #[prost(message, optional, tag = "15")]
    pub readings: Option<Readings>,
    #[prost(message, optional, tag = "20")]
    pub part_of: Option<Merged>,
    #[prost(bool, tag = "21")]
    pub is_sum: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Merged {
    #[prost(message, repeated, tag = "1")]
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Readings {
    #[prost(double, optional, tag = "1")]
    pub latest: Option<f64>,
    /// Of `latest`.
    #[prost(fixed64, tag = "2")]
    pub time: u64,
    #[prost(double, optional, tag = "3")]
    pub peak: Option<f64>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Total {
    #[prost(double, tag = "1")]
    Gauge(f64),
    #[prost(double, tag = "2")]
    Counter(f64),
    #[prost(message, tag = "3")]
    Histogram(Histogram),
    #[prost(message, tag = "4")]
    Refined(Box<Refined>),
}

#[derive(Clone, PartialEq, Message)]
pub struct DerivationState {
    #[prost(message, required, tag = "1")]
    pub composer: Composer,
    #[prost(message, required, tag = "2")]
    pub zeros: OneTokenZeros,
    #[prost(fixed64, optional, tag = "3")]
    pub quiet_since: Option<u64>,
    #[prost(message, optional, tag = "4")]
    pub lost_requests: Option<LostRequests>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct LostRequests {
    #[prost(double, tag = "1")]
    pub started: f64,
    #[prost(double, tag = "2")]
    pub finished: f64,
    #[prost(double, tag = "3")]
    pub closed: f64,
    #[prost(double, tag = "4")]
    pub accounted: f64,
}
