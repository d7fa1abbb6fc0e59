//! From when a discovered server is new to us.
//!
//! A pod serves for a while before DNS names it. If it started after we began to look for it, and we have
//! not counted it before, all that it has served is ours to count.

use std::collections::BTreeMap;

use crate::config::{Discover, Settings};
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::scrape::Description;

/// The longest from a new server's start to its discovery. An older one's total would be a false spike.
const MAX_AGE: Nanos = 1800 * SECOND;
const MAX_FORGOTTEN: usize = 16_384;

#[derive(Default)]
pub struct DiscoveryHistory {
    /// By URL: since when its addresses have been looked up without a break.
    sources: BTreeMap<String, Nanos>,
    /// By a description's key: when the target was forgotten, if that was within `MAX_AGE`.
    forgotten: BTreeMap<u64, Nanos>,
}

impl DiscoveryHistory {
    pub fn configure(&mut self, settings: &Settings, now: Nanos) {
        let previous = std::mem::take(&mut self.sources);
        for target in settings.targets.iter().filter(|target| target.discover != Discover::None) {
            let url = target.url.distinct_name();
            let since = previous.get(&url).copied().unwrap_or(now);
            self.sources.insert(url, since);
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
        let Some(&source) = self.sources.get(&description.settings.url.distinct_name()) else { return now };
        let forgotten = self.forgotten.get(&description.key).copied().unwrap_or_default();
        source.max(forgotten).max(now.saturating_sub(MAX_AGE)).min(now)
    }
}
