//! Makes an export, and forgets what no exporter needs any more.

use super::Pipeline;
use crate::export::Outbox;
use crate::model::Nanos;
use crate::model::drops::DropReason;
use crate::model::time::{MILLISECOND, SECOND};
use crate::state::Copies;

/// Targets that are gone and whose last totals wait for a backend.
const MAX_RETIRED: usize = 1024;
/// A target that DNS leaves out briefly, or has yet to name after a restart, keeps its totals.
const RETIREMENT_GRACE: Nanos = 120 * SECOND;

impl Pipeline {
    /// Queues the present totals for every exporter that has room. Returns the export's time.
    pub fn export(&mut self, now: Nanos) -> Nanos {
        let time = self.begin_export(now);
        (0..self.outboxes.len()).for_each(|place| self.export_to(place, time));
        let secured = self.outboxes.iter().map(Outbox::secured).min().unwrap_or(time);
        self.targets.values_mut().for_each(|watched| watched.engine.after_export(secured));
        self.forget_retired(secured, time);
        self.store.iter_mut().for_each(|store| store.end_round());
        time
    }

    /// Stops waiting for spans, so that the next export has everything.
    pub fn release_all(&mut self) {
        self.targets.values_mut().for_each(|watched| watched.engine.release_all());
    }

    pub(super) fn begin_export(&mut self, now: Nanos) -> Nanos {
        // Prometheus keeps milliseconds, and refuses two values for one time.
        self.last_export = now.max(self.last_export.saturating_add(MILLISECOND));
        for (key, watched) in &mut self.targets {
            watched.engine.advance(now);
            watched.save(*key, &mut self.store, self.last_export, Copies::Both);
        }
        self.last_export
    }

    pub(super) fn export_to(&mut self, place: usize, time: Nanos) {
        let Some(outbox) = self.outboxes.get_mut(place) else { return };
        if !outbox.has_room() {
            outbox.is_behind = true;
            return self.note_full(place, DropReason::ExportsMerged, 1);
        }
        let (secured, layout) = (outbox.secured(), outbox.settings.histograms);
        let due = self.targets.iter().filter(|(_, it)| it.retired.is_none_or(|since| since >= secured));
        let made = outbox.export(due.map(|(key, it)| (*key, it.engine.snapshot(layout, time))), time);
        let shed = outbox.shed();
        if let Some(store) = &mut self.store {
            for batch in outbox.queue.iter().rev().take(made) {
                store.save_request(outbox.slot, batch.sequence, &batch.into());
            }
            store.save_exporter(outbox.slot, &(&outbox.account).into());
            shed.iter().for_each(|batch| store.remove_request(outbox.slot, batch.sequence));
        }
        self.note_full(place, DropReason::QueueFull, shed.iter().map(|batch| batch.items).sum());
    }

    fn note_full(&mut self, place: usize, reason: DropReason, times: u64) {
        if times > 0 && self.dropped.of(reason) == 0 {
            tracing::warn!(
                "the queue of exporter {place} is full, so time resolution is given up and totals are kept; \
                 raise max_queue_bytes to ride out longer outages"
            );
        }
        self.count_drop(reason, times);
    }

    fn forget_retired(&mut self, secured: Nanos, now: Nanos) {
        let mut retired: Vec<_> =
            self.targets.iter().filter_map(|(key, it)| Some((it.retired?, *key))).collect();
        retired.sort_unstable();
        let surplus = retired.len().saturating_sub(MAX_RETIRED);
        for (rank, (since, key)) in retired.into_iter().enumerate() {
            let is_safe = since < secured;
            if rank < surplus || (is_safe && now.saturating_sub(since) > RETIREMENT_GRACE) {
                self.count_drop(DropReason::TargetForgotten, u64::from(!is_safe));
                self.targets.remove(&key);
                self.store.iter_mut().for_each(|store| store.remove_target(key));
            }
        }
        for outbox in &mut self.outboxes {
            outbox.account.ledgers.retain(|key, _| self.targets.contains_key(key));
        }
    }
}
