//! Turns what was collected into a report.

use std::collections::{BTreeMap, BTreeSet};

use super::document::{
    CounterStats, Coverage, FORMAT_VERSION, Metric, MetricStats, Model, NativeName, Report, Window,
};
use super::objective::LATENCIES;
use super::requests::{Questions, Traced};
use crate::config::Layout;
use crate::engine::Engine;
use crate::model::time::{MILLISECOND, seconds};
use crate::model::{Descriptor, Nanos, Point, Value, names};
use crate::schema::{Meaning, Recipe, Recognition, Take};
use crate::summary::{Distribution, GaugeSamples};

/// Attributes that do not make a row of their own: a report adds up over them, or they never vary.
const MERGED_ATTRIBUTES: [&str; 5] =
    [names::MODEL, names::ENGINE, names::PROVIDER, names::OPERATION, names::SOURCE];
const NOT_EXPOSED: &str = "the server does not expose it; `infertap doctor` says if a switch would";
const NOT_TRUSTED: &str =
    "the server's clock may stop early; use spans, or list the model in metrics.synchronous_models";
const NO_VALUES: &str = "no request had one";
const NO_LENGTHS: &str = "no request's token counts are known";

type Distributions = BTreeMap<Key, Distribution>;
type Metrics = BTreeMap<Option<String>, Vec<Metric>>;

/// Identifies one row of a report.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub model: Option<String>,
    pub name: String,
    pub unit: String,
    pub attributes: BTreeMap<String, String>,
}

impl Key {
    /// A report is about a whole server, so its replicas share a key as its engines do.
    pub fn of(point: &Point, recognition: &Recognition) -> Self {
        let Descriptor { name, unit, .. } = &*point.metric;
        let is_merged = |key| MERGED_ATTRIBUTES.contains(&key) || recognition.keeps_apart(name, key);
        let own = point.attributes.iter().filter(|(key, _)| !is_merged(key));
        Self {
            model: point.attributes.get(names::MODEL).map(str::to_owned),
            name: name.clone(),
            unit: unit.clone(),
            attributes: own.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        }
    }
}

/// All that a report is made from.
pub struct Collected<'a> {
    /// Holds the counters and histograms, counted over the window.
    pub engine: &'a Engine,
    pub gauges: BTreeMap<Key, GaugeSamples>,
    pub spans_by_model: BTreeMap<Option<String>, Traced>,
    pub questions: Questions,
    pub coverage: Coverage,
    /// The times of the first and the last page.
    pub window: Option<(Nanos, Nanos)>,
    pub scrapes: u64,
    pub failed_scrapes: u64,
    pub warnings: Vec<String>,
}

impl Collected<'_> {
    pub fn summarise(mut self) -> Report {
        let timed = if self.coverage == Coverage::Window { self.window } else { None };
        let window = Window {
            coverage: self.coverage,
            start_unix_ms: timed.map(|(first, _)| first / MILLISECOND),
            seconds: timed.map(|(first, last)| seconds(last.saturating_sub(first))),
            scrapes: self.scrapes,
            failed_scrapes: self.failed_scrapes,
        };
        let (mut metrics, distributions) = self.metrics(window.seconds.filter(|seconds| *seconds > 0.0));
        let shared_metrics = if metrics.keys().any(Option::is_some) { metrics.remove(&None) } else { None };
        if metrics.is_empty() {
            metrics.insert(None, Vec::new());
        }
        let is_alone = metrics.len() == 1;
        let mut models = Vec::new();
        for (name, own) in metrics {
            let mut traced = self.spans_by_model.remove(&name);
            let mut shared = None;
            // If there is just one model, metrics and spans that name no model are that model's too.
            if is_alone {
                traced = traced.or_else(|| self.spans_by_model.remove(&None));
                shared = shared_metrics.as_deref();
            }
            let traced = traced.unwrap_or_else(|| Traced::new(&self.questions));
            models.push(self.model(name, own, shared, &distributions, traced));
        }
        let size = |model: &Model| {
            [model.output_tokens, model.requests]
                .map(|counter| counter.map_or(0, |counter| counter.total as u64))
        };
        models.sort_by_key(|model| std::cmp::Reverse(size(model)));
        let recognition = self.engine.recognition();
        let schema = recognition.schema.as_ref();
        Report {
            format_version: FORMAT_VERSION,
            infertap_version: env!("CARGO_PKG_VERSION"),
            schema_version: schema
                .filter(|schema| !schema.facts.releases.is_empty())
                .map(|schema| schema.facts.releases.name(recognition.release).to_owned()),
            server: schema.map(|schema| schema.server.clone()),
            server_version: recognition.version.clone(),
            window,
            models,
            shared_metrics: shared_metrics.unwrap_or_default(),
            native_names: native_names(recognition),
            warnings: self.warnings,
        }
    }

    fn metrics(&self, seconds: Option<f64>) -> (Metrics, Distributions) {
        let mut counters = BTreeMap::<Key, f64>::new();
        let mut distributions = Distributions::new();
        // Both layouts have the same points in the same order.
        let [refined, server] =
            [Layout::Exponential, Layout::Server].map(|layout| self.engine.snapshot(layout, 0).points);
        for (point, as_served) in refined.iter().zip(server) {
            match (&point.value, as_served.value) {
                (Value::Counter(total), _) => {
                    *counters.entry(Key::of(point, self.engine.recognition())).or_default() += total
                }
                (Value::Exponential(refined), Value::Histogram(buckets)) => {
                    let buckets = (point.attributes.get(names::SOURCE) != Some("derived")).then_some(buckets);
                    let part = Distribution::new(refined.clone(), buckets, &point.metric.unit);
                    distributions
                        .entry(Key::of(point, self.engine.recognition()))
                        .and_modify(|all| all.add(&part))
                        .or_insert(part);
                }
                _ => {}
            }
        }
        let counters = counters.iter().map(|(key, &total)| {
            (
                key,
                MetricStats::Counter(CounterStats {
                    total,
                    per_second: seconds.map(|seconds| total / seconds),
                }),
            )
        });
        let gauges =
            self.gauges.iter().filter_map(|(key, samples)| Some((key, MetricStats::Gauge(samples.stats()?))));
        let histograms =
            distributions.iter().map(|(key, values)| (key, MetricStats::Histogram(values.stats().into())));
        let mut metrics = Metrics::new();
        for (key, stats) in histograms.chain(gauges).chain(counters) {
            let Key { model, name, unit, attributes } = key.clone();
            metrics.entry(model).or_default().push(Metric { name, unit, attributes, stats });
        }
        (metrics, distributions)
    }

    fn why_absent(&self, metric: &str) -> &'static str {
        let rules = self.engine.recognition().rules();
        let mut recipes = rules.filter(|rule| rule.metric.name == metric).flat_map(|rule| &rule.recipes);
        let needs_trust = recipes.any(|recipe| matches!(recipe, Recipe::Mean { synchronous_only: true, .. }));
        if needs_trust { NOT_TRUSTED } else { NOT_EXPOSED }
    }

    fn model(
        &self,
        name: Option<String>,
        metrics: Vec<Metric>,
        shared: Option<&[Metric]>,
        distributions: &Distributions,
        traced: Traced,
    ) -> Model {
        let values = |metric: &str| {
            let is_own = |key: &Key| key.model == name || (key.model.is_none() && shared.is_some());
            let mut parts = distributions.iter().filter(|(key, _)| key.name == metric && is_own(key));
            let mut all = parts.next()?.1.clone();
            for (_, part) in parts {
                all.add(part);
            }
            Some(all)
        };
        let counted = |metric: &str, token_type: Option<&str>| {
            let named = metrics.iter().chain(shared.unwrap_or_default()).filter(|part| part.name == metric);
            CounterStats::sum(
                named.filter(|part| part.attributes.get(names::TOKEN_TYPE).map(String::as_str) == token_type),
            )
        };
        let mut missing = BTreeMap::new();
        let mut mark_missing = |key: &str, reason| missing.insert(key.to_owned(), reason);
        let [requests, input_tokens, output_tokens] = [
            ("requests", counted(names::FINISHED, None)),
            ("input_tokens", counted(names::TOKENS, Some("input"))),
            ("output_tokens", counted(names::TOKENS, Some("output"))),
        ]
        .map(|(key, counter)| {
            if counter.is_none() {
                mark_missing(key, NOT_EXPOSED);
            }
            counter
        });
        let [ttft, tpot, request_latency] = LATENCIES.map(|latency| {
            let stats = values(latency.metric).map(|values| values.stats());
            if stats.as_ref().is_none_or(|stats| stats.count == 0) {
                mark_missing(
                    latency.key,
                    if stats.is_some() { NO_VALUES } else { self.why_absent(latency.metric) },
                );
            }
            stats.filter(|stats| stats.count > 0)
        });
        let static_batching = traced.batches.and_then(|batches| {
            let result =
                batches.finish(values(names::INPUT_TOKENS).as_ref(), values(names::OUTPUT_TOKENS).as_ref());
            if result.is_none() {
                mark_missing("static_batching", NO_LENGTHS);
            }
            result
        });
        let objectives = self.questions.objectives.iter().zip(traced.span_counts);
        let slo = objectives
            .map(|(objective, spans)| objective.attainment(values(objective.latency.metric).as_ref(), spans))
            .collect();
        Model {
            model: name,
            requests,
            input_tokens,
            output_tokens,
            ttft,
            tpot,
            request_latency,
            slo,
            static_batching,
            missing,
            metrics,
        }
    }
}

/// The server's own name for each metric that is one family, scaled. Deprecated names are kept, because
/// pipelines are keyed on them.
fn native_names(recognition: &Recognition) -> Vec<NativeName> {
    let Some(schema) = &recognition.schema else { return Vec::new() };
    let retired = schema.facts.families.iter().filter(|family| family.deprecated.is_some());
    let mut wanted: BTreeSet<String> = retired.map(|family| family.full_name(&recognition.prefix)).collect();
    wanted.extend(recognition.coverage.mapped.iter().cloned());
    let mut names = Vec::new();
    // Selecting among shares leaves the family's quantity; selecting by another label picks one of several.
    let is_share = |label: &String| schema.labels.by_name(label) == Some(&Meaning::Share);
    for rule in &schema.metrics {
        let plain = rule.sources.iter().filter(|source| {
            source.take == Take::Whole
                && !source.adds
                && source.select.keys().all(is_share)
                && source.scale > 0.0
        });
        for source in plain.filter(|source| source.offset == 0.0) {
            let family =
                format!("{}{}", if source.prefixed { &*recognition.prefix } else { "" }, source.family);
            // A source for only some models leaves the name to the source for the others as well.
            let is_for_all = source.beside.is_empty() && source.not_beside.is_empty();
            let is_wanted = if is_for_all { wanted.remove(&family) } else { wanted.contains(&family) };
            if is_wanted {
                names.push(NativeName { family, metric: rule.metric.name.clone(), scale: source.scale });
            }
        }
    }
    names
}
