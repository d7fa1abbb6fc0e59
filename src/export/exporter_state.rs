//! What an exporter has put into requests so far. With the requests, it is what the state folder keeps.

use std::collections::{BTreeMap, BTreeSet};

use super::delta::DeltaTracker;
use super::tenant::Tenant;
use crate::config::{Exporter, Layout, Temporality};
use crate::model::{Nanos, StableHash};
use crate::state::record;

#[derive(Debug)]
pub struct ExporterState {
    /// Its place in the settings, which names it in the log.
    pub index: usize,
    /// A hash of the URL.
    pub endpoint: u64,
    pub tenant: Tenant,
    pub temporality: Temporality,
    pub layout: Layout,
    pub next_sequence: u64,
    /// When the latest export was made.
    pub exported: Nanos,
    /// The time on its points.
    pub timestamp: Nanos,
    /// By target. With cumulative temporality, what went out as deltas before the exporter changed to it.
    pub trackers: BTreeMap<u64, DeltaTracker>,
    /// Queued exports that are the last of their streams, by number.
    pub closing_exports: BTreeSet<u64>,
    /// Requests that were split or merged into others, and whose files may remain.
    pub replaced: Vec<u64>,
    /// Requests that an earlier process knew the backend not to have.
    pub refused: Vec<u64>,
}

impl ExporterState {
    pub fn new(settings: &Exporter, index: usize) -> Self {
        Self {
            index,
            tenant: Tenant::of(settings),
            endpoint: StableHash::of(&settings.destination.endpoint.to_string()).finish(),
            temporality: settings.temporality,
            layout: settings.histograms,
            next_sequence: 0,
            exported: 0,
            timestamp: 0,
            trackers: BTreeMap::new(),
            closing_exports: BTreeSet::new(),
            replaced: Vec::new(),
            refused: Vec::new(),
        }
    }

    pub fn is_delta(&self) -> bool {
        self.temporality == Temporality::Delta
    }
}

impl From<Temporality> for record::Temporality {
    fn from(temporality: Temporality) -> Self {
        match temporality {
            Temporality::Cumulative => Self::Cumulative,
            Temporality::Delta => Self::Delta,
        }
    }
}

impl From<record::Temporality> for Temporality {
    fn from(stored: record::Temporality) -> Self {
        match stored {
            record::Temporality::Cumulative => Self::Cumulative,
            record::Temporality::Delta => Self::Delta,
        }
    }
}

impl From<&ExporterState> for record::Exporter {
    fn from(state: &ExporterState) -> Self {
        let layout = match state.layout {
            Layout::Explicit => record::Layout::Explicit,
            Layout::Compact => record::Layout::Compact,
            Layout::Exponential => record::Layout::Exponential,
            Layout::Server => record::Layout::Server,
        };
        Self {
            endpoint: state.endpoint,
            temporality: record::Temporality::from(state.temporality).into(),
            layout: layout.into(),
            next_sequence: state.next_sequence,
            exported: state.exported,
            timestamp: state.timestamp,
            index: state.index as u64,
            tenant: Some(state.tenant.clone().into()),
            closing_exports: state.closing_exports.iter().copied().collect(),
            replaced: state.replaced.clone(),
            refused: state.refused.clone(),
            trackers: state.trackers.iter().map(|(target, tracker)| (*target, tracker.into())).collect(),
        }
    }
}

impl From<record::Exporter> for ExporterState {
    fn from(stored: record::Exporter) -> Self {
        Self {
            endpoint: stored.endpoint,
            temporality: stored.temporality().into(),
            layout: match stored.layout() {
                record::Layout::Explicit => Layout::Explicit,
                record::Layout::Compact => Layout::Compact,
                record::Layout::Exponential => Layout::Exponential,
                record::Layout::Server => Layout::Server,
            },
            next_sequence: stored.next_sequence,
            exported: stored.exported,
            timestamp: stored.timestamp.max(stored.exported),
            index: usize::try_from(stored.index).unwrap_or(usize::MAX),
            tenant: stored.tenant.unwrap_or_default().into(),
            closing_exports: stored.closing_exports.into_iter().collect(),
            replaced: stored.replaced,
            refused: stored.refused,
            trackers: stored.trackers.into_iter().map(|(target, tracker)| (target, tracker.into())).collect(),
        }
    }
}
