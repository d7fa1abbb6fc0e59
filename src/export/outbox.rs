//! What one exporter has yet to deliver.
//!
//! - A request never changes once it is made, so a resent point equals the first.
//! - A full cumulative queue drops old exports; a full delta queue takes no more, so that the next
//!   delta covers the whole wait. Either way totals are kept.
//! - The sidecar's own metrics have a lane of their own, so news of a backlog does not wait in it.

use std::collections::BTreeMap;

use super::transport::{Outcome, Payload};
use super::{Batch, Queue};
use crate::config::{Exporter, Layout, Temporality};
use crate::export::delta::Ledger;
use crate::export::split::{Request, Splitter};
use crate::model::{Nanos, Snapshot, StableHash};
use crate::state::record;

/// What has been put into requests so far. With the requests, it is what the state folder keeps.
#[derive(Debug)]
pub struct Account {
    pub endpoint: u64,
    pub temporality: Temporality,
    pub layout: Layout,
    pub next_sequence: u64,
    /// When the latest export was made.
    pub exported: Nanos,
    /// By target; empty for cumulative temporality.
    pub ledgers: BTreeMap<u64, Ledger>,
}

impl Account {
    pub fn new(settings: &Exporter) -> Self {
        Self {
            endpoint: StableHash::of(&settings.destination.endpoint.to_string()).finish(),
            temporality: settings.temporality,
            layout: settings.histograms,
            next_sequence: 0,
            exported: 0,
            ledgers: BTreeMap::new(),
        }
    }
}

impl From<&Account> for record::Exporter {
    fn from(account: &Account) -> Self {
        let temporality = match account.temporality {
            Temporality::Cumulative => record::Temporality::Cumulative,
            Temporality::Delta => record::Temporality::Delta,
        };
        let layout = match account.layout {
            Layout::Explicit => record::Layout::Explicit,
            Layout::Exponential => record::Layout::Exponential,
            Layout::Server => record::Layout::Server,
        };
        Self {
            endpoint: account.endpoint,
            temporality: temporality.into(),
            layout: layout.into(),
            next_sequence: account.next_sequence,
            exported: account.exported,
            trackers: account.ledgers.iter().map(|(target, ledger)| (*target, ledger.into())).collect(),
        }
    }
}

impl From<record::Exporter> for Account {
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
            ledgers: stored.trackers.into_iter().map(|(target, tracker)| (target, tracker.into())).collect(),
        }
    }
}

/// A request on its way.
pub struct Attempt {
    pub payload: Payload,
    pub sequence: u64,
    pub is_health: bool,
}

#[derive(Debug)]
pub struct Outbox {
    /// Names it in the state folder, whatever its place in the settings.
    pub slot: u64,
    pub settings: Exporter,
    pub account: Account,
    pub queue: Queue,
    /// An export was left out for want of room.
    pub is_behind: bool,
    /// How many attempts had each outcome.
    pub outcomes: BTreeMap<&'static str, u64>,
    /// What went wrong with the latest attempt from the queue, and with that from the health lane.
    pub troubles: [Option<String>; 2],
    /// When the latest export was made that the backend refused, whole or in part.
    pub refused: Nanos,
    /// When the latest export was made that has left the queue whole.
    last_whole: Nanos,
    health: Queue,
    health_ledger: Ledger,
    health_sequence: u64,
    health_went_last: bool,
}

impl Outbox {
    pub fn new(slot: u64, settings: Exporter, account: Account, queue: Queue) -> Self {
        Self {
            slot,
            settings,
            account,
            queue,
            is_behind: false,
            outcomes: ["accepted", "partial", "rejected", "retry"].map(|outcome| (outcome, 0)).into(),
            troubles: [None, None],
            refused: 0,
            last_whole: 0,
            health: Queue::default(),
            health_ledger: Ledger::default(),
            health_sequence: 0,
            health_went_last: false,
        }
    }

    pub fn trouble(&self) -> Option<&str> {
        self.troubles.iter().flatten().next().map(String::as_str)
    }

    pub fn is_delta(&self) -> bool {
        self.account.temporality == Temporality::Delta
    }

    pub fn has_room(&self) -> bool {
        !self.is_delta() || self.queue.is_empty() || self.queue.bytes() < self.settings.max_queue_bytes
    }

    /// The backend has answered for all totals up to this time.
    pub fn delivered(&self) -> Nanos {
        if self.queue.is_empty() { self.account.exported } else { self.last_whole }
    }

    /// Totals up to this time will arrive even if their target is forgotten.
    pub fn secured(&self) -> Nanos {
        if self.is_delta() { self.account.exported } else { self.delivered() }
    }

    pub fn has_health_from(&self, time: Nanos) -> bool {
        self.health.front().is_some_and(|batch| batch.time <= time)
    }

    /// Makes the requests of one export from each target's key and snapshot. Returns how many.
    pub fn export(&mut self, snapshots: impl Iterator<Item = (u64, Snapshot)>, time: Nanos) -> usize {
        let mut splitter = Splitter::new(&self.settings);
        for (target, snapshot) in snapshots {
            if self.is_delta() {
                splitter.add(&self.account.ledgers.entry(target).or_default().advance(&snapshot));
            } else {
                splitter.add(&snapshot);
            }
        }
        let requests = splitter.finish();
        let made = requests.len();
        enqueue(&mut self.queue, requests, &mut self.account.next_sequence, time);
        (self.account.exported, self.is_behind) = (time, false);
        made
    }

    pub fn shed(&mut self) -> Vec<Batch> {
        if self.is_delta() { Vec::new() } else { self.queue.shed(self.settings.max_queue_bytes) }
    }

    /// The lane holds one export. A newer one replaces it only where that loses no total.
    pub fn export_health(&mut self, snapshot: &Snapshot, time: Nanos) {
        if !self.is_delta() && self.troubles[1].is_some() {
            self.health = Queue::default();
        }
        if self.health.is_empty() {
            let mut splitter = Splitter::new(&self.settings);
            if self.is_delta() {
                splitter.add(&self.health_ledger.advance(snapshot));
            } else {
                splitter.add(snapshot);
            }
            enqueue(&mut self.health, splitter.finish(), &mut self.health_sequence, time);
        }
    }

    /// The lanes take turns, so neither can starve the other.
    pub fn next_attempt(&mut self) -> Option<Attempt> {
        let is_health = !self.health.is_empty() && (self.queue.is_empty() || !self.health_went_last);
        let batch = if is_health { &self.health } else { &self.queue }.front()?;
        self.health_went_last = is_health && !self.queue.is_empty();
        Some(Attempt { payload: batch.payload.clone(), sequence: batch.sequence, is_health })
    }

    /// Returns the request if it is done with.
    pub fn settle(&mut self, attempt: &Attempt, outcome: &Outcome) -> Option<Batch> {
        let (name, is_refusal) = match outcome {
            Outcome::Accepted | Outcome::Partial { rejected: 0, .. } => ("accepted", false),
            Outcome::Partial { .. } => ("partial", true),
            Outcome::Rejected { .. } => ("rejected", true),
            Outcome::Retry { .. } => ("retry", false),
        };
        *self.outcomes.entry(name).or_default() += 1;
        if matches!(outcome, Outcome::Retry { .. }) {
            return None;
        }
        if attempt.is_health {
            return self.health.pop(attempt.sequence);
        }
        let batch = self.queue.pop(attempt.sequence)?;
        if is_refusal {
            self.refused = batch.time;
        }
        if self.queue.front().is_none_or(|next| next.time != batch.time) {
            self.last_whole = batch.time;
        }
        Some(batch)
    }
}

fn enqueue(queue: &mut Queue, requests: Vec<Request>, next_sequence: &mut u64, time: Nanos) {
    for Request { payload, points } in requests {
        queue.push(Batch { sequence: *next_sequence, time, items: points as u64, payload });
        *next_sequence = next_sequence.saturating_add(1);
    }
}
