//! Plans the streams that no family gives: those with a recipe in the schema, and stall time.

use std::collections::BTreeMap;

use super::planner::{Origin, Planner, ScopeStreams};
use crate::engine::plan::{Derivation, Plan, PlannedCorrection, StallDetector};
use crate::model::{Attributes, names};
use crate::prom::Inventory;
use crate::schema::{Recipe, Rule, Schema};

const PENDING: [&str; 2] = [names::RUNNING, names::WAITING];
/// A long prefill yields no token, but it does fill the KV cache.
const PROGRESS: [&str; 4] = [names::TOKENS, names::FINISHED, names::INTER_TOKEN_LATENCY, names::KV_CACHE];
const ACTIVITY: [&str; 6] =
    [names::RUNNING, names::WAITING, names::TOKENS, names::FINISHED, names::TTFT, names::DURATION];

fn streams_of(scoped: &ScopeStreams, metrics: &[&str]) -> Vec<u64> {
    metrics.iter().filter_map(|name| scoped.get(*name)).flat_map(|streams| streams.keys().copied()).collect()
}

impl Planner<'_> {
    pub(super) fn plan_derived(
        &mut self,
        schema: &Schema,
        page: &Inventory,
        scopes: &BTreeMap<Attributes, ScopeStreams>,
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
            plan.corrections.extend(corrected.map(|(stream, correction)| PlannedCorrection {
                stream,
                correction,
                lengths,
            }));
            for rule in &rules {
                if rule.metric.name == names::STALL_TIME {
                    plan.stalls.extend(self.stall_detector(rule, scope, scopes));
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

    fn derive(&mut self, rule: &Rule, scope: &Attributes, scoped: &ScopeStreams) -> Option<Derivation> {
        let recipe = rule.recipes.iter().find(|recipe| {
            let allowed = !matches!(recipe, Recipe::Mean { synchronous_only: true, .. })
                || self.policy.is_synchronous(scope.get(names::MODEL).unwrap_or_default());
            let mut present = recipe.inputs().into_iter().map(|input| scoped.contains_key(input));
            // The first requests reach one stage before the next has any samples.
            allowed
                && if matches!(recipe, Recipe::Sum { .. }) {
                    present.any(|is_present| is_present)
                } else {
                    present.all(|is_present| is_present)
                }
        })?;
        let mut quantiles: Vec<(f64, u64)> = Vec::new();
        if let Recipe::Mean { quantiles: Some(name), .. } = recipe {
            let quantile = |id: u64| {
                Some((self.checkpoint.streams.get(&id)?.attributes.get(names::QUANTILE)?.parse().ok()?, id))
            };
            quantiles.extend(streams_of(scoped, &[name]).into_iter().filter_map(quantile));
            quantiles.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        let mut inputs = recipe.inputs();
        // The gaps between tokens, if the server has them, show how TPOT differs between requests.
        if matches!(recipe, Recipe::PerToken { .. }) {
            inputs.push(names::INTER_TOKEN_LATENCY);
        }
        let inputs = inputs.iter().map(|input| streams_of(scoped, &[input])).collect();
        Some(Derivation {
            stream: self.rule_stream(rule, scope, &[], Origin::Derived).0,
            recipe: recipe.clone(),
            inputs,
            quantiles,
        })
    }

    fn stall_detector(
        &mut self,
        rule: &Rule,
        scope: &Attributes,
        scopes: &BTreeMap<Attributes, ScopeStreams>,
    ) -> Option<StallDetector> {
        // Some servers count tokens for the model as a whole, and queues for each engine.
        let whole: Attributes = scope.iter().filter(|(key, _)| *key != names::ENGINE).collect();
        let counts_progress = |scoped: &&ScopeStreams| {
            scoped.contains_key(names::TOKENS) || scoped.contains_key(names::FINISHED)
        };
        let own = scopes.get(scope)?;
        let counted = if counts_progress(&own) { own } else { scopes.get(&whole).filter(counts_progress)? };
        let pending = streams_of(own, &PENDING);
        if pending.is_empty() {
            return None;
        }
        let progress = [streams_of(own, &PROGRESS), streams_of(counted, &PROGRESS)].concat();
        Some(StallDetector {
            stream: self.rule_stream(rule, scope, &[], Origin::Server).0,
            pending,
            progress,
        })
    }
}
