//! Everything that `run` holds: targets, outboxes and the state folder.
//!
//! It is told the time and opens no socket, so a test can kill and restart it at any step.

mod delivery;
mod exporting;
mod outboxes;
mod requests;
mod status;
mod target;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

pub use target::{Watched, target_key};

use crate::config::{Exporter, Layout, Settings, Target};
use crate::engine::setup::Setup;
use crate::engine::{Engine, Identity, Policy, ScrapeFailure};
use crate::export::Outbox;
use crate::model::Nanos;
use crate::model::drops::{DropCounts, DropReason};
use crate::state::{Copies, Store, Stored};

pub struct Pipeline {
    setup: Setup,
    policy: Arc<Policy>,
    pub targets: BTreeMap<u64, Watched>,
    /// In the order of the settings.
    pub outboxes: Vec<Outbox>,
    store: Option<Store>,
    /// What was dropped that belongs to no one target, by reason.
    dropped: DropCounts,
    last_export: Nanos,
    watches: u64,
}

impl Pipeline {
    /// It has no targets or outboxes until [`Self::configure`].
    pub fn new(setup: Setup) -> Self {
        Self {
            policy: Arc::new(setup.policy()),
            setup,
            targets: BTreeMap::new(),
            outboxes: Vec::new(),
            store: None,
            dropped: DropCounts::default(),
            last_export: 0,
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
    pub fn restore(&mut self, mut store: Store, stored: Stored, exporters: &[Exporter], now: Nanos) -> Nanos {
        let mut latest = 0;
        for (key, saved) in stored.targets {
            let identity = Identity { resource: saved.resource.into(), ..Identity::default() };
            let mut engine = Engine::new(self.policy.clone(), identity, saved.time);
            if engine.restore(saved.checkpoint).is_err() {
                tracing::warn!("state_dir: the record of a target is damaged, so its totals begin anew");
                store.damaged_records += 1;
                store.remove_target(key);
                continue;
            }
            // Retired until the settings or DNS name it, so that its last totals go out either way.
            let mut watched = Watched::new(saved.label, engine);
            watched.retired = Some(now.max(saved.time));
            self.targets.insert(key, watched);
            latest = latest.max(saved.time);
        }
        (self.store, self.last_export) = (Some(store), latest);
        self.restore_outboxes(stored.exporters, exporters);
        self.last_export = self.outboxes.iter().fold(latest, |time, it| time.max(it.account.exported));
        self.last_export
    }

    /// Takes new settings, keeping totals and queues. Targets behind DNS names wait for [`Self::watch`].
    pub fn configure(&mut self, setup: Setup, now: Nanos) {
        self.policy = Arc::new(setup.policy());
        self.setup = setup;
        self.retire(|_| true, now);
        self.match_outboxes();
    }

    /// Keeps totals and queues for when the sidecar is switched on again.
    pub fn switch_off(&mut self, setup: Setup, now: Nanos) {
        self.setup = setup;
        self.retire(|_| true, now);
    }

    /// Forgets baselines, so that what the servers did unwatched is not counted.
    pub fn leave_out_until(&mut self, now: Nanos) {
        for (key, watched) in &mut self.targets {
            watched.engine.resume(now);
            watched.save(*key, &mut self.store, now, Copies::Both);
        }
    }

    /// Starts watching a target, or one address behind its name. Returns its key.
    pub fn watch(&mut self, target: &Target, address: Option<IpAddr>, now: Nanos) -> u64 {
        let key = target_key(target, address);
        let identity = self.setup.identity(target, address.map(|ip| ip.to_string()).as_deref());
        let label = address.map_or_else(|| target.url.to_string(), |ip| format!("{} at {ip}", target.url));
        let fresh = || Watched::new(label, Engine::new(self.policy.clone(), identity.clone(), now));
        let watched = self.targets.entry(key).or_insert_with(fresh);
        watched.engine.reconfigure(self.policy.clone(), identity);
        watched.locate(target, address);
        self.watches += 1;
        (watched.retired, watched.order) = (None, self.watches);
        key
    }

    /// A retired target is kept until its last totals are safe with every exporter.
    pub fn retire(&mut self, is_gone: impl Fn(u64) -> bool, now: Nanos) {
        for (_, watched) in self.targets.iter_mut().filter(|(key, it)| it.retired.is_none() && is_gone(**key))
        {
            watched.engine.handle_failure(ScrapeFailure::Inconclusive);
            watched.engine.release_all();
            watched.retired = Some(now.max(self.last_export.saturating_add(1)));
        }
    }

    pub fn target(&mut self, key: u64) -> Option<(&Setup, &mut Watched)> {
        Some((&self.setup, self.targets.get_mut(&key)?))
    }

    /// Whether no exporter wants estimated buckets.
    pub fn only_server_layout(&self) -> bool {
        let exporters = &self.settings().exporters;
        !exporters.is_empty() && exporters.iter().all(|exporter| exporter.histograms == Layout::Server)
    }

    /// Stores the target now, rather than at the next export.
    pub fn checkpoint(&mut self, key: u64, now: Nanos) {
        if let Some(watched) = self.targets.get(&key) {
            watched.save(key, &mut self.store, now, Copies::One);
        }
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

    pub fn live_targets(&self) -> impl Iterator<Item = &Watched> {
        self.targets.values().filter(|watched| watched.retired.is_none())
    }
}
