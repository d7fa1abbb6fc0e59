//! Plans each engine's stall time from the schema's signs.
//!
//! An *engine* here is a scope with a sign of pending work. A server may count progress for each engine, for
//! a whole model, or by labels of its own, so each scope is first cut down to the keys that engines have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::planner::{Origin, Planner, ScopeStreams, streams_of};
use crate::engine::plan::{Backlog, Plan, StallDetector};
use crate::model::{Attributes, Kind};
use crate::schema::{Rule, StallSigns};

/// How many different sets of keys are searched for an engine's signs. Real pages have two or three.
const MAX_KEY_SETS: usize = 16;

/// The streams of one scope's signs.
#[derive(Default)]
struct Signs {
    progress: Vec<u64>,
    arrivals: Vec<u64>,
}

struct SignsByScope {
    signs: BTreeMap<Attributes, Signs>,
    /// The sets of keys that those scopes have, the largest first.
    key_sets: Vec<Vec<String>>,
}

impl SignsByScope {
    fn new(
        names: &StallSigns,
        scopes: &BTreeMap<Attributes, ScopeStreams>,
        engine_keys: &BTreeSet<&str>,
    ) -> Self {
        let mut signs: BTreeMap<Attributes, Signs> = BTreeMap::new();
        for (scope, scoped) in scopes {
            let cut_down = scope.iter().filter(|(key, _)| engine_keys.contains(key)).collect();
            let found = signs.entry(cut_down).or_default();
            found.progress.extend(streams_of(scoped, &names.progress));
            found.arrivals.extend(streams_of(scoped, &names.arrivals));
        }
        let key_sets: BTreeSet<Vec<String>> =
            signs.keys().map(|scope| scope.iter().map(|(key, _)| key.to_owned()).collect()).collect();
        let mut key_sets = Vec::from_iter(key_sets);
        key_sets.sort_by_key(Vec::len);
        key_sets.truncate(MAX_KEY_SETS);
        key_sets.reverse();
        Self { signs, key_sets }
    }

    /// The signs of this scope and of each wider one, the narrowest first.
    fn around<'a>(&'a self, scope: &'a Attributes) -> impl Iterator<Item = &'a Signs> {
        self.key_sets.iter().filter_map(|keys| {
            let wider: Option<Attributes> = keys.iter().map(|key| Some((key, scope.get(key)?))).collect();
            self.signs.get(&wider?)
        })
    }

    /// A request may have gone to any engine in its frontend's scope, so progress on any of them answers it.
    fn backlogs(&self, departures: &[u64]) -> impl Iterator<Item = Backlog> {
        let mut progress: BTreeMap<&[u64], Vec<u64>> = BTreeMap::new();
        for (scope, own) in &self.signs {
            for frontend in self.around(scope).filter(|signs| !signs.arrivals.is_empty()) {
                progress.entry(&frontend.arrivals).or_default().extend(&own.progress);
            }
        }
        let departures = Arc::<[u64]>::from(departures);
        let watched = progress.into_iter().filter(|(_, progress)| !progress.is_empty());
        watched.map(move |(arrivals, progress)| Backlog {
            arrivals: arrivals.to_vec(),
            departures: departures.clone(),
            progress,
        })
    }
}

impl Planner<'_> {
    pub(super) fn plan_stalls(
        &mut self,
        rule: &Rule,
        names: &StallSigns,
        scopes: &BTreeMap<Attributes, ScopeStreams>,
        plan: &mut Plan,
    ) {
        let pending = scopes.iter().map(|(scope, scoped)| (scope, streams_of(scoped, &names.pending)));
        let engines: Vec<_> = pending.filter(|(_, pending)| !pending.is_empty()).collect();
        let engine_keys = engines.iter().flat_map(|(scope, _)| scope.iter().map(|(key, _)| key)).collect();
        let by_scope = SignsByScope::new(names, scopes, &engine_keys);
        // A frontend's count of calls names no model, so every backlog takes all the departures.
        let departures: Vec<u64> =
            scopes.values().flat_map(|scoped| streams_of(scoped, &names.departures)).collect();
        plan.backlogs.extend(by_scope.backlogs(&departures));
        for (scope, pending) in engines {
            let Some(progress) = self.progress_of(scope, &by_scope) else { continue };
            plan.stalls.push(StallDetector {
                stream: self.rule_stream(rule, scope, &[], Origin::Server).0,
                pending,
                progress,
                backlogs: by_scope
                    .around(scope)
                    .filter_map(|signs| signs.arrivals.first().copied())
                    .collect(),
            });
        }
    }

    /// An engine's signs of progress, out to the narrowest scope that counts something. Gauges alone will not
    /// do, since they can stand still under a steady load.
    fn progress_of(&self, engine: &Attributes, by_scope: &SignsByScope) -> Option<Vec<u64>> {
        let is_count = |id: &u64| {
            self.checkpoint.streams.get(id).is_some_and(|stream| stream.metric.kind != Kind::Gauge)
        };
        let mut progress = Vec::new();
        for signs in by_scope.around(engine) {
            progress.extend(&signs.progress);
            if signs.progress.iter().any(is_count) {
                return Some(progress);
            }
        }
        None
    }
}
