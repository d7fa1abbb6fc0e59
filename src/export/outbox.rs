//! What one exporter has yet to deliver.
//!
//! - A request never changes once it is made, so a resent point equals the first.
//! - A full cumulative queue drops old exports; a full delta queue takes no more, so that the next
//!   delta covers the whole wait. Either way totals are kept.
//! - The sidecar's own metrics have a lane of their own, so news of a backlog does not wait in it.

use std::collections::BTreeMap;

use serde::Serialize;
use tracing::{info, warn};

use super::attempt::{Attempt, Lane, Next, Route};
use super::delta::DeltaTracker;
use super::exporter_state::ExporterState;
use super::queue::{Queue, Request};
use super::split::Splitter;
use super::transport::Outcome;
use crate::config::Exporter;
use crate::model::drops::{DropCounts, DropReason};
use crate::model::time::seconds;
use crate::model::{Nanos, Snapshot};
use crate::state::Writer;

/// An exporter's entry in `/status`.
#[derive(Debug, Default, Serialize)]
pub struct ExporterStatus {
    pub endpoint: String,
    pub error: Option<String>,
    /// Attempts, by outcome.
    pub requests: BTreeMap<&'static str, u64>,
    pub queued_requests: usize,
    pub queued_bytes: usize,
    pub queue_age_seconds: f64,
}

pub struct Outbox {
    /// Names it in the state folder, whatever its place in the settings.
    pub slot: u64,
    /// Its place in the settings, which names it in the log.
    pub index: usize,
    pub settings: Exporter,
    pub state: ExporterState,
    queue: Queue,
    writer: Option<Writer>,
    /// What went wrong with the latest attempt from `queue`.
    error: Option<String>,
    /// An export was left out for want of room.
    is_behind: bool,
    /// The time of the latest export that the backend refused, whole or in part.
    last_refused: Nanos,
    /// The time of the latest export whose requests have all been answered.
    last_answered: Nanos,
    /// Attempts, by outcome.
    attempts: BTreeMap<&'static str, u64>,
    health: HealthLane,
}

/// Holds at most one export of the sidecar's own metrics, in memory only.
#[derive(Default)]
struct HealthLane {
    queue: Queue,
    tracker: DeltaTracker,
    next_sequence: u64,
    /// What went wrong with the latest attempt from this lane.
    error: Option<String>,
    /// It has had its turn while the main lane waited.
    went_last: bool,
}

impl Outbox {
    pub fn new(
        slot: u64,
        settings: Exporter,
        state: ExporterState,
        queue: Queue,
        writer: Option<Writer>,
    ) -> Self {
        Self {
            slot,
            index: 0,
            settings,
            state,
            queue,
            writer,
            error: None,
            is_behind: false,
            last_refused: 0,
            last_answered: 0,
            attempts: ["accepted", "partial", "rejected", "retry"].map(|outcome| (outcome, 0)).into(),
            health: HealthLane::default(),
        }
    }

    /// The backend has answered for all totals up to this time.
    fn answered_until(&self) -> Nanos {
        if self.queue.is_empty() { self.state.exported } else { self.last_answered }
    }

    /// Totals up to this time need no further export. A queued delta is never dropped; a cumulative
    /// request can be.
    pub fn covered_until(&self) -> Nanos {
        if self.state.is_delta() { self.state.exported } else { self.answered_until() }
    }

    /// Totals up to this time will arrive even if their target is forgotten and the process then dies.
    pub fn durable_until(&self) -> Nanos {
        let first_unwritten = self.writer.as_ref().and_then(|writer| writer.first_unwritten(self.slot));
        match first_unwritten {
            Some(first) if self.state.is_delta() => {
                let newest_written = self.queue.iter().rfind(|request| request.sequence < first);
                newest_written.map_or(self.answered_until(), |request| request.time)
            }
            _ => self.covered_until(),
        }
    }

    /// Whether an export was left out, and there is room for it now.
    pub fn can_catch_up(&self) -> bool {
        self.is_behind && self.queue.is_empty()
    }

    /// Queues one export, made from each target's key and snapshot.
    pub fn export(
        &mut self,
        snapshots: impl Iterator<Item = (u64, Snapshot)>,
        time: Nanos,
        dropped: &mut DropCounts,
    ) {
        let is_full = !self.queue.is_empty() && self.queue.bytes() >= self.settings.max_queue_bytes;
        self.is_behind = self.state.is_delta() && is_full;
        if self.is_behind {
            self.report_full(DropReason::ExportsMerged, 1, dropped);
            return;
        }
        let mut splitter = Splitter::new(&self.settings);
        for (target, snapshot) in snapshots {
            if self.state.is_delta() {
                splitter.add(&self.state.trackers.entry(target).or_default().advance(&snapshot));
            } else {
                splitter.add(&snapshot);
            }
        }
        let older_requests = self.queue.iter().len();
        for part in splitter.finish() {
            self.queue.push_next(&mut self.state.next_sequence, time, part.points as u64, part.payload);
        }
        self.state.exported = time;
        if let Some(writer) = &self.writer {
            let requests = self.queue.iter().skip(older_requests);
            let requests = requests.map(|request| (request.sequence, request.into()));
            writer.save_exporter(self.slot, &(&self.state).into(), requests);
        }
        if !self.state.is_delta() {
            for request in self.queue.drop_old_exports(self.settings.max_queue_bytes) {
                self.remove_from_disk(&request);
                self.report_full(DropReason::QueueFull, request.items, dropped);
            }
        }
    }

    fn report_full(&self, reason: DropReason, count: u64, dropped: &mut DropCounts) {
        if dropped.of(reason) == 0 {
            warn!(
                "the queue of exporter {} is full, so time resolution is given up and totals are kept; \
                 raise max_queue_bytes to ride out longer outages",
                self.index
            );
        }
        dropped.add(reason, count);
    }

    /// A newer export replaces one that failed only if it is cumulative, since that loses no total.
    pub fn export_health(&mut self, snapshot: &Snapshot, time: Nanos) {
        let health = &mut self.health;
        if !self.state.is_delta() && health.error.is_some() {
            health.queue = Queue::default();
        }
        if !health.queue.is_empty() {
            return;
        }
        let mut splitter = Splitter::new(&self.settings);
        if self.state.is_delta() {
            splitter.add(&health.tracker.advance(snapshot));
        } else {
            splitter.add(snapshot);
        }
        for part in splitter.finish() {
            health.queue.push_next(&mut health.next_sequence, time, part.points as u64, part.payload);
        }
    }

    /// The lanes take turns, so neither can starve the other.
    pub fn next(&mut self) -> Next {
        let is_turn_of_health = self.queue.is_empty() || !self.health.went_last;
        if is_turn_of_health && let Some(request) = self.health.queue.front() {
            self.health.went_last = !self.queue.is_empty();
            return self.send(Lane::Health, request);
        }
        let Some(request) = self.queue.front() else { return Next::Idle };
        if let Some(writer) = &self.writer
            && !writer.is_sendable(self.slot, request.sequence)
        {
            return Next::WaitForDisk { writer: writer.clone(), slot: self.slot, sequence: request.sequence };
        }
        self.health.went_last = false;
        self.send(Lane::Main, request)
    }

    fn send(&self, lane: Lane, request: &Request) -> Next {
        Next::Send(Box::new(Attempt {
            destination: self.settings.destination.clone(),
            payload: request.payload.clone(),
            route: Route::Metrics(self.slot),
            lane,
            sequence: request.sequence,
        }))
    }

    /// Counts and logs the outcome. If it is final, the request leaves its queue and the state folder.
    pub fn on_response(&mut self, attempt: &Attempt, outcome: &Outcome, dropped: &mut DropCounts) {
        let (name, is_refusal) = match outcome {
            Outcome::Accepted | Outcome::Partial { rejected: 0, .. } => ("accepted", false),
            Outcome::Partial { .. } => ("partial", true),
            Outcome::Rejected { .. } => ("rejected", true),
            Outcome::Retry { .. } => ("retry", false),
        };
        *self.attempts.entry(name).or_default() += 1;
        self.set_error(attempt.lane, describe(outcome));
        if !outcome.is_final() {
            return;
        }
        let queue = match attempt.lane {
            Lane::Main => &mut self.queue,
            Lane::Health => &mut self.health.queue,
        };
        let Some(request) = queue.pop(attempt.sequence) else { return };
        dropped.add(DropReason::Rejected, outcome.rejected_of(request.items));
        if attempt.lane == Lane::Health {
            return;
        }
        self.remove_from_disk(&request);
        if is_refusal {
            self.last_refused = request.time;
        }
        if self.queue.front().is_none_or(|next| next.time != request.time) {
            self.last_answered = request.time;
        }
    }

    fn errors(&self) -> impl Iterator<Item = &str> {
        self.error.iter().chain(&self.health.error).map(String::as_str)
    }

    /// Logs an error when it begins, changes or ends.
    fn set_error(&mut self, lane: Lane, error: Option<String>) {
        // Counts and times in a backend's message change with every request.
        let without_digits = |text: &str| text.replace(|character: char| character.is_ascii_digit(), "");
        if let Some(error) = &error
            && self.errors().all(|logged| without_digits(logged) != without_digits(error))
        {
            warn!("{}: {error}", self.label());
        }
        let was_failing = self.errors().next().is_some();
        match lane {
            Lane::Main => self.error = error,
            Lane::Health => self.health.error = error,
        }
        if was_failing && self.errors().next().is_none() {
            info!("{} delivers again", self.label());
        }
    }

    fn label(&self) -> String {
        format!("exporter {} ({})", self.index, self.settings.destination.shown())
    }

    fn remove_from_disk(&self, request: &Request) {
        if let Some(writer) = &self.writer {
            writer.remove_request(self.slot, request.sequence);
        }
    }

    /// Whether the backend has answered for both lanes, up to the export at `time`.
    pub fn is_answered(&self, time: Nanos) -> bool {
        self.answered_until() >= time && self.health.queue.front().is_none_or(|request| request.time > time)
    }

    /// Why the export at `time` has not arrived whole, if it has not.
    pub fn why_undelivered(&self, time: Nanos) -> Option<String> {
        if self.answered_until() >= time && self.last_refused < time {
            return None;
        }
        let waits_for_disk = match (&self.writer, self.queue.front()) {
            (Some(writer), Some(request)) => !writer.is_sendable(self.slot, request.sequence),
            _ => false,
        };
        let why = match self.errors().next() {
            Some(error) => error,
            None if waits_for_disk => "state_dir is too slow; raise export.shutdown_timeout",
            None => "no answer in time; raise export.shutdown_timeout",
        };
        Some(format!("{} has not delivered: {why}", self.label()))
    }

    pub fn status(&self, now: Nanos) -> ExporterStatus {
        let oldest = self.queue.front().map_or(now, |request| request.time);
        ExporterStatus {
            endpoint: self.settings.destination.shown(),
            error: self.errors().next().map(str::to_owned),
            requests: self.attempts.clone(),
            queued_requests: self.queue.iter().len(),
            queued_bytes: self.queue.bytes(),
            queue_age_seconds: seconds(now.saturating_sub(oldest)),
        }
    }

    /// Gives up the backlog of an exporter that has left the settings.
    pub fn discard(self, dropped: &mut DropCounts) {
        let points = self.queue.items();
        if points > 0 {
            warn!("{points} undelivered points are dropped, since their exporter is gone from the settings");
            dropped.add(DropReason::ExporterRemoved, points);
        }
        if let Some(writer) = &self.writer {
            for request in self.queue.iter() {
                writer.remove_request(self.slot, request.sequence);
            }
            writer.remove_exporter(self.slot);
        }
    }
}

fn describe(outcome: &Outcome) -> Option<String> {
    match outcome {
        Outcome::Accepted => None,
        Outcome::Partial { rejected: 0, message } => Some(format!("the backend warns: {message}")),
        Outcome::Partial { rejected, message } => {
            Some(format!("the backend rejected {rejected} points, which are not sent again: {message}"))
        }
        Outcome::Retry { cause, .. } => Some(format!("the push will be tried again: {cause}")),
        Outcome::Rejected { cause } => Some(format!("the push is refused and not tried again: {cause}")),
    }
}
