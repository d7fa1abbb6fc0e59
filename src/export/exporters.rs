//! Everything that waits for a backend. It is told the time and does no I/O, so tests can drive it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::attempt::{Attempt, Next, Route, Wakeups};
use super::forwarder::Forwarder;
use super::outbox::{ExporterStatus, Outbox};
use super::source::Source;
use super::transport::{Outcome, Signal};
use crate::model::drops::DropCounts;
use crate::model::time::MILLISECOND;
use crate::model::{Nanos, Snapshot};
use crate::state::Writer;

/// It has no exporters until [`Self::configure`].
#[derive(Default)]
pub struct Exporters {
    /// In the order of the settings.
    pub(super) outboxes: Vec<Outbox>,
    /// For spans and events.
    pub(super) forwarders: BTreeMap<Route, Forwarder>,
    pub(super) writer: Option<Writer>,
    pub(super) last_export: Nanos,
    pub(super) dropped: DropCounts,
    pub(super) wakeups: Rc<Wakeups>,
    /// What all queues together may hold, if the process has a budget.
    memory_room: Option<usize>,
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

    /// Opens an export for every exporter that has room. Until [`Self::finish_export`], targets may be added
    /// and requests sent, but no other export opened and no settings changed.
    pub fn open_export(&mut self, time: Nanos) {
        let room = self.room_of_a_queue();
        for outbox in &mut self.outboxes {
            outbox.begin_export(time, room, &mut self.dropped);
        }
    }

    /// Whether a delta exporter that had to leave exports out has emptied its queue.
    pub fn can_catch_up(&self) -> bool {
        self.outboxes.iter().any(Outbox::can_catch_up)
    }

    /// Opens an export for those exporters only, so that they need not wait for the next one.
    pub fn open_catch_up(&mut self, time: Nanos) {
        let room = self.room_of_a_queue();
        for outbox in self.outboxes.iter_mut().filter(|outbox| outbox.can_catch_up()) {
            outbox.begin_export(time, room, &mut self.dropped);
        }
    }

    pub fn add_target(&mut self, key: u64, target: &impl Source) {
        for outbox in &mut self.outboxes {
            outbox.add_target(key, target);
        }
    }

    /// Queues the open export.
    pub fn finish_export(&mut self) {
        let room = self.room_of_a_queue();
        for outbox in &mut self.outboxes {
            outbox.finish_export(room, &mut self.dropped);
        }
        self.wakeups.queued.notify_waiters();
    }

    fn room_of_a_queue(&self) -> usize {
        let queues = self.outboxes.len() + self.forwarders.len();
        self.memory_room.map_or(usize::MAX, |room| room / queues.max(1))
    }

    /// Caps all queues together, from their next export on. Each gets an equal share.
    pub fn set_memory_room(&mut self, bytes: usize) {
        self.memory_room = Some(bytes);
    }

    pub fn queued_bytes(&self) -> usize {
        let forwarded = self.forwarders.values().map(Forwarder::queued_bytes);
        self.outboxes.iter().map(Outbox::queued_bytes).chain(forwarded).sum()
    }

    /// Follows the clock back to `now`. Call it between the old streams' last export and the new ones' first.
    pub fn rewind(&mut self, now: Nanos) {
        self.last_export = self.last_export.min(now);
        for outbox in &mut self.outboxes {
            outbox.rewind(now);
        }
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
        self.forward(Signal::Traces, protobuf, spans, now);
    }

    /// Queues a logs request that holds `events` events, for each exporter that takes them.
    pub fn forward_events(&mut self, protobuf: &[u8], events: u64, now: Nanos) {
        self.forward(Signal::Logs, protobuf, events, now);
    }

    fn forward(&mut self, signal: Signal, protobuf: &[u8], items: u64, now: Nanos) {
        let room = self.room_of_a_queue();
        for (route, forwarder) in &mut self.forwarders {
            if items > 0 && route.signal() == signal {
                forwarder.push(protobuf, items, now, room, &mut self.dropped);
                self.wakeups.queued.notify_waiters();
            }
        }
    }

    /// Totals up to this time will reach every backend even if their target or series is forgotten.
    pub fn durable_until(&self) -> Nanos {
        self.outboxes.iter().map(Outbox::durable_until).min().unwrap_or(self.last_export)
    }

    /// Drops the delta trackers of targets that have been forgotten.
    pub fn retain_targets(&mut self, targets: &BTreeMap<u64, impl Source>) {
        for outbox in &mut self.outboxes {
            outbox.retain_targets(|key| targets.contains_key(&key));
        }
    }

    /// The routes that need a task. Those for metrics come first, in the order of the settings.
    pub fn routes(&self) -> Vec<Route> {
        let metrics = self.outboxes.iter().map(|outbox| Route::Metrics(outbox.slot));
        metrics.chain(self.forwarders.keys().copied()).collect()
    }

    /// For [`send_forever`](super::send_forever).
    pub fn wakeups(&self) -> Rc<Wakeups> {
        self.wakeups.clone()
    }

    /// The request of an attempt counts as in flight until [`Self::on_response`].
    pub fn next(&mut self, route: Route) -> Next {
        match route {
            Route::Metrics(slot) => {
                find(&mut self.outboxes, slot).map_or(Next::Idle, |outbox| outbox.next(&mut self.dropped))
            }
            Route::Spans | Route::Events(_) => {
                self.forwarders.get_mut(&route).map_or(Next::Idle, Forwarder::next)
            }
        }
    }

    pub fn on_response(&mut self, attempt: &Attempt, outcome: &Outcome, now: Nanos) {
        match attempt.route {
            Route::Metrics(slot) => {
                if let Some(outbox) = find(&mut self.outboxes, slot) {
                    outbox.on_response(attempt, outcome, now, &mut self.dropped);
                }
            }
            Route::Spans | Route::Events(_) => {
                if let Some(forwarder) = self.forwarders.get_mut(&attempt.route) {
                    forwarder.on_response(attempt, outcome, &mut self.dropped);
                }
            }
        }
    }

    /// For a route whose task was stopped with requests in flight.
    pub fn abandon_attempts(&mut self, route: Route) {
        match route {
            Route::Metrics(slot) => {
                if let Some(outbox) = find(&mut self.outboxes, slot) {
                    outbox.abandon_attempts();
                }
            }
            Route::Spans | Route::Events(_) => {
                if let Some(forwarder) = self.forwarders.get_mut(&route) {
                    forwarder.abandon_attempts();
                }
            }
        }
    }

    /// The newest export is wanted within this time, so a backlog ahead of it may have to be downsampled.
    pub fn set_deadline(&mut self, now: Nanos, within: Duration) {
        for outbox in &mut self.outboxes {
            outbox.set_deadline(now, within);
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

    /// Whether no span or event waits.
    pub fn has_forwarded_all(&self) -> bool {
        self.forwarders.values().all(Forwarder::is_empty)
    }

    pub fn status(&self, now: Nanos) -> Vec<ExporterStatus> {
        self.outboxes.iter().map(|outbox| outbox.status(now)).collect()
    }

    pub fn has_backlog_or_error(&self) -> bool {
        self.outboxes.iter().any(Outbox::has_backlog_or_error)
    }

    pub fn dropped(&self) -> &DropCounts {
        &self.dropped
    }
}

fn find(outboxes: &mut [Outbox], slot: u64) -> Option<&mut Outbox> {
    outboxes.iter_mut().find(|outbox| outbox.slot == slot)
}
