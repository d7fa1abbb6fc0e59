//! Removes series and streams that are gone or switched off.

use super::checkpoint::Checkpoint;
use super::class::Class;
use super::options::Policy;
use super::plan::Plan;
use super::planning::{BYTES_PER_WEIGHT, REFINED_WEIGHT};
use super::stream::{Stream, Total};
use crate::model::time::nanos;
use crate::model::{Kind, Nanos, names};
use crate::schema::Recognition;

/// Totals outlive their baselines by this factor, so that a model that reloads slowly carries on.
const STREAM_LIFETIMES: Nanos = 6;
/// Streams may weigh this many times `limits.max_series` before totals lose that longer life.
const STREAM_CAPACITY_FACTOR: usize = 2;

/// Removes what pages have lacked for too long. Totals that changed after `delivered` stay while there is room.
pub fn remove_expired(checkpoint: &mut Checkpoint, plan: &mut Plan, policy: &Policy, delivered: Nanos) {
    // Age is measured to the last good scrape, not to now, so an outage costs no baseline.
    let Some(last_scrape) = checkpoint.last_good_scrape else { return };
    let ttl = nanos(policy.limits.series_ttl);
    let overflowed = plan.blind_spots.overflowed;
    let is_expired = |last_seen: Nanos, class: Class, lifetime: Nanos| {
        // While new series wait for room, absent ones give it up sooner.
        let lifetime = if overflowed[class] { lifetime.min(policy.export_interval) } else { lifetime };
        last_scrape.saturating_sub(last_seen) > lifetime
    };
    let made_room = checkpoint.forget_series(|_, tracked| is_expired(tracked.last_seen, tracked.class, ttl));
    if made_room && overflowed.any() {
        plan.shape = None;
    }
    let oldest = checkpoint.streams.values().map(|stream| stream.last_seen).min().unwrap_or(Nanos::MAX);
    if !is_expired(oldest, Class::Mapped, ttl) && !is_expired(oldest, Class::Unmapped, ttl) {
        return;
    }
    let weight: usize = checkpoint.streams.values().map(weight_of).sum();
    let is_full =
        weight > policy.limits.max_series.max(plan.max_series).saturating_mul(STREAM_CAPACITY_FACTOR);
    let planned: foldhash::HashSet<u64> = plan.feeds.iter().map(|feed| feed.stream).collect();
    checkpoint.streams.retain(|id, stream| {
        let is_long_lived = stream.class == Class::Mapped && stream.metric.kind != Kind::Gauge && !is_full;
        let lifetime = if is_long_lived { ttl.saturating_mul(STREAM_LIFETIMES) } else { ttl };
        !is_expired(stream.last_seen, stream.class, lifetime)
            || planned.contains(id)
            || (is_long_lived && stream.last_seen > delivered)
    });
    checkpoint.streams.shrink_to_fit();
}

/// Removes what new settings have switched off. `plan` is the first under them, and was made `now`.
pub fn remove_switched_off(
    checkpoint: &mut Checkpoint,
    plan: &Plan,
    policy: &Policy,
    recognition: &Recognition,
    now: Nanos,
) {
    // What the last page had and the new plan leaves out has been switched off.
    let last = checkpoint.last_good_scrape;
    let planned: foldhash::HashMap<u64, bool> =
        plan.series.iter().map(|series| (series.key, series.counted)).collect();
    checkpoint.forget_series(|key, tracked| match planned.get(&key) {
        Some(counted) => !counted && tracked.baseline.is_some(),
        None => Some(tracked.last_seen) == last,
    });
    let is_still_wanted = |stream: &Stream| {
        let mut rules = recognition.rules();
        rules.any(|rule| rule.metric == stream.metric && policy.wants(&rule.metric.name, &rule.group))
            && stream.attributes.get(names::MODEL).is_none_or(|model| policy.wants_model(model))
    };
    checkpoint.streams.retain(|_, stream| {
        stream.last_seen == now || (Some(stream.last_seen) != last && is_still_wanted(stream))
    });
}

fn weight_of(stream: &Stream) -> usize {
    let of_total = if matches!(stream.total, Total::Refined(_)) { REFINED_WEIGHT } else { 1 };
    of_total
        + stream.attributes.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>()
            / BYTES_PER_WEIGHT
}
