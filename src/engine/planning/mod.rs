//! Makes the plan for a page. It runs only when the page's shape, the settings or the server changes.
//!
//! 1. `routes` decides which output metrics each family feeds.
//! 2. `gather` groups the lines into series, within the limits.
//! 3. `labels` decides which series count, and which stay apart.
//! 4. `binding` connects each series to its streams.
//! 5. `derived`, `counters` and `stalls` add the streams that are computed from others.

mod binding;
mod counters;
mod derived;
mod gather;
mod labels;
mod planner;
mod room;
mod routes;
mod saturation;
mod series;
mod stalls;
mod unused;

use std::collections::{BTreeMap, BTreeSet};

use binding::{Binding, Feeding};
pub use gather::{BYTES_PER_WEIGHT, has_tracked_series};
use gather::{Gathered, Gatherer, series_labels};
use labels::{Mapping, PageLabels};
use planner::ScopeStreams;
pub use planner::{Origin, Planner};
pub use room::{MEMORY_PER_WEIGHT, MemoryRoom};
pub use routes::{REFINED_WEIGHT, Route, routes};
use series::series_of;

use super::plan::{FeedInput, Plan};
use crate::model::{Attributes, names};
use crate::prom::{Inventory, canonical};
use crate::schema::{Recognition, SIGN_PREFIX, Schema};

impl Planner<'_> {
    pub fn plan(mut self, body: &[u8], page: &Inventory, memory: Option<MemoryRoom>) -> Plan {
        let mut plan = Plan::default();
        let recognition = self.recognition;
        let routes = routes(page, recognition, self.policy);
        let model_labels = &model_labels(recognition);
        let policy = self.policy;
        let gatherer = Gatherer {
            page,
            routes: &routes,
            model_labels,
            policy,
            checkpoint: self.checkpoint,
            plan: &mut plan,
            memory,
            now: self.now,
        };
        let found = gatherer.gather(body);
        self.checkpoint.several_engines |=
            recognition.parts().any(|(schema, _)| has_several_engines(schema, &found));
        let page_labels = PageLabels::survey(recognition, page, &routes, &found, body);

        let mut scopes: BTreeMap<Attributes, ScopeStreams> = BTreeMap::new();
        let mut known_bounds = Vec::new();
        for gathered in &found {
            let (Some(family), Some(routes)) =
                (page.families.get(gathered.family), routes.get(gathered.family))
            else {
                continue;
            };
            let labels = series_labels(&gathered.sample, family.kind);
            let mut series = series_of(gathered, family, &mut known_bounds);
            let mut binding = Binding {
                gathered,
                labels: &labels,
                series: &series,
                index: plan.series.len() as u32,
                feeds: &mut plan.feeds,
            };
            let before = binding.feeds.len();
            for route in routes {
                match route {
                    Route::PassThrough { metric, quantiles } => {
                        self.bind_pass_through(&mut binding, metric, quantiles.as_ref(), model_labels)
                    }
                    &Route::Mapped { schema, rule, source, rank, scale, exported, .. } => {
                        let mapping = Mapping { schema, rule, source, companions: &recognition.companions };
                        if !page_labels.admits(mapping, &labels) {
                            continue;
                        }
                        let zero_is_absent = source.frozen_without.as_ref().is_some_and(|other| {
                            page.get(&canonical(other)).and_then(|family| family.first.as_ref()).is_none()
                        });
                        let scope = self.scope(mapping, &labels, &page_labels);
                        let scale = scale / page_labels.repeats(source, &labels) as f64;
                        let feeding = Feeding { rank, scale, exported, zero_is_absent };
                        let streams = self.bind_mapped(&mut binding, mapping, feeding, &page_labels, &scope);
                        let named =
                            scopes.entry(scope).or_default().entry(rule.metric.name.clone()).or_default();
                        for id in streams {
                            let correction = named.entry(id).or_default();
                            *correction = correction.or(source.correction);
                        }
                    }
                }
            }
            series.counted =
                plan.feeds.iter().skip(before).any(|feed| !matches!(feed.input, FeedInput::Gauge { .. }));
            series.inherits =
                routes.iter().any(|route| matches!(route, Route::Mapped { source, .. } if source.inherits));
            plan.series.push(series);
        }
        plan.feeds.sort_by_key(|feed| (feed.choice, feed.rank, feed.stream, feed.copy_group));
        // A family that is declared but has no samples yet will need refining as soon as it has.
        plan.refines = routes.iter().flatten().any(|route| route.is_refined(policy));
        for (schema, part) in recognition.parts() {
            let (mut own, others) =
                scopes.into_iter().partition(|(scope, _)| scope.get(names::PROVIDER) == Some(&schema.server));
            scopes = others;
            let mut planner = Planner { recognition: part, checkpoint: self.checkpoint, ..self };
            planner.plan_derived(schema, page, &own, &mut plan);
            // A host, such as Dynamo, counts the calls of the engine that it runs.
            if recognition.server() == Some(&schema.server) {
                planner.plan_counters(schema, &own, &mut plan);
            }
            own.retain(|_, scoped| scoped.keys().any(|metric| !metric.starts_with(SIGN_PREFIX)));
            plan.scopes.extend(own.into_keys());
        }
        plan.undeclared_labels = page_labels.undeclared();
        plan.unused_settings = self.unused_settings(page, &plan.scopes);
        self.checkpoint.compact();
        plan.lines.shrink_to_fit();
        plan.cells.shrink_to_fit();
        plan.series.shrink_to_fit();
        plan.feeds.shrink_to_fit();
        plan
    }
}

/// The labels that may name a series' model, in order of preference.
fn model_labels(recognition: &Recognition) -> Vec<String> {
    if recognition.schema.is_none() {
        return vec!["model_name".to_owned(), "model".to_owned()];
    }
    recognition.parts().flat_map(|(schema, _)| schema.model_labels.clone()).collect()
}

fn has_several_engines(schema: &Schema, found: &[Gathered]) -> bool {
    let sources =
        schema.metrics.iter().flat_map(|rule| &rule.sources).flat_map(|source| source.labels.kept());
    let labels: BTreeSet<&str> = schema
        .labels
        .kept()
        .chain(sources)
        .filter(|(_, key)| *key == names::ENGINE)
        .map(|(label, _)| label)
        .collect();
    let mut engines =
        found.iter().flat_map(|series| labels.iter().filter_map(|label| series.sample.label(label)));
    engines.next().is_some_and(|first| engines.any(|other| other != first))
}
