//! Everything that `run` holds: targets, exporters and the state folder.
//!
//! It is told the time and opens no socket, so a test can kill and restart it at any step.

mod clock;
mod events;
mod exporting;
mod history;
mod identity;
mod memory;
mod requests;
mod status;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use exporting::OpenExport;
use history::DiscoveryHistory;

use crate::config::{Exporter, Layout, Settings};
use crate::engine::setup::Setup;
use crate::engine::{Engine, Identity, Policy, ScrapeFailure};
use crate::export::Exporters;
use crate::model::Nanos;
use crate::model::drops::{DropCounts, DropReason};
use crate::scrape::{Checkpoint, Next, Scrape, Target, TargetKeys};
use crate::spans::Intake;
use crate::state::{Copies, Stored, Writer};

/// Up to this many targets are stored at every scrape that counts something. So few are a pod's own servers,
/// which can die with the sidecar. A fleet outlives it, and is stored at each export.
const MAX_TARGETS_STORED_EACH_SCRAPE: usize = 8;

pub struct Pipeline {
    setup: Setup,
    policy: Arc<Policy>,
    /// By a key that also names the target's files. It is usually its description's; see [`Self::key_of`].
    pub targets: BTreeMap<u64, Target>,
    pub exporters: Exporters,
    /// `None` without a state folder.
    pub writer: Option<Writer>,
    spans: Intake,
    events: Option<events::Events>,
    /// `None` without a memory limit.
    memory: Option<memory::MemoryAccount>,
    history: DiscoveryHistory,
    /// Discovered targets that only a reload or a restart has retired, so that discovery may name them again.
    awaited: BTreeSet<u64>,
    /// What was dropped that belongs to no one target, by reason.
    dropped: DropCounts,
    open_export: Option<OpenExport>,
    /// How many targets have been added or revived, for their order.
    watches: u64,
}

impl Pipeline {
    /// It has no targets or exporters until [`Self::reload`].
    pub fn new(setup: Setup) -> Self {
        Self {
            policy: Arc::new(setup.policy()),
            setup,
            targets: BTreeMap::new(),
            exporters: Exporters::default(),
            writer: None,
            spans: Intake::default(),
            events: None,
            memory: None,
            history: DiscoveryHistory::default(),
            awaited: BTreeSet::new(),
            dropped: DropCounts::default(),
            open_export: None,
            watches: 0,
        }
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn settings(&self) -> &Settings {
        &self.setup.settings
    }

    /// Carries on from an earlier process. Returns the latest time that it gave out.
    pub fn restore(&mut self, writer: Writer, stored: Stored, exporters: &[Exporter], now: Nanos) -> Nanos {
        let mut latest = 0;
        for (key, saved) in stored.targets {
            let identity = Identity { resource: saved.resource.into(), ..Identity::default() };
            let mut engine = Engine::new(self.policy.clone(), identity, saved.time);
            if engine.restore(saved.checkpoint).is_err() {
                tracing::warn!("state_dir: the record of a target is damaged, so its totals begin anew");
                self.count_drop(DropReason::StateRecordDamaged, 1);
                writer.remove_target(key);
                continue;
            }
            // Retired until the settings or discovery name it, so that its last totals go out either way.
            let mut target = Target::undescribed(saved.label, &self.setup, engine);
            target.retired = Some(now.max(saved.time));
            target.keys = saved.keys.map_or(TargetKeys { url: key, ..TargetKeys::default() }, Into::into);
            if !target.keys.is_fixed {
                self.awaited.insert(key);
            }
            self.targets.insert(key, target);
            latest = latest.max(saved.time);
        }
        self.exporters.restore(writer.clone(), stored.exporters, exporters, &self.targets, latest);
        self.writer = Some(writer);
        self.history.carry_on_from(latest.max(self.exporters.last_export()));
        self.exporters.last_export()
    }

    /// Takes new settings, keeping totals and queues. Discovered targets are retired until [`Self::watch`].
    pub fn reload(&mut self, setup: Setup, now: Nanos) {
        self.policy = Arc::new(setup.policy());
        self.setup = setup;
        self.retire_all(now);
        self.spans.reload();
        self.configure_exporters(now);
        self.configure_events();
        self.history.configure(&self.setup.settings, now);
        self.watch_fixed(now);
    }

    /// Keeps totals and queues for when the sidecar is switched on again.
    pub fn switch_off(&mut self, setup: Setup, now: Nanos) {
        self.setup = setup;
        self.retire_all(now);
    }

    /// Forgets baselines, so that what the servers did unwatched is not counted.
    pub fn leave_out_until(&mut self, now: Nanos) {
        self.history.begin_anew(now);
        for (key, target) in &mut self.targets {
            target.engine.resume(now);
            target.save(*key, self.writer.as_ref(), now, Copies::Both);
        }
    }

    /// Gives a scrape to its target, logs what is new, and stores a checkpoint if the target asks for one.
    /// Returns `None` if there is no such target.
    pub fn handle_scrape(&mut self, key: u64, scrape: Scrape, now: Nanos) -> Option<Next> {
        self.review_memory_if_due(now);
        self.begin_observing(key);
        let allowance = self.memory_allowance(key);
        let is_cheap = self.targets.len() <= MAX_TARGETS_STORED_EACH_SCRAPE;
        let target = self.targets.get_mut(&key)?;
        target.engine.allow_memory(allowance);
        let next = target.handle_scrape(scrape, now);
        target.log_changes(&next, now);
        if next.checkpoint == Checkpoint::Now || (next.checkpoint == Checkpoint::NowIfCheap && is_cheap) {
            target.save(key, self.writer.as_ref(), now, Copies::One);
        }
        if next.outcome.as_ref().is_ok_and(|page| page.reshaped) {
            self.measure_target(key);
        }
        self.find_events(key, &next, now);
        Some(next)
    }

    fn retire_all(&mut self, now: Nanos) {
        let discovered =
            self.targets.iter().filter(|(_, target)| target.retired.is_none() && !target.keys.is_fixed);
        self.awaited.extend(discovered.map(|(key, _)| *key));
        self.retire(|_| true, now);
    }

    /// A retired target is kept until its last totals are safe with every exporter.
    pub fn retire(&mut self, is_gone: impl Fn(u64) -> bool, now: Nanos) {
        for (key, target) in &mut self.targets {
            if target.retired.is_some() || !is_gone(*key) {
                continue;
            }
            target.engine.handle_failure(ScrapeFailure::Inconclusive);
            target.engine.release_all();
            target.retired = Some(now.max(self.exporters.last_export().saturating_add(1)));
        }
    }

    /// Whether no exporter wants estimated buckets.
    pub fn only_server_layout(&self) -> bool {
        let exporters = &self.settings().exporters;
        !exporters.is_empty() && exporters.iter().all(|exporter| exporter.histograms == Layout::Server)
    }

    pub fn count_drop(&mut self, reason: DropReason, times: u64) {
        if times > 0
            && self.dropped.of(reason) == 0
            && let Some(advice) = reason.advice()
        {
            tracing::warn!("{advice}");
        }
        self.dropped.add(reason, times);
    }

    pub fn live_targets(&self) -> impl Iterator<Item = &Target> {
        self.targets.values().filter(|target| target.retired.is_none())
    }
}
