//! Turns the targets' totals into queued requests.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Outbox;
use crate::config::{Exporter, Temporality};
use crate::export::queue::{Export, History, Queue};
use crate::export::source::Source;
use crate::export::split::Splitter;
use crate::model::drops::{DropCounts, DropReason};
use crate::model::time::{MILLISECOND, SECOND, nanos};
use crate::model::{Nanos, Snapshot};

/// Datadog rounds times to the second, and of two points in one keeps the later.
const DELTA_SPACING: Duration = Duration::from_secs(1);
/// Google Cloud refuses points that are closer.
const EMPTY_DELTA_SPACING: Duration = Duration::from_secs(5);
/// However many flushes come, no point is further ahead of the clock. Backends allow five minutes or more.
const MAX_LEAD: Nanos = 60 * SECOND;

/// The least time between two points of a series, when a flush or a shutdown follows an export closely.
#[derive(Default)]
pub struct Spacing {
    any_point: Nanos,
    empty_delta: Nanos,
}

impl Spacing {
    pub fn new(settings: &Exporter, interval: Duration) -> Self {
        let least = settings.min_spacing.unwrap_or(match settings.temporality {
            Temporality::Delta => DELTA_SPACING,
            Temporality::Cumulative => Duration::ZERO,
        });
        Self {
            // With a shorter interval, every point would be further ahead of the clock than the last.
            any_point: if least <= interval { nanos(least) } else { 0 },
            empty_delta: nanos(EMPTY_DELTA_SPACING.min(interval / 2)),
        }
    }

    /// The time for the points of an export that is made `now`.
    pub fn after(&self, last: Nanos, now: Nanos) -> Nanos {
        let spaced = last.saturating_add(self.any_point).min(now.saturating_add(MAX_LEAD));
        now.max(spaced).max(last.saturating_add(MILLISECOND))
    }
}

/// An export that has some of its targets. Until it is finished, the trackers are ahead of the queue, so
/// the exporter's record must not be saved.
pub struct OpenExport {
    time: Nanos,
    timestamp: Nanos,
    /// Targets that retired before this are left out: the exporter has their last totals.
    covered_until: Nanos,
    splitter: Splitter,
}

impl Outbox {
    /// Whether an export was left out, and there is room for it now.
    pub fn can_catch_up(&self) -> bool {
        self.is_behind && self.queue.is_empty()
    }

    /// Opens an export if there is room. `room` is this queue's share of the process's memory.
    pub fn begin_export(&mut self, time: Nanos, room: usize, dropped: &mut DropCounts) {
        self.remove_replaced();
        self.merge_aged_deltas(time, dropped);
        let is_full = !self.queue.is_empty() && self.queue.bytes() >= self.settings.max_queue_bytes.min(room);
        self.is_behind = self.state.is_delta() && is_full;
        if self.is_behind {
            self.report_full(DropReason::ExportsMerged, 1, dropped);
        } else {
            self.open_export(time);
        }
    }

    fn open_export(&mut self, time: Nanos) {
        self.open = Some(OpenExport {
            time,
            timestamp: self.spacing.after(self.state.timestamp, time),
            covered_until: self.covered_until(),
            splitter: self.splitter(self.state.temporality),
        });
    }

    pub(super) fn splitter(&self, temporality: Temporality) -> Splitter {
        Splitter::new(&self.settings, temporality, self.flow.max_request_bytes())
    }

    /// Adds a target to the open export, if there is one.
    pub fn add_target(&mut self, key: u64, target: &impl Source) {
        let Some(open) = &mut self.open else { return };
        if target.retired_since().is_some_and(|since| since < open.covered_until) {
            return;
        }
        let mut snapshot = target.snapshot(self.state.layout, open.timestamp);
        if self.state.is_delta() {
            let tracker = self.state.trackers.entry(key).or_default();
            tracker.start_no_earlier_than(self.state.timestamp);
            snapshot = tracker.advance(&snapshot, self.spacing.empty_delta);
        } else if let Some(tracker) = self.state.trackers.get_mut(&key) {
            tracker.subtract_from(&mut snapshot);
        }
        target.drop_namesakes(&mut snapshot, self.settings.naming());
        open.splitter.add(&snapshot);
        if self.settings.sends_staleness_markers() {
            open.splitter.add(&self.gauges.ended(key, &snapshot));
        }
    }

    /// Queues the open export, if there is one.
    pub fn finish_export(&mut self, room: usize, dropped: &mut DropCounts) {
        let Some(first_new) = self.queue_open_export() else { return };
        self.save(first_new);
        let closing = &self.state.closing_exports;
        let is_superseded = |export: &Export| !export.is_delta() && !closing.contains(&export.number);
        for request in self.queue.drop_old_exports(self.settings.max_queue_bytes.min(room), is_superseded) {
            self.remove_from_disk(request.sequence);
            self.report_full(DropReason::QueueFull, request.items, dropped);
        }
    }

    /// Returns the sequence number of its first request.
    fn queue_open_export(&mut self) -> Option<u64> {
        let OpenExport { time, timestamp, splitter, .. } = self.open.take()?;
        let number = self.state.next_sequence;
        let export = Export { number, time, timestamp, temporality: self.state.temporality };
        self.queue.push(&mut self.state.next_sequence, export, splitter.finish(), History::Untried);
        self.state.exported = time;
        self.state.timestamp = timestamp;
        if self.queue.is_empty() {
            self.last_answered = time;
        } else {
            self.backlog_since.get_or_insert(time);
        }
        Some(number)
    }

    pub fn must_change_form(&self) -> bool {
        self.state.temporality != self.settings.temporality || self.state.layout != self.settings.histograms
    }

    /// Queues all that is counted so far in the old temporality and layout, even if the queue is full. The
    /// new form then carries only what comes after, so that no amount is lost and none arrives in both.
    pub fn change_form(
        &mut self,
        targets: &BTreeMap<u64, impl Source>,
        time: Nanos,
        dropped: &mut DropCounts,
    ) {
        self.merge_aged_deltas(time, dropped);
        let first_new = self.state.next_sequence;
        let has_new_temporality = self.state.temporality != self.settings.temporality;
        // Whole totals can change their buckets at any time.
        if has_new_temporality || self.state.is_delta() || !self.state.trackers.is_empty() {
            self.open_export(time);
            for (key, target) in targets {
                self.add_target(*key, target);
            }
            self.queue_open_export();
            self.close_streams();
            self.is_behind = false;
            for (key, target) in targets {
                let snapshot = target.snapshot(self.settings.histograms, self.state.timestamp);
                let tracker = self.state.trackers.entry(*key).or_default();
                if has_new_temporality || self.settings.temporality == Temporality::Cumulative {
                    tracker.restart_from(&snapshot);
                } else {
                    tracker.change_layout(&snapshot);
                }
            }
        }
        self.state.temporality = self.settings.temporality;
        self.state.layout = self.settings.histograms;
        self.save(first_new);
    }

    /// No later export will stand in for the newest one, or be merged with it.
    pub(super) fn close_streams(&mut self) {
        self.state.closing_exports.extend(self.queue.back().map(|request| request.export.number));
    }

    /// A newer export replaces one that waits only if it is cumulative, since that loses no total.
    pub fn export_health(&mut self, snapshot: &Snapshot, time: Nanos) {
        let temporality = self.state.temporality;
        let mut splitter = self.splitter(temporality);
        let is_failing = self.errors().next().is_some();
        let health = &mut self.health;
        if temporality == Temporality::Cumulative && is_failing && health.queue.in_flight() == 0 {
            health.queue = Queue::default();
        }
        if !health.queue.is_empty() {
            return;
        }
        health.timestamp = self.spacing.after(health.timestamp, snapshot.time);
        let mut snapshot = Snapshot { time: health.timestamp, ..snapshot.clone() };
        if temporality == Temporality::Delta {
            snapshot = health.tracker.advance(&snapshot, self.spacing.empty_delta);
        }
        splitter.add(&snapshot);
        let export = Export { number: health.next_sequence, time, timestamp: health.timestamp, temporality };
        health.queue.push(&mut health.next_sequence, export, splitter.finish(), History::Untried);
    }
}
