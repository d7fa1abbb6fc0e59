//! Reworks what is queued, so that the backend gets it in time and within its limits. Totals are kept.
//!
//! A backlog always goes oldest first: Prometheus refuses a sample that is older than one it has, and
//! backends that turn totals into deltas misread one. So the newest totals are brought forward by
//! downsampling what is ahead of them, evenly, to as many exports as there is time for.

use std::time::Duration;

use super::Outbox;
use crate::export::attempt::Lane;
use crate::export::decode;
use crate::export::merge::Merger;
use crate::export::queue::{Export, History, Request};
use crate::model::Nanos;
use crate::model::drops::{DropCounts, DropReason};
use crate::model::time::nanos;

impl Outbox {
    /// The newest export is wanted within this time.
    pub fn set_deadline(&mut self, now: Nanos, within: Duration) {
        self.catch_up.set_deadline(now, within);
    }

    /// For when the backend has just judged a request of the export `answered`.
    pub(super) fn keep_pace(&mut self, answered: u64, dropped: &mut DropCounts) {
        if !self.queue.has_backlog() {
            self.catch_up.reset();
            return;
        }
        let is_under_way = self.queue.front().is_some_and(|request| request.export.number == answered);
        // Without a deadline an export is finished, or a slow backend would never get its last targets.
        if is_under_way && !self.catch_up.has_deadline() {
            return;
        }
        let exports = self.queue.exports().len();
        let round_trips = self.queue.iter().len().div_ceil(exports).div_ceil(self.max_in_flight());
        let affordable = self.catch_up.affordable_exports(round_trips);
        if !is_under_way || affordable == 1 {
            self.downsample(exports.div_ceil(affordable), dropped);
        }
    }

    /// For when the backend has rejected a cumulative request, perhaps as too old. The method is
    /// bisection, which finds the oldest that it takes in a few requests.
    pub(super) fn skip_older_half(&mut self, dropped: &mut DropCounts) {
        let exports = self.queue.exports().len();
        if exports > 2 {
            self.downsample(exports / 2 + 1, dropped);
        }
    }

    /// Makes one export of the oldest `count`, or of fewer if one of them closes its streams.
    fn downsample(&mut self, count: usize, dropped: &mut DropCounts) {
        let mut numbers = self.queue.exports();
        numbers.truncate(count);
        if let Some(closing) = numbers.iter().position(|number| self.state.closing_exports.contains(number)) {
            numbers.truncate(closing + 1);
        }
        let &[first, .., last] = numbers.as_slice() else { return };
        if self.queue.front().is_some_and(|request| !request.export.is_delta()) {
            for request in self.queue.take(|request| request.export.number < last) {
                self.remove_from_disk(request.sequence);
                dropped.add(DropReason::Superseded, request.items);
            }
            self.incomplete_export = Some(first);
            return;
        }
        // Whatever a backend said of a request, it can only recognise a repeat that is unchanged.
        let is_mergeable = |request: &Request| {
            request.export.number <= last && request.history == History::Untried && !request.is_in_flight
        };
        let has_several =
            self.queue.iter().any(|request| request.export.number < last && is_mergeable(request));
        if has_several && self.open.is_none() {
            let old = self.queue.take(is_mergeable);
            self.merge(&old, None, dropped);
        }
    }

    pub(super) fn oldest_allowed_delta(&self, now: Nanos) -> Nanos {
        now.saturating_sub(nanos(self.settings.max_delta_age))
    }

    /// Once a delta is too old for the backend, those in the queue become one that ends now.
    pub(super) fn merge_aged_deltas(&mut self, now: Nanos, dropped: &mut DropCounts) {
        let oldest_allowed = self.oldest_allowed_delta(now);
        let closed = self.state.closing_exports.last().copied();
        let is_mergeable = |request: &Request| {
            request.export.is_delta()
                && closed.is_none_or(|closed| request.export.number > closed)
                && request.history != History::Unconfirmed
                && !request.is_in_flight
        };
        let oldest = self.queue.iter().find(|request| is_mergeable(request));
        if self.open.is_some() || oldest.is_none_or(|request| request.export.timestamp >= oldest_allowed) {
            return;
        }
        self.state.timestamp = self.spacing.after(self.state.timestamp, now);
        for tracker in self.state.trackers.values_mut() {
            tracker.extend_to(self.state.timestamp);
        }
        let old = self.queue.take(is_mergeable);
        self.merge(&old, Some(self.state.timestamp), dropped);
    }

    /// Queues the sum of `old` in the place of its newest export. Each series ends at `end`, if given.
    fn merge(&mut self, old: &[Request], end: Option<Nanos>, dropped: &mut DropCounts) {
        let (Some(oldest), Some(newest)) = (old.first(), old.last()) else { return };
        let mut merger = Merger::default();
        for request in old {
            match decode::snapshots(&request.payload) {
                Ok(snapshots) => {
                    for snapshot in snapshots {
                        merger.add(snapshot);
                    }
                }
                Err(_) => dropped.add(DropReason::Rejected, request.items),
            }
        }
        if let Some(end) = end {
            merger.extend_to(end);
        }
        let mut splitter = self.splitter(newest.export.temporality);
        for snapshot in merger.finish() {
            splitter.add(&snapshot);
        }
        // A series that has stopped keeps its own time, so the sum is as old as its oldest part.
        let export = Export { timestamp: end.unwrap_or(oldest.export.timestamp), ..newest.export };
        let first_new = self.state.next_sequence;
        self.queue.push(&mut self.state.next_sequence, export, splitter.finish(), History::Untried);
        if oldest.export.number < export.number {
            self.incomplete_export = Some(oldest.export.number);
        }
        let exports = old.chunk_by(|a, b| a.export.number == b.export.number).count();
        dropped.add(DropReason::ExportsMerged, exports as u64 - 1);
        self.save_replacements(old, first_new);
    }

    /// Splits the requests of the lane's first export that the backend would refuse for their size.
    pub(super) fn split_oversized(&mut self, lane: Lane, dropped: &mut DropCounts) {
        let max_bytes = self.flow.max_request_bytes();
        let queue = self.queue_mut(lane);
        let Some(first) = queue.front().map(|request| request.export.number) else { return };
        let old = queue.take(|request| request.export.number == first && is_oversized(request, max_bytes));
        let first_new = self.state.next_sequence;
        for request in &old {
            let Ok(snapshots) = decode::snapshots(&request.payload) else {
                dropped.add(DropReason::Rejected, request.items);
                continue;
            };
            let mut splitter = self.splitter(request.export.temporality);
            for snapshot in &snapshots {
                splitter.add(snapshot);
            }
            let (queue, next_sequence) = match lane {
                Lane::Health => (&mut self.health.queue, &mut self.health.next_sequence),
                Lane::Main | Lane::Probe => (&mut self.queue, &mut self.state.next_sequence),
            };
            queue.push(next_sequence, request.export, splitter.finish(), request.history);
        }
        if lane == Lane::Main {
            self.save_replacements(&old, first_new);
        }
    }
}

pub(super) fn is_oversized(request: &Request, max_bytes: usize) -> bool {
    request.items > 1 && request.payload.plain_len() > max_bytes
}
