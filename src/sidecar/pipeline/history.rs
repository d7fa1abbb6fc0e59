//! From when a discovered server is new to us.
//!
//! A pod serves for a while before discovery names it. If it started after we began to look for it, and we have
//! not counted it before, all that it has served is ours to count.

use std::collections::BTreeMap;

use crate::config::{Discover, Settings, Target};
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::scrape::Description;

/// The longest from a new server's start to its discovery. An older one's total would be a false spike.
const MAX_AGE: Nanos = 1800 * SECOND;
const MAX_FORGOTTEN: usize = 16_384;

#[derive(Default)]
pub struct DiscoveryHistory {
    /// By [`source_of`]: since when it has been asked without a break.
    sources: BTreeMap<String, Nanos>,
    /// By a description's key: when the target was forgotten, if that was within `MAX_AGE`.
    forgotten: BTreeMap<u64, Nanos>,
    /// When the process before this one last counted anything, until the first settings are in force.
    stored_until: Option<Nanos>,
}

/// Each pod's URL is its own, so pods go by what selects them.
fn source_of(target: &Target) -> String {
    if target.discover == Discover::Kubernetes {
        target.kubernetes.pods()
    } else {
        target.url.distinct_name()
    }
}

impl DiscoveryHistory {
    /// A pod that started between that process and this one is new, as in a DaemonSet's rollout.
    pub fn carry_on_from(&mut self, stored_until: Nanos) {
        self.stored_until = Some(stored_until).filter(|time| *time > 0);
    }

    pub fn configure(&mut self, settings: &Settings, now: Nanos) {
        let previous = std::mem::take(&mut self.sources);
        let stored_until = self.stored_until.take();
        for target in settings.targets.iter().filter(|target| target.discover != Discover::None) {
            let source = source_of(target);
            let stored = stored_until.filter(|_| target.discover == Discover::Kubernetes);
            let since = previous.get(&source).copied().or(stored).unwrap_or(now);
            self.sources.insert(source, since);
        }
    }

    /// No server that has started by now is new.
    pub fn begin_anew(&mut self, now: Nanos) {
        self.forgotten.clear();
        for since in self.sources.values_mut() {
            *since = now;
        }
    }

    pub fn note_forgotten(&mut self, key: u64, now: Nanos) {
        self.forgotten.retain(|_, time| now.saturating_sub(*time) <= MAX_AGE);
        if self.forgotten.len() >= MAX_FORGOTTEN {
            self.begin_anew(now);
        }
        self.forgotten.insert(key, now);
    }

    /// A server at this description that started after the returned time counts whole.
    pub fn new_since(&self, description: &Description, now: Nanos) -> Nanos {
        let Some(&source) = self.sources.get(&source_of(&description.settings)) else { return now };
        let forgotten = self.forgotten.get(&description.key).copied().unwrap_or_default();
        source.max(forgotten).max(now.saturating_sub(MAX_AGE)).min(now)
    }
}
