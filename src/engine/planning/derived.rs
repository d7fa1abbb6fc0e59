//! Plans the streams that no family gives: those with a recipe in the schema, and the checks on others.

use std::collections::BTreeMap;

use super::planner::{Origin, Planner, ScopeStreams, streams_of};
use crate::engine::plan::{Derivation, FirstTokenCheck, Plan, PlannedCorrection};
use crate::model::{Attributes, names};
use crate::prom::Inventory;
use crate::schema::{Recipe, Rule, Schema};

const ACTIVITY: [&str; 6] =
    [names::RUNNING, names::WAITING, names::TOKENS, names::FINISHED, names::TTFT, names::DURATION];

impl Planner<'_> {
    pub(super) fn plan_derived(
        &mut self,
        schema: &Schema,
        page: &Inventory,
        scopes: &BTreeMap<Attributes, ScopeStreams>,
        plan: &mut Plan,
    ) {
        let policy = self.policy;
        let wanted = || schema.metrics.iter().filter(|rule| policy.wants(&rule.metric.name, &rule.group));
        let rules: Vec<&Rule> = wanted().filter(|rule| !rule.compositions().is_empty()).collect();
        if let Some(rule) = wanted().find(|rule| rule.metric.name == names::STALL_TIME) {
            self.plan_stalls(rule, &schema.stall, scopes, plan);
        }
        for (scope, scoped) in scopes {
            plan.activity.extend(streams_of(scoped, &ACTIVITY));
            plan.slots.extend(streams_of(scoped, &[names::SLOTS]));
            self.plan_saturation(schema, scope, scoped, plan);
            let lengths = streams_of(scoped, &[names::OUTPUT_TOKENS]).first().copied();
            let corrected =
                scoped.values().flatten().filter_map(|(stream, correction)| Some((*stream, (*correction)?)));
            plan.corrections.extend(corrected.map(|(stream, correction)| PlannedCorrection {
                stream,
                correction,
                lengths,
            }));
            plan.first_token_checks.extend(self.first_token_check(schema, scoped));
            for rule in &rules {
                if !scoped.contains_key(&rule.metric.name) && !self.is_declared_for_later(rule, page) {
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

    fn first_token_check(&self, schema: &Schema, scoped: &ScopeStreams) -> Option<FirstTokenCheck> {
        if !scoped.contains_key(names::TTFT) {
            return None;
        }
        let mut output_tokens = streams_of(scoped, &[names::TOKENS]);
        output_tokens.retain(|id| {
            let stream = self.checkpoint.streams.get(id);
            stream.is_some_and(|stream| stream.attributes.get(names::TOKEN_TYPE) == Some("output"))
        });
        let durations = schema.metrics.iter().filter(|rule| rule.metric.name == names::DURATION);
        let time = durations.flat_map(|rule| &rule.recipes).find_map(|recipe| match recipe {
            Recipe::Mean { time, count, .. } if count == names::FINISHED => Some(time),
            _ => None,
        });
        Some(FirstTokenCheck {
            streams: streams_of(scoped, &[names::TTFT]),
            finished: streams_of(scoped, &[names::FINISHED]),
            output_tokens,
            request_time: streams_of(scoped, time.as_slice()),
        })
    }
}
