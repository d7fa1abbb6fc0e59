//! The time that a backlog may take, once the backend answers, before the newest totals must go.

use std::time::Duration;

use crate::model::Nanos;
use crate::model::time::{SECOND, nanos};

const BUDGET: Nanos = 5 * SECOND;
/// Of a wait between two answers, no more than this counts: a backend that was down again used no budget.
const MAX_COUNTED_WAIT: Nanos = SECOND;

#[derive(Default)]
pub struct CatchUp {
    spent: Nanos,
    last_answer: Nanos,
    /// Of the latest request.
    latency: Nanos,
    deadline: Option<Deadline>,
}

/// Of a flush or a shutdown.
struct Deadline {
    /// Half way, so that an estimate may be off by as much again.
    aim: Nanos,
    end: Nanos,
}

impl CatchUp {
    pub fn on_answer(&mut self, took: Duration, now: Nanos) {
        self.latency = nanos(took);
        let counted = now.saturating_sub(self.last_answer).min(self.latency.saturating_add(MAX_COUNTED_WAIT));
        self.spent = self.spent.saturating_add(counted);
        self.last_answer = now;
        self.deadline.take_if(|deadline| now > deadline.end);
    }

    /// There is no backlog.
    pub fn reset(&mut self) {
        self.spent = 0;
    }

    pub fn set_deadline(&mut self, now: Nanos, within: Duration) {
        self.deadline = Some(Deadline {
            aim: now.saturating_add(nanos(within / 2)),
            end: now.saturating_add(nanos(within)),
        });
    }

    pub fn has_deadline(&self) -> bool {
        self.deadline.is_some()
    }

    /// How many more exports there is time for, if each takes this many round trips. At least 1.
    pub fn affordable_exports(&self, round_trips: usize) -> usize {
        let mut left = BUDGET.saturating_sub(self.spent);
        if let Some(deadline) = &self.deadline {
            left = left.min(deadline.aim.saturating_sub(self.last_answer));
        }
        let each = self.latency.saturating_mul(round_trips as u64).max(1);
        usize::try_from(left / each).unwrap_or(usize::MAX).max(1)
    }
}
