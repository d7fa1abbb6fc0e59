//! Returns to the system's clock when ours is far ahead of it.

use std::time::Duration;

use tracing::warn;

use super::shared::Shared;
use crate::model::clock;
use crate::summary::stats_log::StatsLog;

/// How long the step waits for the queues to empty.
const MAX_WAIT: Duration = Duration::from_secs(120);

pub fn if_due(shared: &Shared) {
    let Some(waited) = clock::far_ahead_for() else { return };
    let from = clock::now();
    if waited < MAX_WAIT && !shared.pipeline.borrow().has_empty_queues(from) {
        return;
    }
    shared.tick_stats_log();
    let to = clock::step_back();
    warn!(
        "points go back {} to the system clock, so totals begin anew from 0; a backend may refuse them until \
         the time of the old ones has passed",
        clock::in_words(from.saturating_sub(to))
    );
    let mut pipeline = shared.pipeline.borrow_mut();
    pipeline.step_back(from, to);
    shared.monitor.borrow_mut().step_back(&pipeline, to);
    shared.stats_log.replace(StatsLog::new(&pipeline.settings().stats_log));
}
