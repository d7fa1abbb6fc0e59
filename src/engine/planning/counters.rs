//! Plans the counters that a schema derives.

use std::collections::{BTreeMap, BTreeSet};

use super::planner::{Origin, Planner, ScopeStreams, streams_of};
use crate::engine::plan::{Plan, PlannedCount, PlannedRemainder};
use crate::model::{Attributes, Kind, names};
use crate::schema::{Count, Per, Recipe, Rule, Schema, StatsState};

/// The scopes whose streams one count adds up.
struct Group<'a> {
    /// That of the count's stream.
    scope: Attributes,
    members: Vec<(&'a Attributes, &'a ScopeStreams)>,
}

impl Planner<'_> {
    pub(super) fn plan_counters(
        &mut self,
        schema: &Schema,
        scopes: &BTreeMap<Attributes, ScopeStreams>,
        plan: &mut Plan,
    ) {
        // With stats off, zeros would pass for an idle server, so they wait for something to count.
        if self.recognition.stats() == StatsState::Off && !has_counted(schema, scopes) {
            return;
        }
        for rule in &schema.metrics {
            if rule.metric.kind == Kind::Counter
                && !rule.recipes.is_empty()
                && self.policy.wants(&rule.metric.name, &rule.group)
            {
                self.plan_counter(rule, scopes, plan);
            }
        }
    }

    fn plan_counter(&mut self, rule: &Rule, scopes: &BTreeMap<Attributes, ScopeStreams>, plan: &mut Plan) {
        let variant = self.recognition.variant.as_deref();
        let recipes = rule.recipes.iter().filter(|recipe| recipe.is_for(variant));
        let is_estimate = recipes.clone().any(|recipe| matches!(recipe, Recipe::Remainder(_)));
        let origin = if is_estimate { Origin::Derived } else { Origin::Server };
        // A stream has room for one remainder's state.
        let remainder = recipes.clone().find_map(|recipe| match recipe {
            Recipe::Remainder(remainder) => Some(remainder),
            _ => None,
        });
        for (scope, scoped) in scopes {
            if let Some(remainder) = remainder
                && remainder.inputs().all(|input| scoped.contains_key(input))
            {
                plan.remainders.push(PlannedRemainder {
                    stream: self.rule_stream(rule, scope, &[], origin).0,
                    started: streams_of(scoped, &[&remainder.started]),
                    finished: streams_of(scoped, &[&remainder.finished]),
                    open: streams_of(scoped, &remainder.open),
                });
            }
        }
        for (place, recipe) in recipes.enumerate() {
            let Recipe::Count(count) = recipe else { continue };
            for Group { scope, members } in groups(count, scopes) {
                let streams = |inputs: &[String]| -> Vec<u64> {
                    members.iter().flat_map(|(_, scoped)| streams_of(scoped, inputs)).collect()
                };
                plan.counts.push(PlannedCount {
                    stream: self.rule_stream(rule, &scope, &[], origin).0,
                    place,
                    of: streams(&count.of),
                    less: streams(&count.less),
                    at_least: streams(&count.at_least),
                    overlap_with: streams(&count.overlap.with),
                    overlap_at_most: streams(&count.overlap.at_most),
                    overlap_less: streams(&count.overlap.less),
                });
            }
        }
    }
}

fn has_counted(schema: &Schema, scopes: &BTreeMap<Attributes, ScopeStreams>) -> bool {
    let is_on_page = |input: &String| scopes.values().any(|scoped| scoped.contains_key(input));
    let mut recipes = schema.metrics.iter().flat_map(|rule| &rule.recipes);
    recipes.any(|recipe| matches!(recipe, Recipe::Count(count) if count.of.iter().any(is_on_page)))
}

/// A group for each model, or each server, that has one of the inputs `of` or `with`.
fn groups<'a>(count: &Count, scopes: &'a BTreeMap<Attributes, ScopeStreams>) -> Vec<Group<'a>> {
    let counting = scopes
        .iter()
        .filter(|(_, scoped)| count.of.iter().chain(&count.with).any(|input| scoped.contains_key(input)));
    if count.per == Per::Model {
        return counting.map(|member| Group { scope: member.0.clone(), members: vec![member] }).collect();
    }
    let keys = counting.clone().flat_map(|(scope, _)| scope.iter().map(|(key, _)| key));
    let server_keys: BTreeSet<&str> = keys.filter(|key| *key != names::MODEL).collect();
    let server_of = |scope: &Attributes| -> Attributes {
        scope.iter().filter(|(key, _)| server_keys.contains(key)).collect()
    };
    let mut servers: BTreeMap<Attributes, Group> = counting
        .map(|(scope, _)| (server_of(scope), Group { scope: scope.clone(), members: Vec::new() }))
        .collect();
    for member in scopes {
        if let Some(group) = servers.get_mut(&server_of(member.0)) {
            group.members.push(member);
        }
    }
    servers.into_iter().map(|(server, group)| with_only_model(&server, group)).collect()
}

/// The calls of a server that has one model are that model's, so that they can be set against its other
/// metrics. The group's own scope has at most the model of the target's setting, which yields to the page's.
fn with_only_model<'a>(server: &Attributes, group: Group<'a>) -> Group<'a> {
    let setting = group.scope.get(names::MODEL);
    let named = group.members.iter().filter_map(|(scope, _)| scope.get(names::MODEL));
    let models: BTreeSet<&str> = named.filter(|model| Some(*model) != setting).collect();
    match models.first() {
        Some(model) if models.len() == 1 => {
            Group { scope: server.iter().chain([(names::MODEL, *model)]).collect(), members: group.members }
        }
        _ => group,
    }
}
