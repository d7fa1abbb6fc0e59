//! Makes the plan for a page: binds each series to the streams that it feeds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::binding::{Binding, series_of};
use super::gather::{Gathered, Gatherer, Labels, label, series_labels};
use super::memory::Memory;
use super::options::{Identity, Policy};
use super::plan::{Cell, Feed, Plan, Taking};
use super::routes::{Route, routes};
use super::stream::{Stream, stream_id};
use crate::model::{Attributes, Descriptor, Kind, Nanos, StableHash, names};
use crate::prom::{Inventory, Part, canonical};
use crate::schema::{Correction, Merge, Recognition, Rule, Schema, Source, Take};

pub struct Planner<'a> {
    pub policy: &'a Policy,
    pub identity: &'a Identity,
    pub recognition: &'a Recognition,
    pub memory: &'a mut Memory,
    pub now: Nanos,
}

/// The mapped streams of one model and engine, by metric name.
pub type Scoped = BTreeMap<String, BTreeMap<u64, Option<Correction>>>;

impl Planner<'_> {
    pub fn plan(mut self, body: &[u8], page: &Inventory) -> Plan {
        let mut plan = Plan::default();
        let schema = self.recognition.schema.as_deref();
        let routes = routes(page, self.recognition, self.policy);
        let fallback_labels = ["model_name".to_owned(), "model".to_owned()];
        let model_labels = schema.map_or(&fallback_labels[..], |schema| &schema.model_labels);
        let (policy, now) = (self.policy, self.now);
        let gatherer = Gatherer {
            page,
            routes: &routes,
            model_labels,
            policy,
            memory: self.memory,
            plan: &mut plan,
            now,
        };
        let found = gatherer.gather(body);
        self.memory.several_engines |= schema.is_some_and(|schema| has_several_engines(schema, &found));

        let mut scopes: BTreeMap<Attributes, Scoped> = BTreeMap::new();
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
                match (route, schema) {
                    (Route::Through { metric, quantiles }, _) => {
                        self.bind_through(&mut binding, metric, quantiles.as_ref(), model_labels)
                    }
                    (&Route::Mapped { rule, source, rank, scale, exported, .. }, Some(schema))
                        if selects(source, &labels) =>
                    {
                        let frozen = source.frozen_without.as_ref().is_some_and(|other| {
                            page.get(&canonical(other)).and_then(|f| f.first.as_ref()).is_none()
                        });
                        let scope = self.scope(schema, &labels);
                        let mapping = Mapping { schema, rule, source, rank, scale, exported, frozen };
                        let streams = self.bind_mapped(&mut binding, &mapping, &scope);
                        let named =
                            scopes.entry(scope).or_default().entry(rule.metric.name.clone()).or_default();
                        streams.into_iter().for_each(|id| {
                            let correction = named.entry(id).or_default();
                            *correction = correction.or(source.correction);
                        });
                    }
                    _ => {}
                }
            }
            series.counted =
                plan.feeds.iter().skip(before).any(|feed| !matches!(feed.take, Taking::Gauge { .. }));
            plan.series.push(series);
        }
        plan.feeds.sort_by_key(|feed| (feed.choice, feed.rank, feed.stream, feed.view));
        // A family that is declared but has no samples yet will need refining as soon as it has.
        plan.refines = routes.iter().flatten().any(|route| route.is_refined(policy));
        if let Some(schema) = schema {
            self.compose(schema, page, &scopes, &mut plan);
        }
        plan.scopes = scopes.into_keys().collect();
        self.memory.share_attributes();
        plan.cells.shrink_to_fit();
        plan.series.shrink_to_fit();
        plan.feeds.shrink_to_fit();
        plan
    }

    /// The attributes that say which model and engine a series is about.
    fn scope(&self, schema: &Schema, labels: &Labels) -> Attributes {
        let model = schema
            .model_labels
            .iter()
            .find_map(|name| label(labels, name))
            .or(self.identity.model.as_deref());
        let kept = renamed(&schema.labels, labels)
            .filter(|(key, _)| *key != names::ENGINE || self.memory.several_engines);
        kept.chain([(names::PROVIDER, schema.server.as_str())])
            .chain(model.map(|model| (names::MODEL, model)))
            .collect()
    }

    /// The stream of `rule` in `scope`, made if need be.
    pub fn rule_stream(
        &mut self,
        rule: &Rule,
        scope: &Attributes,
        more: &[(&str, &str)],
        derived: bool,
    ) -> (u64, &mut Stream) {
        let name = rule.metric.name.as_str();
        let is_convention = names::REQUEST_LATENCIES.contains(&name);
        let operation = is_convention.then_some((names::OPERATION, self.policy.metrics.operation.as_str()));
        let source =
            (is_convention || derived).then_some((names::SOURCE, if derived { "derived" } else { "server" }));
        let attributes = scope
            .iter()
            .chain(more.iter().copied())
            .chain(rule.attributes.iter())
            .chain(operation)
            .chain(source)
            .collect();
        self.stream(&rule.metric, attributes, true, derived)
    }

    fn stream(
        &mut self,
        metric: &Arc<Descriptor>,
        attributes: Attributes,
        mapped: bool,
        derived: bool,
    ) -> (u64, &mut Stream) {
        let id = stream_id(metric, &attributes);
        let start = self.memory.last_good_scrape.unwrap_or(self.memory.watching_since).min(self.now);
        let stream = self
            .memory
            .streams
            .entry(id)
            .or_insert_with(|| Box::new(Stream::new(metric.clone(), attributes, mapped, start)));
        (stream.metric, stream.last_seen, stream.exported) = (metric.clone(), self.now, true);
        stream.set_refined(metric.kind == Kind::Histogram && (derived || self.policy.refines(&metric.name)));
        (id, stream)
    }

    fn bind_mapped(&mut self, binding: &mut Binding, mapping: &Mapping, scope: &Attributes) -> Vec<u64> {
        let Mapping { schema, rule, source, rank, scale, exported, frozen } = *mapping;
        let labels = binding.labels;
        let gauge = |cell: Cell, from_labels: Option<f64>| Taking::Gauge {
            cell,
            from_labels,
            offset: source.offset,
            min: source.min.unwrap_or(f64::MIN),
            merge: rule.merge,
        };
        let value = binding.series.value;
        let takings: Vec<(Taking, Option<String>)> = match (&source.take, rule.metric.kind) {
            (Take::Quantiles, _) => {
                binding.quantiles().map(|(quantile, cell)| (gauge(cell, None), Some(quantile))).collect()
            }
            (take, kind) => {
                let part =
                    |part| binding.gathered.parts.iter().find(|found| found.0 == part).map(|found| found.2);
                let taking = match (take, kind) {
                    (Take::LabelProduct(names), _) => {
                        let product: Option<f64> =
                            names.iter().map(|name| label(labels, name)?.parse::<f64>().ok()).product();
                        value.zip(product).map(|(cell, product)| gauge(cell, Some(product)))
                    }
                    (Take::LabelItems(name), _) => {
                        let items = label(labels, name)
                            .unwrap_or_default()
                            .split(',')
                            .filter(|item| !item.trim().is_empty());
                        value.map(|cell| gauge(cell, Some(items.count() as f64)))
                    }
                    (Take::Sum, Kind::Gauge) => part(Part::Sum).map(|cell| gauge(cell, None)),
                    (Take::Count, Kind::Gauge) => part(Part::Count).map(|cell| gauge(cell, None)),
                    (Take::Sum, _) => Some(Taking::Sum),
                    (Take::Count, _) => Some(Taking::Count),
                    (_, Kind::Gauge) => value.map(|cell| gauge(cell, None)),
                    (_, kind) => binding.whole(kind, scale),
                };
                taking.map(|taking| (taking, None)).into_iter().collect()
            }
        };
        let model = scope.get(names::MODEL).unwrap_or_default();
        let choice = StableHash::of(&rule.metric.name).and_pairs(rule.attributes.iter()).and(model).finish();
        let distinct =
            labels.iter().filter(|(key, _)| !schema.replica_labels.iter().any(|replica| replica == key));
        let view = StableHash::of("").and_pairs(distinct.map(|(key, value)| (&**key, &**value))).finish();
        let several_engines = self.memory.several_engines;
        let mut streams = Vec::new();
        for (take, quantile) in takings {
            let kept =
                renamed(&source.labels, labels).filter(|(key, _)| *key != names::ENGINE || several_engines);
            let more: Vec<_> =
                kept.chain(quantile.as_deref().map(|quantile| (names::QUANTILE, quantile))).collect();
            let is_runtime = self.policy.catalog.is_runtime(&canonical(&source.family));
            let (id, stream) = self.rule_stream(rule, scope, &more, false);
            (stream.exported, stream.mapped) = (exported, !is_runtime);
            binding.feeds.push(Feed {
                choice,
                rank,
                stream: id,
                view,
                series: binding.index,
                scale,
                zero_is_absent: frozen,
                take,
            });
            streams.push(id);
        }
        streams
    }

    fn bind_through(
        &mut self,
        binding: &mut Binding,
        metric: &Arc<Descriptor>,
        quantiles: Option<&Arc<Descriptor>>,
        model_labels: &[String],
    ) {
        let labels = binding.labels;
        let gauge =
            |cell| Taking::Gauge { cell, from_labels: None, offset: 0.0, min: f64::MIN, merge: Merge::Max };
        let whole = if metric.kind == Kind::Gauge {
            binding.series.value.map(gauge)
        } else {
            binding.whole(metric.kind, 1.0)
        };
        let mut takings: Vec<_> = whole.map(|taking| (metric, taking, None)).into_iter().collect();
        if let Some(metric) = quantiles {
            takings.extend(binding.quantiles().map(|(quantile, cell)| (metric, gauge(cell), Some(quantile))));
        }
        let model =
            model_labels.iter().find_map(|name| label(labels, name)).or(self.identity.model.as_deref());
        let provider =
            self.recognition.schema.as_ref().map(|schema| (names::PROVIDER, schema.server.as_str()));
        for (metric, take, quantile) in takings {
            let own = labels.iter().map(|(key, value)| (&**key, &**value));
            let ours = model.map(|model| (names::MODEL, model)).into_iter().chain(provider);
            let attributes = own
                .chain(ours)
                .chain(quantile.as_deref().map(|quantile| (names::QUANTILE, quantile)))
                .collect();
            let (id, _) = self.stream(metric, attributes, false, false);
            binding.feeds.push(Feed {
                choice: id,
                rank: 0,
                stream: id,
                view: 0,
                series: binding.index,
                scale: 1.0,
                zero_is_absent: false,
                take,
            });
        }
    }
}

#[derive(Clone, Copy)]
struct Mapping<'a> {
    schema: &'a Schema,
    rule: &'a Rule,
    source: &'a Source,
    rank: u32,
    scale: f64,
    exported: bool,
    frozen: bool,
}

fn selects(source: &Source, labels: &Labels) -> bool {
    source
        .select
        .iter()
        .all(|(name, values)| values.iter().any(|value| value == label(labels, name).unwrap_or_default()))
}

fn renamed<'a>(
    names: &'a BTreeMap<String, String>,
    labels: &'a Labels,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    labels.iter().filter_map(|(key, value)| Some((names.get(&**key)?.as_str(), &**value)))
}

fn has_several_engines(schema: &Schema, found: &[Gathered]) -> bool {
    let sources = schema.metrics.iter().flat_map(|rule| &rule.sources).flat_map(|source| &source.labels);
    let labels: BTreeSet<&String> = schema
        .labels
        .iter()
        .chain(sources)
        .filter(|(_, key)| *key == names::ENGINE)
        .map(|(label, _)| label)
        .collect();
    let mut engines =
        found.iter().flat_map(|series| labels.iter().filter_map(|label| series.sample.label(label)));
    engines.next().is_some_and(|first| engines.any(|other| other != first))
}
