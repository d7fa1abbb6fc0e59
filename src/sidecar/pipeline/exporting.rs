//! Makes an export, and forgets the targets that no exporter needs any more.

use std::ops::Bound;

use super::Pipeline;
use crate::config::Layout;
use crate::export::transport::Outcome;
use crate::export::{Attempt, Source};
use crate::model::drops::DropReason;
use crate::model::time::SECOND;
use crate::model::translation::Naming;
use crate::model::{Nanos, Snapshot};
use crate::scrape::Target;
use crate::state::Copies;

/// Targets that are gone and whose last totals wait for a backend.
pub(super) const MAX_RETIRED: usize = 1024;
/// A target that DNS leaves out briefly, or has yet to name after a restart, keeps its totals.
const RETIREMENT_GRACE: Nanos = 120 * SECOND;

/// A few milliseconds of work.
const TARGETS_PER_STEP: usize = 16;

/// An export that is made in steps, so that probes and scrapes need not wait for a whole fleet's.
pub struct OpenExport {
    time: Nanos,
    /// The keys of the targets that it has yet to take.
    rest: Bound<u64>,
}

impl Source for Target {
    fn snapshot(&self, layout: Layout, time: Nanos) -> Snapshot {
        self.engine.snapshot(layout, time)
    }

    fn drop_namesakes(&self, snapshot: &mut Snapshot, naming: Naming) {
        self.engine.drop_namesakes(snapshot, naming);
    }

    fn retired_since(&self) -> Option<Nanos> {
        self.retired
    }
}

impl Pipeline {
    /// Queues the present totals for every exporter that has room. Returns the export's time.
    pub fn export(&mut self, now: Nanos) -> Nanos {
        let time = self.begin_export(now);
        self.finish_export(now);
        time
    }

    /// Opens an export for [`Self::export_step`] to make. Returns its time.
    pub fn begin_export(&mut self, now: Nanos) -> Nanos {
        self.finish_export(now);
        self.queue_events(now);
        let time = self.exporters.begin_export(now);
        self.exporters.open_export(time);
        self.open_export = Some(OpenExport { time, rest: Bound::Unbounded });
        time
    }

    /// Adds a few targets to the open export, and queues it after the last. Returns whether more remain.
    pub fn export_step(&mut self, now: Nanos) -> bool {
        let Some(open) = &mut self.open_export else { return false };
        let time = open.time;
        for (taken, (key, target)) in self.targets.range_mut((open.rest, Bound::Unbounded)).enumerate() {
            if taken == TARGETS_PER_STEP {
                open.rest = Bound::Included(*key);
                return true;
            }
            // The checkpoint comes first, so that no backend gets totals that a restart would not know of.
            target.engine.advance(now);
            target.save(*key, self.writer.as_ref(), time, Copies::Both);
            self.exporters.add_target(*key, target);
        }
        self.open_export = None;
        self.exporters.finish_export();
        self.after_export(time);
        false
    }

    /// Makes the rest of the open export at once, if there is one.
    pub fn finish_export(&mut self, now: Nanos) {
        while self.export_step(now) {}
    }

    /// Lets go of what the export at `time` has made safe.
    fn after_export(&mut self, time: Nanos) {
        let durable_until = self.exporters.durable_until();
        for target in self.targets.values_mut() {
            target.engine.after_export(durable_until);
        }
        self.forget_retired(durable_until, time);
        if let Some(writer) = &self.writer {
            writer.end_round();
        }
    }

    pub fn on_response(&mut self, attempt: &Attempt, outcome: &Outcome, now: Nanos) {
        self.exporters.on_response(attempt, outcome, now);
        if self.open_export.is_none() && self.exporters.can_catch_up() {
            let time = self.exporters.begin_export(now);
            self.exporters.open_catch_up(time);
            self.checkpoint_all(time);
            for (key, target) in &self.targets {
                self.exporters.add_target(*key, target);
            }
            self.exporters.finish_export();
        }
    }

    /// Gives the exporters the present settings.
    pub(super) fn configure_exporters(&mut self, now: Nanos) {
        self.finish_export(now);
        self.exporters.configure(&self.setup.settings, &self.targets, now);
        if self.exporters.must_change_forms() {
            let time = self.exporters.begin_export(now);
            self.checkpoint_all(time);
            self.exporters.change_forms(&self.targets, time);
        }
    }

    /// Stops waiting for spans, so that the next export has everything.
    pub fn release_all(&mut self) {
        for target in self.targets.values_mut() {
            target.engine.release_all();
        }
    }

    fn checkpoint_all(&mut self, time: Nanos) {
        for (key, target) in &mut self.targets {
            target.engine.advance(time);
            target.save(*key, self.writer.as_ref(), time, Copies::Both);
        }
    }

    fn forget_retired(&mut self, durable_until: Nanos, now: Nanos) {
        // A whole fleet may be awaited. It was all in memory before, so it needs no cap.
        self.awaited.retain(|key| {
            let since = self.targets.get(key).and_then(|target| target.retired);
            since.is_some_and(|since| now.saturating_sub(since) <= RETIREMENT_GRACE)
        });
        let gone = self.targets.iter().filter(|(key, _)| !self.awaited.contains(key));
        let mut retired: Vec<(Nanos, u64)> =
            gone.filter_map(|(key, target)| Some((target.retired?, *key))).collect();
        retired.sort_unstable();
        let surplus = retired.len().saturating_sub(MAX_RETIRED);
        for (rank, (since, key)) in retired.into_iter().enumerate() {
            let is_durable = since < durable_until;
            let is_done = is_durable && now.saturating_sub(since) > RETIREMENT_GRACE;
            if !is_done && rank >= surplus {
                continue;
            }
            if !is_durable {
                self.count_drop(DropReason::TargetForgotten, 1);
            }
            if let Some(target) = self.targets.remove(&key) {
                self.history.note_forgotten(target.keys.url, now);
            }
            if let Some(writer) = &self.writer {
                writer.remove_target(key);
            }
        }
        self.exporters.retain_targets(&self.targets);
    }
}
