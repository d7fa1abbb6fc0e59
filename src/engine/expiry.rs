//! Lets go of series and streams that are gone or switched off.

use super::Engine;
use super::gather::BYTES_PER_WEIGHT;
use super::routes::REFINED_WEIGHT;
use super::stream::Stream;
use crate::engine::latency::Refined;
use crate::model::time::nanos;
use crate::model::{Kind, Nanos, names};

/// Totals outlive their baselines by this factor, so that a model that reloads slowly carries on.
const STREAM_LIFETIMES: Nanos = 6;

impl Engine {
    /// Tidies up after an export. Totals that changed after `delivered` stay while there is room.
    pub fn after_export(&mut self, delivered: Nanos) {
        let (mut weight, mut oldest) = (0, Nanos::MAX);
        for stream in self.memory.streams.values_mut() {
            oldest = oldest.min(stream.last_seen);
            weight += stream.refined().map(Refined::forget_exemplars).map_or(1, |()| REFINED_WEIGHT);
            weight += weight_of_attributes(stream);
        }
        // Time passes for a series only in pages that lack it, so an outage costs no baseline.
        let Some(last) = self.memory.last_good_scrape else { return };
        let (ttl, max_series) = (nanos(self.policy.limits.series_ttl), self.policy.limits.max_series);
        let crowded = self.plan.blind_spots.overflowed;
        let is_gone = |last_seen: Nanos, mapped: bool, lifetime: Nanos| {
            last.saturating_sub(last_seen)
                > if crowded[usize::from(mapped)] {
                    self.policy.export_interval.min(lifetime)
                } else {
                    lifetime
                }
        };
        if self.memory.forget_series(|_, tracked| is_gone(tracked.last_seen, tracked.mapped, ttl))
            && crowded != [false; 2]
        {
            self.plan.shape = None;
        }
        if [false, true].into_iter().all(|mapped| !is_gone(oldest, mapped, ttl)) {
            return;
        }
        let is_full = weight > max_series.saturating_mul(2);
        let planned: foldhash::HashSet<u64> = self.plan.feeds.iter().map(|feed| feed.stream).collect();
        self.memory.streams.retain(|id, stream| {
            let is_precious = stream.mapped && stream.metric.kind != Kind::Gauge && !is_full;
            let lifetime = if is_precious { ttl.saturating_mul(STREAM_LIFETIMES) } else { ttl };
            !is_gone(stream.last_seen, stream.mapped, lifetime)
                || planned.contains(id)
                || (is_precious && stream.last_seen > delivered)
        });
    }

    /// For the first plan under new settings, made `now`.
    pub(super) fn forget_switched_off(&mut self, now: Nanos) {
        let Self { policy, memory, plan, recognition, .. } = self;
        // What the last page had and the new plan leaves out has been switched off.
        let last = memory.last_good_scrape;
        let planned: foldhash::HashMap<u64, bool> =
            plan.series.iter().map(|it| (it.key, it.counted)).collect();
        memory.forget_series(|key, tracked| match planned.get(&key) {
            Some(counted) => !counted && tracked.baseline.is_some(),
            None => Some(tracked.last_seen) == last,
        });
        let is_still_wanted = |stream: &Stream| {
            let mut rules = recognition.schema.iter().flat_map(|schema| &schema.metrics);
            rules.any(|rule| rule.metric == stream.metric && policy.wants(&rule.metric.name, &rule.group))
                && stream.attributes.get(names::MODEL).is_none_or(|model| policy.wants_model(model))
        };
        memory.streams.retain(|_, stream| {
            stream.last_seen == now || (Some(stream.last_seen) != last && is_still_wanted(stream))
        });
    }
}

/// Only values count: the keys of a mapped stream are ours, and short.
fn weight_of_attributes(stream: &Stream) -> usize {
    stream.attributes.iter().map(|(_, value)| value.len()).sum::<usize>() / BYTES_PER_WEIGHT
}
