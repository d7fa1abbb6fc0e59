//! Everything that waits for a backend. It is told the time and does no I/O, so tests can drive it.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::attempt::{Attempt, Next, Route, Wakeups};
use super::forwarder::Forwarder;
use super::outbox::{ExporterStatus, Outbox};
use super::transport::Outcome;
use crate::config::Layout;
use crate::model::drops::DropCounts;
use crate::model::time::MILLISECOND;
use crate::model::{Nanos, Snapshot};
use crate::state::Writer;

/// A target, as far as exporting needs to know it.
pub trait Source {
    /// Its running totals.
    fn snapshot(&self, layout: Layout, time: Nanos) -> Snapshot;
    /// When it left the settings or discovery, if it has. Its totals no longer change.
    fn retired_since(&self) -> Option<Nanos>;
}

/// It has no exporters until [`Self::configure`].
#[derive(Default)]
pub struct Exporters {
    /// In the order of the settings.
    pub(super) outboxes: Vec<Outbox>,
    pub(super) forwarder: Forwarder,
    pub(super) writer: Option<Writer>,
    pub(super) last_export: Nanos,
    pub(super) dropped: DropCounts,
    wakeups: Rc<Wakeups>,
}

impl Exporters {
    /// The time of the latest export.
    pub fn last_export(&self) -> Nanos {
        self.last_export
    }

    /// Gives out the time for a new export. Prometheus keeps milliseconds and refuses two values for
    /// one time, so it is at least a millisecond after the last.
    pub fn begin_export(&mut self, now: Nanos) -> Nanos {
        self.last_export = now.max(self.last_export.saturating_add(MILLISECOND));
        self.last_export
    }

    /// Queues the targets' totals for every exporter that has room.
    pub fn export(&mut self, targets: &BTreeMap<u64, impl Source>, time: Nanos) {
        for outbox in &mut self.outboxes {
            export_to(outbox, targets, time, &mut self.dropped);
        }
        self.wakeups.queued.notify_waiters();
    }

    /// Whether a delta exporter that had to leave exports out has emptied its queue.
    pub fn can_catch_up(&self) -> bool {
        self.outboxes.iter().any(Outbox::can_catch_up)
    }

    /// An export for those exporters only, so that they need not wait for the next one.
    pub fn catch_up(&mut self, targets: &BTreeMap<u64, impl Source>, time: Nanos) {
        for outbox in self.outboxes.iter_mut().filter(|outbox| outbox.can_catch_up()) {
            export_to(outbox, targets, time, &mut self.dropped);
        }
        self.wakeups.queued.notify_waiters();
    }

    /// Queues the sidecar's own metrics for every exporter.
    pub fn export_health(&mut self, snapshot: &Snapshot, time: Nanos) {
        for outbox in &mut self.outboxes {
            outbox.export_health(snapshot, time);
        }
        self.wakeups.queued.notify_waiters();
    }

    /// Queues a trace request that holds `spans` spans, if `spans.forward` is set.
    pub fn forward_spans(&mut self, protobuf: &[u8], spans: u64, now: Nanos) {
        if spans > 0 && self.forwarder.destination.is_some() {
            self.forwarder.push(protobuf, spans, now, &mut self.dropped);
            self.wakeups.queued.notify_waiters();
        }
    }

    /// Totals up to this time will reach every backend even if their target or series is forgotten.
    pub fn durable_until(&self) -> Nanos {
        self.outboxes.iter().map(Outbox::durable_until).min().unwrap_or(self.last_export)
    }

    /// Drops the delta trackers of targets that have been forgotten.
    pub fn retain_targets(&mut self, targets: &BTreeMap<u64, impl Source>) {
        for outbox in &mut self.outboxes {
            outbox.state.trackers.retain(|key, _| targets.contains_key(key));
        }
    }

    /// The routes that need a task. Those for metrics come first, in the order of the settings.
    pub fn routes(&self) -> Vec<Route> {
        let mut routes: Vec<_> = self.outboxes.iter().map(|outbox| Route::Metrics(outbox.slot)).collect();
        if self.forwarder.destination.is_some() || !self.forwarder.is_empty() {
            routes.push(Route::Spans);
        }
        routes
    }

    /// For [`send_forever`](super::send_forever).
    pub fn wakeups(&self) -> Rc<Wakeups> {
        self.wakeups.clone()
    }

    pub fn next(&mut self, route: Route) -> Next {
        match route {
            Route::Metrics(slot) => find(&mut self.outboxes, slot).map_or(Next::Idle, Outbox::next),
            Route::Spans => self.forwarder.next(&mut self.dropped),
        }
    }

    pub fn on_response(&mut self, attempt: &Attempt, outcome: &Outcome) {
        match attempt.route {
            Route::Metrics(slot) => {
                if let Some(outbox) = find(&mut self.outboxes, slot) {
                    outbox.on_response(attempt, outcome, &mut self.dropped);
                }
            }
            Route::Spans => self.forwarder.on_response(attempt, outcome, &mut self.dropped),
        }
    }

    /// Has every route that is backing off try again now.
    pub fn cancel_backoff(&self) {
        self.wakeups.backoff_cancelled.notify_waiters();
    }

    /// Whether every backend has answered, up to the export at `time`.
    pub fn is_answered(&self, time: Nanos) -> bool {
        self.outboxes.iter().all(|outbox| outbox.is_answered(time))
    }

    /// A line for each exporter whose backend has not taken all of the export at `time`.
    pub fn undelivered(&self, time: Nanos) -> Vec<String> {
        self.outboxes.iter().filter_map(|outbox| outbox.why_undelivered(time)).collect()
    }

    pub fn has_queued_spans(&self) -> bool {
        !self.forwarder.is_empty()
    }

    pub fn status(&self, now: Nanos) -> Vec<ExporterStatus> {
        self.outboxes.iter().map(|outbox| outbox.status(now)).collect()
    }

    pub fn dropped(&self) -> &DropCounts {
        &self.dropped
    }
}

fn find(outboxes: &mut [Outbox], slot: u64) -> Option<&mut Outbox> {
    outboxes.iter_mut().find(|outbox| outbox.slot == slot)
}

/// A retired target is left out once this exporter has its last totals.
fn export_to(
    outbox: &mut Outbox,
    targets: &BTreeMap<u64, impl Source>,
    time: Nanos,
    dropped: &mut DropCounts,
) {
    let covered_until = outbox.covered_until();
    let layout = outbox.settings.histograms;
    let snapshots = targets
        .iter()
        .filter(|(_, target)| target.retired_since().is_none_or(|since| since >= covered_until))
        .map(|(key, target)| (*key, target.snapshot(layout, time)));
    outbox.export(snapshots, time, dropped);
}
