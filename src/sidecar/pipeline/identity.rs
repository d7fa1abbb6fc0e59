//! Which totals and which baselines a described target gets.
//!
//! Totals belong to a `service.instance.id`, and baselines to a server. A new URL may keep either, both or
//! neither. Baselines are moved and never copied, so nothing counts twice.

use tracing::info;

use super::Pipeline;
use crate::engine::{Engine, Identity, ScrapeFailure};
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::scrape::{Cadence, Description, Target, discovery};
use crate::state::Copies;

/// A pod that seems to start further in the future is on a node whose clock tells nothing.
const MAX_CLOCK_SKEW: Nanos = 60 * SECOND;

fn pod_start(description: &Description) -> Option<Nanos> {
    description.pod.as_ref()?.started
}

/// Whether a pod's address went to the described pod while we had no word of it, so that the old target took the
/// new server for a restart, and has counted it so far. A pod's start is known only to the second.
fn has_read_successor(old: &Target, description: &Description) -> bool {
    old.location == description.location()
        && old
            .last_restart
            .zip(pod_start(description))
            .is_some_and(|(restart, started)| restart.saturating_add(SECOND) >= started)
}

impl Pipeline {
    /// The key of the target that has this description. The two keys differ once a target has changed its URL.
    pub fn key_of(&self, description: &Description) -> Option<u64> {
        let likeliest = self.targets.get_key_value(&description.key);
        let mut targets = likeliest.into_iter().chain(&self.targets);
        targets.find(|(_, target)| target.keys.url == description.key).map(|(key, _)| *key)
    }

    /// Watches the targets that the settings name. All others must be retired.
    pub(super) fn watch_fixed(&mut self, now: Nanos) {
        let descriptions = discovery::fixed(self.settings());
        // Those whose URL is unchanged stop being retired first, so that no other takes what is theirs.
        for description in &descriptions {
            if let Some(target) = self.key_of(description).and_then(|key| self.targets.get_mut(&key)) {
                target.retired = None;
            }
        }
        for description in &descriptions {
            self.watch(description, now);
        }
        // A server that is new to us may be a removed target under another name. Were that name to come
        // back with its baselines, it would count the time between once more.
        if self.live_targets().any(|target| !target.engine.has_baselines()) {
            for (key, target) in &mut self.targets {
                if target.retired.is_some() && target.keys.is_fixed && target.engine.has_baselines() {
                    target.engine.resume(now);
                    target.save(*key, self.writer.as_ref(), now, Copies::Both);
                }
            }
        }
    }

    /// Adds a target, or revives it with its totals if it was retired. Returns its key.
    pub fn watch(&mut self, description: &Description, now: Nanos) -> u64 {
        let address = description.address.map(|ip| ip.to_string());
        let identity = self.setup.identity(&description.settings, address.as_deref());
        let key = self
            .key_of(description)
            .or_else(|| self.take_over_instance(description, &identity, now))
            .unwrap_or_else(|| self.free_key(description));
        let mut target = self.targets.remove(&key).unwrap_or_else(|| {
            let since = self.history.new_since(description, now);
            let mut engine = Engine::new(self.policy.clone(), identity.clone(), since);
            let latest = now.saturating_add(MAX_CLOCK_SKEW);
            // Its server was absent while we looked, so it counts whole even if its page has no start time.
            if since < now && pod_start(description).is_some_and(|started| (since..latest).contains(&started))
            {
                engine.handle_failure(ScrapeFailure::NoServer);
            }
            Target::undescribed(description.label(), &self.setup, engine)
        });
        // A pod keeps its key when an annotation or the settings give it another page.
        if description.pod.is_some()
            && target.engine.has_baselines()
            && !description.has_server_of(target.keys)
        {
            target.engine.resume(now);
        }
        let has_taken_over =
            !target.engine.has_baselines() && self.hand_over_baselines(description, &mut target.engine, now);
        let cadence = match &description.pod {
            Some(pod) if pod.is_terminating => Cadence::Closing,
            _ => Cadence::Adaptive { only_server_layout: self.only_server_layout() },
        };
        target.engine.reconfigure(self.policy.clone(), identity);
        target.configure(description, &self.setup, cadence);
        target.retired = None;
        self.watches += 1;
        target.order = self.watches;
        if has_taken_over {
            target.save(key, self.writer.as_ref(), now, Copies::Both);
        }
        self.targets.insert(key, target);
        key
    }

    /// Finds a retired target with the same `service.instance.id`. Beside it, a new one would give each
    /// series two values.
    fn take_over_instance(
        &mut self,
        description: &Description,
        identity: &Identity,
        now: Nanos,
    ) -> Option<u64> {
        if !description.keys().is_fixed {
            return None;
        }
        let is_same_instance = |other: &Identity| {
            ["service.name", "service.instance.id"]
                .iter()
                .all(|key| other.resource.get(key) == identity.resource.get(key))
        };
        let (key, target) = self
            .targets
            .iter_mut()
            .find(|(_, target)| target.retired.is_some() && is_same_instance(target.engine.identity()))?;
        info!("{} carries on the totals of {}", description.label(), target.label);
        if !description.has_server_of(target.keys) {
            target.engine.resume(now);
        }
        Some(*key)
    }

    fn free_key(&self, description: &Description) -> u64 {
        let mut key = description.key;
        while self.targets.contains_key(&key) {
            key = key.wrapping_add(1);
        }
        key
    }

    /// Gives `engine` the baselines of a retired target that read the same server. Returns whether there was one.
    fn hand_over_baselines(&mut self, description: &Description, engine: &mut Engine, now: Nanos) -> bool {
        let found = self.targets.iter_mut().find(|(_, target)| {
            target.retired.is_some()
                && target.engine.has_baselines()
                && (description.has_server_of(target.keys) || has_read_successor(target, description))
        });
        let Some((key, target)) = found else { return false };
        info!("{} counts on from the last page of {}", description.label(), target.label);
        engine.take_baselines(&mut target.engine, now);
        target.save(*key, self.writer.as_ref(), now, Copies::Both);
        // A kill must never leave the baselines in both records.
        if let Some(writer) = &self.writer {
            writer.barrier();
        }
        true
    }
}
