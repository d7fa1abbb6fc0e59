//! What an exporter has put into requests so far. With the requests, it is what the state folder keeps.

use std::collections::BTreeMap;

use super::delta::DeltaTracker;
use crate::config::{Exporter, Layout, Temporality};
use crate::model::{Nanos, StableHash};
use crate::state::record;

#[derive(Debug)]
pub struct ExporterState {
    /// A hash of the URL.
    pub endpoint: u64,
    pub temporality: Temporality,
    pub layout: Layout,
    pub next_sequence: u64,
    /// When the latest export was made.
    pub exported: Nanos,
    /// By target; empty for cumulative temporality.
    pub trackers: BTreeMap<u64, DeltaTracker>,
}

impl ExporterState {
    pub fn new(settings: &Exporter) -> Self {
        Self {
            endpoint: StableHash::of(&settings.destination.endpoint.to_string()).finish(),
            temporality: settings.temporality,
            layout: settings.histograms,
            next_sequence: 0,
            exported: 0,
            trackers: BTreeMap::new(),
        }
    }

    pub fn is_delta(&self) -> bool {
        self.temporality == Temporality::Delta
    }
}

impl From<&ExporterState> for record::Exporter {
    fn from(state: &ExporterState) -> Self {
        let temporality = match state.temporality {
            Temporality::Cumulative => record::Temporality::Cumulative,
            Temporality::Delta => record::Temporality::Delta,
        };
        let layout = match state.layout {
            Layout::Explicit => record::Layout::Explicit,
            Layout::Exponential => record::Layout::Exponential,
            Layout::Server => record::Layout::Server,
        };
        Self {
            endpoint: state.endpoint,
            temporality: temporality.into(),
            layout: layout.into(),
            next_sequence: state.next_sequence,
            exported: state.exported,
            trackers: state.trackers.iter().map(|(target, tracker)| (*target, tracker.into())).collect(),
        }
    }
}

impl From<record::Exporter> for ExporterState {
    fn from(stored: record::Exporter) -> Self {
        Self {
            endpoint: stored.endpoint,
            temporality: match stored.temporality() {
                record::Temporality::Cumulative => Temporality::Cumulative,
                record::Temporality::Delta => Temporality::Delta,
            },
            layout: match stored.layout() {
                record::Layout::Explicit => Layout::Explicit,
                record::Layout::Exponential => Layout::Exponential,
                record::Layout::Server => Layout::Server,
            },
            next_sequence: stored.next_sequence,
            exported: stored.exported,
            trackers: stored.trackers.into_iter().map(|(target, tracker)| (target, tracker.into())).collect(),
        }
    }
}
