//! What one exporter has yet to deliver.
//!
//! - A point that the backend may have never changes, so a resent point equals the first.
//! - A full cumulative queue drops old exports; a full delta queue takes no more, so that the next
//!   delta covers the whole wait. Either way totals are kept.
//! - The sidecar's own metrics have a lane of their own, so news of a backlog does not wait in it.

mod backlog;
mod catch_up;
mod exporting;
mod report;
mod sending;
mod storage;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use catch_up::CatchUp;
use exporting::{OpenExport, Spacing};
pub use report::ExporterStatus;
use sending::Flow;

use super::delta::DeltaTracker;
use super::exporter_state::ExporterState;
use super::queue::Queue;
use super::staleness::Gauges;
use crate::config::{Destination, Exporter};
use crate::model::Nanos;
use crate::model::drops::DropCounts;
use crate::model::time::nanos;
use crate::state::Writer;

pub struct Outbox {
    /// Names it in the state folder, whatever its place in the settings.
    pub slot: u64,
    pub state: ExporterState,
    settings: Exporter,
    /// That of `settings`, for attempts to share.
    destination: Rc<Destination>,
    /// Between exports.
    interval: Nanos,
    spacing: Spacing,
    queue: Queue,
    writer: Option<Writer>,
    open: Option<OpenExport>,
    gauges: Gauges,
    flow: Flow,
    catch_up: CatchUp,
    health: HealthLane,
    /// What went wrong with the latest attempt from `queue`.
    error: Option<String>,
    /// An export was left out for want of room.
    is_behind: bool,
    /// When the queue was last empty, if it is not now.
    backlog_since: Option<Nanos>,
    /// The time of the latest export that the backend refused, whole or in part.
    last_refused: Nanos,
    /// The time of the latest export whose requests the backend has all judged.
    last_answered: Nanos,
    /// The latest export of which some requests were given up unjudged.
    incomplete_export: Option<u64>,
    /// Every request that was removed from the state folder has a lower sequence number.
    removed_below: u64,
    /// Every request that replaces one of `state.replaced` has a lower sequence number.
    replacements_below: u64,
    /// The saved record says which requests the backend does not have, so none of them may be sent.
    lists_refusals: bool,
    /// Attempts, by outcome.
    attempts: BTreeMap<&'static str, u64>,
}

/// Holds at most one export of the sidecar's own metrics, in memory only.
#[derive(Default)]
struct HealthLane {
    queue: Queue,
    tracker: DeltaTracker,
    next_sequence: u64,
    /// Of its latest export.
    timestamp: Nanos,
    /// What went wrong with the latest attempt from this lane.
    error: Option<String>,
    /// It had the latest turn.
    went_last: bool,
}

impl Outbox {
    /// Call [`Self::configure`] before it is used.
    pub fn new(
        slot: u64,
        settings: Exporter,
        state: ExporterState,
        queue: Queue,
        writer: Option<Writer>,
    ) -> Self {
        Self {
            slot,
            backlog_since: queue.front().map(|request| request.export.time),
            last_answered: if queue.is_empty() { state.exported } else { 0 },
            lists_refusals: !state.refused.is_empty(),
            destination: Rc::new(settings.destination.clone()),
            state,
            settings,
            interval: 0,
            spacing: Spacing::default(),
            queue,
            writer,
            open: None,
            gauges: Gauges::default(),
            flow: Flow::default(),
            catch_up: CatchUp::default(),
            health: HealthLane::default(),
            error: None,
            is_behind: false,
            last_refused: 0,
            incomplete_export: None,
            removed_below: 0,
            replacements_below: 0,
            attempts: ["accepted", "partial", "rejected", "retry"].map(|outcome| (outcome, 0)).into(),
        }
    }

    /// Takes new settings, except for temporality and layout, which wait for [`Self::change_form`].
    pub fn configure(
        &mut self,
        settings: &Exporter,
        interval: Duration,
        now: Nanos,
        dropped: &mut DropCounts,
    ) {
        if self.settings.destination != settings.destination {
            self.flow.forget_backend();
            self.destination = Rc::new(settings.destination.clone());
        }
        self.settings = settings.clone();
        self.interval = nanos(interval);
        self.spacing = Spacing::new(settings, interval);
        self.recall_refusals();
        self.merge_aged_deltas(now, dropped);
        self.save(self.state.next_sequence);
    }

    /// The backend has answered for all totals up to this time.
    fn answered_until(&self) -> Nanos {
        if self.queue.is_empty() { self.state.exported } else { self.last_answered }
    }

    /// Totals up to this time need no further export. A queued delta is never dropped; a cumulative
    /// request can be.
    fn covered_until(&self) -> Nanos {
        if self.state.is_delta() { self.state.exported } else { self.last_answered }
    }

    /// Totals up to this time will arrive even if their target is forgotten and the process then dies.
    pub fn durable_until(&self) -> Nanos {
        let first_unwritten = self.writer.as_ref().and_then(|writer| writer.first_unwritten(self.slot));
        match first_unwritten {
            Some(first) if self.state.is_delta() => {
                let newest_written = self.queue.iter().rfind(|request| request.sequence < first);
                newest_written.map_or(self.answered_until(), |request| request.export.time)
            }
            _ => self.covered_until(),
        }
    }

    /// Whether the backend has answered for both lanes, up to the export at `time`.
    pub fn is_answered(&self, time: Nanos) -> bool {
        self.answered_until() >= time
            && self.health.queue.front().is_none_or(|request| request.export.time > time)
    }

    pub fn queued_bytes(&self) -> usize {
        self.queue.bytes() + self.health.queue.bytes()
    }

    pub fn retain_targets(&mut self, is_known: impl Fn(u64) -> bool) {
        self.state.trackers.retain(|target, _| is_known(*target));
        self.gauges.retain_targets(is_known);
    }

    /// Follows the clock back. What is queued keeps its points, and is never joined with what follows.
    pub fn rewind(&mut self, now: Nanos) {
        self.close_streams();
        let Self { state, health, last_refused, last_answered, backlog_since, .. } = self;
        let times =
            [&mut state.exported, &mut state.timestamp, &mut health.timestamp, last_refused, last_answered];
        for time in times.into_iter().chain(backlog_since) {
            *time = now.min(*time);
        }
        for tracker in state.trackers.values_mut().chain([&mut health.tracker]) {
            tracker.rewind(now);
        }
        self.queue.rewind(now);
        self.health.queue.rewind(now);
        self.save(self.state.next_sequence);
    }
}
