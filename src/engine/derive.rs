//! Streams that no family gives: planned from the schema's recipes, then composed at each scrape.

use std::collections::BTreeMap;

use super::memory::Memory;
use super::plan::{Correcting, Derivation, Plan, StallWatch};
use super::planner::{Planner, Scoped};
use super::repairs::{Repair, RepairCounts};
use super::stream::Stream;
use crate::engine::latency::{Interval, Requests, Size, remove_infinite};
use crate::model::time::seconds;
use crate::model::{Attributes, Nanos, names};
use crate::prom::Inventory;
use crate::schema::{Correction, Recipe, Rule, Schema};

const PENDING: [&str; 2] = [names::RUNNING, names::WAITING];
/// A long prefill yields no token, but it does fill the KV cache.
const PROGRESS: [&str; 4] = [names::TOKENS, names::FINISHED, names::INTER_TOKEN_LATENCY, names::KV_CACHE];
const ACTIVITY: [&str; 6] =
    [names::RUNNING, names::WAITING, names::TOKENS, names::FINISHED, names::TTFT, names::DURATION];

fn streams_of(scoped: &Scoped, metrics: &[&str]) -> Vec<u64> {
    metrics.iter().filter_map(|name| scoped.get(*name)).flat_map(|streams| streams.keys().copied()).collect()
}

impl Planner<'_> {
    pub(super) fn compose(
        &mut self,
        schema: &Schema,
        page: &Inventory,
        scopes: &BTreeMap<Attributes, Scoped>,
        plan: &mut Plan,
    ) {
        let is_composed = |rule: &&Rule| !rule.recipes.is_empty() || rule.metric.name == names::STALL_TIME;
        let rules: Vec<&Rule> = schema
            .metrics
            .iter()
            .filter(is_composed)
            .filter(|rule| self.policy.wants(&rule.metric.name, &rule.group))
            .collect();
        for (scope, scoped) in scopes {
            plan.activity.extend(streams_of(scoped, &ACTIVITY));
            plan.slots.extend(streams_of(scoped, &[names::SLOTS]));
            let lengths = streams_of(scoped, &[names::OUTPUT_TOKENS]).first().copied();
            let corrected =
                scoped.values().flatten().filter_map(|(stream, correction)| Some((*stream, (*correction)?)));
            plan.corrections.extend(corrected.map(|(stream, correction)| Correcting {
                stream,
                correction,
                lengths,
            }));
            for rule in &rules {
                if rule.metric.name == names::STALL_TIME {
                    plan.stalls.extend(self.watch_stall(rule, scope, scopes));
                } else if !scoped.contains_key(&rule.metric.name) && !self.is_declared_for_later(rule, page) {
                    plan.derivations.extend(self.derive(rule, scope, scoped));
                }
            }
        }
        plan.refines |= !plan.derivations.is_empty();
    }

    /// Some servers give a family no samples until its first request.
    fn is_declared_for_later(&self, rule: &Rule, page: &Inventory) -> bool {
        let families = rule.sources.iter().filter_map(|source| page.get(&self.recognition.key(source)));
        families.map(|family| family.first.is_none()).reduce(|a, b| a && b).unwrap_or(false)
    }

    fn derive(&mut self, rule: &Rule, scope: &Attributes, scoped: &Scoped) -> Option<Derivation> {
        let recipe = rule.recipes.iter().find(|recipe| {
            let allowed = !matches!(recipe, Recipe::Mean { synchronous_only: true, .. })
                || self.policy.is_synchronous(scope.get(names::MODEL).unwrap_or_default());
            let mut present = recipe.inputs().into_iter().map(|input| scoped.contains_key(input));
            // The first requests reach one stage before the next has any samples.
            allowed
                && if matches!(recipe, Recipe::Sum { .. }) {
                    present.any(|it| it)
                } else {
                    present.all(|it| it)
                }
        })?;
        let mut quantiles: Vec<(f64, u64)> = Vec::new();
        if let Recipe::Mean { quantiles: Some(name), .. } = recipe {
            let quantile = |id: u64| {
                Some((self.memory.streams.get(&id)?.attributes.get(names::QUANTILE)?.parse().ok()?, id))
            };
            quantiles.extend(streams_of(scoped, &[name]).into_iter().filter_map(quantile));
            quantiles.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        let mut inputs = recipe.inputs();
        // Gaps, where there are any, tell apart the requests that share one decode time.
        inputs.extend(matches!(recipe, Recipe::PerToken { .. }).then_some(names::INTER_TOKEN_LATENCY));
        let inputs = inputs.iter().map(|input| streams_of(scoped, &[input])).collect();
        Some(Derivation {
            stream: self.rule_stream(rule, scope, &[], true).0,
            recipe: recipe.clone(),
            inputs,
            quantiles,
        })
    }

    fn watch_stall(
        &mut self,
        rule: &Rule,
        scope: &Attributes,
        scopes: &BTreeMap<Attributes, Scoped>,
    ) -> Option<StallWatch> {
        // Some servers count tokens for the model as a whole, and queues for each engine.
        let whole: Attributes = scope.iter().filter(|(key, _)| *key != names::ENGINE).collect();
        let counts_progress =
            |scoped: &&Scoped| scoped.contains_key(names::TOKENS) || scoped.contains_key(names::FINISHED);
        let own = scopes.get(scope)?;
        let counted =
            Some(own).filter(counts_progress).or_else(|| scopes.get(&whole).filter(counts_progress))?;
        let pending = Some(streams_of(own, &PENDING)).filter(|pending| !pending.is_empty())?;
        let progress = [streams_of(own, &PROGRESS), streams_of(counted, &PROGRESS)].concat();
        Some(StallWatch { stream: self.rule_stream(rule, scope, &[], false).0, pending, progress })
    }
}

impl Memory {
    /// Lets `change` work on one stream while it reads the others.
    fn with_stream(&mut self, id: u64, change: impl FnOnce(&mut Stream, &BTreeMap<u64, Box<Stream>>)) {
        if let Some(mut stream) = self.streams.remove(&id) {
            change(&mut stream, &self.streams);
            self.streams.insert(id, stream);
        }
    }

    pub(super) fn correct(&mut self, correcting: &Correcting, repairs: &mut RepairCounts) {
        self.with_stream(correcting.stream, |stream, others| {
            let Some(gained) = stream.fresh.gained.as_mut().filter(|_| stream.fresh.fed) else { return };
            match correcting.correction {
                Correction::ZeroForOneToken => {
                    let lengths = correcting.lengths.and_then(|id| others.get(&id)?.measured());
                    stream.carry.get_or_insert_default().zeros.remove(
                        gained,
                        stream.fresh.server_count,
                        lengths,
                    );
                }
                Correction::InfinityForNoTokens => {
                    repairs.add(Repair::InfiniteTpot, remove_infinite(gained));
                    if let Some(refined) = stream.refined() {
                        refined.mends_sum = true;
                    }
                }
            }
        });
    }

    pub(super) fn derive(&mut self, derivation: &Derivation, from: Nanos, now: Nanos) {
        self.with_stream(derivation.stream, |stream, others| {
            let streams = |input: usize| {
                derivation.inputs.get(input).into_iter().flatten().filter_map(|id| others.get(id))
            };
            let measured = |input: usize| streams(input).find_map(|stream| stream.measured());
            let composer = &mut stream.carry.get_or_insert_default().composer;
            let runs = match &derivation.recipe {
                Recipe::PerToken { .. } => {
                    if let Some(gaps) = measured(2) {
                        composer.note_gaps(gaps, now);
                    }
                    measured(0).zip(measured(1)).map(|(time, lengths)| composer.per_token(time, lengths))
                }
                Recipe::RecentGaps { requests, .. } => {
                    if let Some(gaps) = measured(0) {
                        composer.note_gaps(gaps, now);
                    }
                    let unit = match requests.as_str() {
                        names::OUTPUT_TOKENS => Size::Tokens,
                        names::TTFT => Size::Unknown,
                        _ => Size::Seconds,
                    };
                    measured(1).map(|requests| composer.recent_gaps(requests, unit))
                }
                Recipe::Sum { of } => {
                    Some(composer.sum(&(0..of.len()).map(measured).collect::<Vec<_>>(), now))
                }
                Recipe::Mean { .. } => {
                    let gain = |input: usize| streams(input).map(|stream| stream.fresh.change).sum();
                    let read = |(quantile, id): &(f64, u64)| {
                        Some((*quantile, others.get(id)?.gauge().filter(|value| *value > 0.0)?))
                    };
                    let quantiles: Vec<_> = derivation.quantiles.iter().filter_map(read).collect();
                    Some(composer.mean(gain(0), gain(1), &quantiles))
                }
            };
            stream.last_seen = now;
            if let (Some(runs), Some(refined)) = (runs.filter(|runs| !runs.is_empty()), stream.refined()) {
                refined.hold(Interval::new(from, now, Requests::Composed(runs)));
            }
        });
    }

    pub(super) fn watch_stall(&mut self, watch: &StallWatch, grace: Nanos, now: Nanos) {
        self.with_stream(watch.stream, |stream, others| {
            let pending =
                watch.pending.iter().filter_map(|id| others.get(id)?.gauge()).any(|requests| requests > 0.0);
            let progressed =
                watch.progress.iter().filter_map(|id| others.get(id)).any(|other| other.fresh.change > 0.0);
            let quiet_since = &mut stream.carry.get_or_insert_default().quiet_since;
            *quiet_since = pending.then(|| quiet_since.filter(|_| !progressed).unwrap_or(now));
            let quiet = quiet_since.map(|since| now.saturating_sub(since)).filter(|quiet| *quiet > grace);
            stream.last_seen = now;
            stream.set_gauge(Some(quiet.map_or(0.0, seconds)));
        });
    }
}
