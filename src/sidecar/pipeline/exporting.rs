//! Makes an export, and forgets the targets that no exporter needs any more.

use super::Pipeline;
use crate::config::Layout;
use crate::export::transport::Outcome;
use crate::export::{Attempt, Source};
use crate::model::drops::DropReason;
use crate::model::time::SECOND;
use crate::model::{Nanos, Snapshot};
use crate::scrape::Target;
use crate::state::Copies;

/// Targets that are gone and whose last totals wait for a backend.
const MAX_RETIRED: usize = 1024;
/// A target that DNS leaves out briefly, or has yet to name after a restart, keeps its totals.
const RETIREMENT_GRACE: Nanos = 120 * SECOND;

impl Source for Target {
    fn snapshot(&self, layout: Layout, time: Nanos) -> Snapshot {
        self.engine.snapshot(layout, time)
    }

    fn retired_since(&self) -> Option<Nanos> {
        self.retired
    }
}

impl Pipeline {
    /// Queues the present totals for every exporter that has room. Returns the export's time.
    pub fn export(&mut self, now: Nanos) -> Nanos {
        let time = self.begin_export(now);
        self.exporters.export(&self.targets, time);
        let durable_until = self.exporters.durable_until();
        for target in self.targets.values_mut() {
            target.engine.after_export(durable_until);
        }
        self.forget_retired(durable_until, time);
        if let Some(writer) = &self.writer {
            writer.end_round();
        }
        time
    }

    pub fn on_response(&mut self, attempt: &Attempt, outcome: &Outcome, now: Nanos) {
        self.exporters.on_response(attempt, outcome);
        if self.exporters.can_catch_up() {
            let time = self.begin_export(now);
            self.exporters.catch_up(&self.targets, time);
        }
    }

    /// Stops waiting for spans, so that the next export has everything.
    pub fn release_all(&mut self) {
        for target in self.targets.values_mut() {
            target.engine.release_all();
        }
    }

    /// Checkpoints the targets first, so that no backend gets totals that a restart would not know of.
    fn begin_export(&mut self, now: Nanos) -> Nanos {
        let time = self.exporters.begin_export(now);
        for (key, target) in &mut self.targets {
            target.engine.advance(now);
            target.save(*key, self.writer.as_ref(), time, Copies::Both);
        }
        time
    }

    fn forget_retired(&mut self, durable_until: Nanos, now: Nanos) {
        let mut retired: Vec<(Nanos, u64)> =
            self.targets.iter().filter_map(|(key, target)| Some((target.retired?, *key))).collect();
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
