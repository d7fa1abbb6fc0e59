//! How the sidecar is doing. `/status` shows it, and the `infertap.*` metrics are read from it.

use std::collections::BTreeMap;

use serde::Serialize;

pub use crate::export::ExporterStatus;
use crate::scrape::{Location, TargetState};

pub type ByReason = BTreeMap<&'static str, u64>;

#[derive(Debug, Default, Serialize)]
pub struct Status {
    /// Of this document.
    pub format: u32,
    pub version: &'static str,
    pub enabled: bool,
    /// Why the latest settings are not in force.
    pub settings_error: Option<String>,
    pub targets: Vec<TargetStatus>,
    /// Why discovered targets may be missing or out of date.
    pub discovery_errors: Vec<String>,
    pub exporters: Vec<ExporterStatus>,
    pub state_dir_error: Option<String>,
    /// `None` without a memory limit.
    pub memory: Option<MemoryStatus>,
    /// What belongs to no one target.
    pub dropped: ByReason,
}

#[derive(Debug, Serialize)]
pub struct MemoryStatus {
    pub limit_bytes: usize,
    /// What targets and queues hold, by estimate.
    pub held_bytes: usize,
    /// The URLs of the targets whose latest page, or some of its series, found no room.
    pub over_budget: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct TargetStatus {
    pub url: String,
    #[serde(skip)]
    pub location: Location,
    pub state: TargetState,
    pub error: Option<String>,
    pub server: Option<String>,
    pub version: Option<String>,
    /// How to turn on what seems to be off.
    pub switches: Vec<String>,
    /// How many families are in each state.
    pub coverage: BTreeMap<&'static str, usize>,
    /// The first few of each.
    pub unmapped: Vec<String>,
    pub missing: Vec<String>,
    pub series: usize,
    pub scrapes: u64,
    pub scrape_errors: ByReason,
    pub scrape_seconds: f64,
    pub interval_seconds: f64,
    /// The share of latency values that spans placed exactly.
    pub exact_ratio: Option<f64>,
    pub dropped: ByReason,
    pub repaired: ByReason,
}
