//! Keeps the targets and queues within `limits.max_memory`.

use std::collections::BTreeMap;

use super::Pipeline;
use crate::budget::{self, Shares};
use crate::config::Temporality;
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::sidecar::status::MemoryStatus;

/// A target is measured when its page changes shape, and all of them this often, since series expire.
const REVIEW_INTERVAL: Nanos = 5 * SECOND;
/// What others hold for a target, as a percentage of what its engine does: a delta exporter's last totals,
/// and a checkpoint that waits for the disk.
const DELTA_PERCENT: usize = 25;
const CHECKPOINT_PERCENT: usize = 10;

pub struct MemoryAccount {
    limit: usize,
    /// Turns an engine's footprint into all that its target costs.
    cost_percent: usize,
    /// What each target costs, by key.
    costs: BTreeMap<u64, usize>,
    shares: Shares,
    last_review: Nanos,
}

impl Pipeline {
    /// Without a limit, nothing is measured.
    pub fn set_memory_limit(&mut self, limit: Option<usize>, now: Nanos) {
        let exporters = &self.settings().exporters;
        let deltas = exporters.iter().filter(|exporter| exporter.temporality == Temporality::Delta).count();
        let checkpoint_percent = if self.writer.is_some() { CHECKPOINT_PERCENT } else { 0 };
        self.memory = limit.map(|limit| MemoryAccount {
            limit,
            cost_percent: 100 + deltas * DELTA_PERCENT + checkpoint_percent,
            costs: BTreeMap::new(),
            shares: Shares::new(limit, Vec::new(), 0),
            last_review: now,
        });
        self.exporters.set_memory_room(usize::MAX);
        budget::set_buffer_room(usize::MAX);
        self.review_memory(now);
    }

    /// How large a target's engine may become with its next page.
    pub(super) fn memory_allowance(&self, key: u64) -> Option<usize> {
        let memory = self.memory.as_ref()?;
        let cost = memory.costs.get(&key).copied().unwrap_or_default();
        Some(memory.shares.allowance(cost) / memory.cost_percent * 100)
    }

    /// To be called when a target's page has changed shape.
    pub(super) fn measure_target(&mut self, key: u64) {
        if let Some(memory) = &mut self.memory
            && let Some(target) = self.targets.get(&key)
        {
            memory.costs.insert(key, target.engine.footprint() / 100 * memory.cost_percent);
            self.divide_memory();
        }
    }

    pub(super) fn review_memory_if_due(&mut self, now: Nanos) {
        if self.memory.as_ref().is_some_and(|memory| now.abs_diff(memory.last_review) >= REVIEW_INTERVAL) {
            self.review_memory(now);
        }
    }

    fn review_memory(&mut self, now: Nanos) {
        let Some(memory) = &mut self.memory else { return };
        memory.last_review = now;
        memory.costs.clear();
        for (key, target) in &self.targets {
            memory.costs.insert(*key, target.engine.footprint() / 100 * memory.cost_percent);
        }
        self.divide_memory();
    }

    /// Sheds the targets that are above their share, and gives queues and buffers what is left.
    fn divide_memory(&mut self) {
        let Some(MemoryAccount { limit, cost_percent, costs, shares, .. }) = &mut self.memory else { return };
        let queues = self.exporters.queued_bytes() + self.spans.held_bytes();
        let before_shedding = Shares::new(*limit, costs.values().copied().collect(), queues);
        for (key, cost) in costs.iter_mut() {
            if let Some(share) = before_shedding.shed_to(*cost)
                && let Some(target) = self.targets.get_mut(key)
            {
                target.engine.shed_to(share / *cost_percent * 100);
                *cost = target.engine.footprint() / 100 * *cost_percent;
            }
        }
        *shares = Shares::new(*limit, costs.values().copied().collect(), queues);
        self.exporters.set_memory_room(shares.queue_room());
        budget::set_buffer_room(shares.buffer_room());
    }

    pub(super) fn memory_status(&self) -> Option<MemoryStatus> {
        let memory = self.memory.as_ref()?;
        let over_budget = self.live_targets().filter(|target| target.is_over_budget());
        Some(MemoryStatus {
            limit_bytes: memory.limit,
            held_bytes: memory.shares.held(),
            over_budget: over_budget.map(|target| target.label.clone()).collect(),
        })
    }
}
