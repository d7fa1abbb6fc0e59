//! Goes back in time with the system's clock, and keeps every amount.

use super::Pipeline;
use crate::model::Nanos;
use crate::state::Copies;

impl Pipeline {
    /// Whether [`Self::step_back`] would lose nothing: a full queue can leave out or drop its last export.
    pub fn has_empty_queues(&self, now: Nanos) -> bool {
        self.exporters.status(now).iter().all(|exporter| exporter.queued_requests == 0)
    }

    /// Ends every stream with an export at `from`, and has new ones begin at the earlier time `to`.
    pub fn step_back(&mut self, from: Nanos, to: Nanos) {
        self.release_all();
        self.export(from);
        // No record may lose its totals before that export is written.
        if let Some(writer) = &self.writer {
            writer.barrier();
        }
        self.history.begin_anew(to);
        for (key, target) in &mut self.targets {
            target.engine.step_back(to);
            target.retired = target.retired.map(|since| since.min(to));
            target.save(*key, self.writer.as_ref(), to, Copies::Both);
        }
        self.exporters.rewind(to);
    }
}
