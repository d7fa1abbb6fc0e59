//! Turns what was collected into a report.

use std::collections::{BTreeMap, BTreeSet};

use super::collect::{Collector, Key};
use super::distribution::Distribution;
use super::objective::LATENCIES;
use super::requests::Traced;
use super::{
    CounterStats, Coverage, FORMAT_VERSION, Metric, Model, NativeName, Report, Stats, Window, total,
};
use crate::config::Layout;
use crate::model::time::{MILLISECOND, seconds};
use crate::model::{Value, names};
use crate::schema::{Recipe, Recognition, Take};

const INPUT_LENGTHS: &str = "inference.request.input_tokens";
const TOKEN_TYPE: &str = "gen_ai.token.type";
const NOT_EXPOSED: &str = "the server does not expose it; `infertap doctor` says if a switch would";
const NOT_TRUSTED: &str =
    "the server's clock may stop early; use spans, or list the model in metrics.synchronous_models";
const NO_VALUES: &str = "no request had one";
const NO_LENGTHS: &str = "no request's token counts are known";

type Distributions = BTreeMap<Key, Distribution>;
type Metrics = BTreeMap<Option<String>, Vec<Metric>>;

impl Collector {
    pub(super) fn summarise(mut self) -> Report {
        let timed = self.window.filter(|_| self.coverage == Coverage::Window);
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
            // Where there is one model, what names none is that model's too.
            let shared = shared_metrics.as_deref().filter(|_| is_alone);
            let by_model = &mut self.requests.by_model;
            let traced = by_model.remove(&name).or_else(|| by_model.remove(&None).filter(|_| is_alone));
            let traced = traced.unwrap_or_else(|| Traced::new(&self.questions));
            models.push(self.model(name, own, shared, &distributions, traced));
        }
        let size = |model: &Model| {
            [model.output_tokens, model.requests].map(|it| it.map_or(0, |it| it.total as u64))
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
        let (mut counters, mut distributions) = (BTreeMap::<Key, f64>::new(), Distributions::new());
        // Both layouts have the same points in the same order.
        let [refined, server] =
            [Layout::Exponential, Layout::Server].map(|it| self.engine.snapshot(it, 0).points);
        for (point, as_served) in refined.iter().zip(server) {
            match (&point.value, as_served.value) {
                (Value::Counter(total), _) => *counters.entry(Key::of(point)).or_default() += total,
                (Value::Exponential(refined), Value::Histogram(buckets)) => {
                    let buckets = (point.attributes.get(names::SOURCE) != Some("derived")).then_some(buckets);
                    let part = Distribution::new(refined.clone(), buckets, &point.metric.unit);
                    distributions.entry(Key::of(point)).and_modify(|all| all.add(&part)).or_insert(part);
                }
                _ => {}
            }
        }
        let counters = counters.iter().map(|(key, &total)| {
            (key, Stats::Counter(CounterStats { total, per_second: seconds.map(|seconds| total / seconds) }))
        });
        let gauges =
            self.gauges.iter().filter_map(|(key, samples)| Some((key, Stats::Gauge(samples.stats()?))));
        let histograms =
            distributions.iter().map(|(key, values)| (key, Stats::Histogram(values.stats().into())));
        let mut metrics = Metrics::new();
        for (key, stats) in histograms.chain(gauges).chain(counters) {
            let Key { model, name, unit, attributes } = key.clone();
            metrics.entry(model).or_default().push(Metric { name, unit, attributes, stats });
        }
        (metrics, distributions)
    }

    fn why_absent(&self, metric: &str) -> &'static str {
        let rules = self.engine.recognition().schema.iter().flat_map(|schema| &schema.metrics);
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
            let is_its = |key: &Key| key.model == name || (key.model.is_none() && shared.is_some());
            let mut parts = distributions.iter().filter(|(key, _)| key.name == metric && is_its(key));
            let mut all = parts.next()?.1.clone();
            parts.for_each(|(_, part)| all.add(part));
            Some(all)
        };
        let counted = |metric: &str, token_type: Option<&str>| {
            let named = metrics.iter().chain(shared.unwrap_or_default()).filter(|it| it.name == metric);
            total(named.filter(|it| it.attributes.get(TOKEN_TYPE).map(String::as_str) == token_type))
        };
        let mut missing = BTreeMap::new();
        let mut note = |key: &str, reason| missing.insert(key.to_owned(), reason);
        let [requests, input_tokens, output_tokens] = [
            ("requests", counted(names::FINISHED, None)),
            ("input_tokens", counted(names::TOKENS, Some("input"))),
            ("output_tokens", counted(names::TOKENS, Some("output"))),
        ]
        .map(|(key, counter)| {
            if counter.is_none() {
                note(key, NOT_EXPOSED);
            }
            counter
        });
        let [ttft, tpot, request_latency] = LATENCIES.map(|latency| {
            let stats = values(latency.metric).map(|values| values.stats());
            if stats.as_ref().is_none_or(|stats| stats.count == 0) {
                note(latency.key, if stats.is_some() { NO_VALUES } else { self.why_absent(latency.metric) });
            }
            stats.filter(|stats| stats.count > 0)
        });
        let static_batching = traced.batches.and_then(|batches| {
            let result =
                batches.finish(values(INPUT_LENGTHS).as_ref(), values(names::OUTPUT_TOKENS).as_ref());
            if result.is_none() {
                note("static_batching", NO_LENGTHS);
            }
            result
        });
        let objectives = self.questions.objectives.iter().zip(traced.tested);
        let slo = objectives.map(|(it, spans)| it.judge(values(it.latency.metric).as_ref(), spans)).collect();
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

/// Retired names are kept because pipelines are keyed on them.
fn native_names(recognition: &Recognition) -> Vec<NativeName> {
    let Some(schema) = &recognition.schema else { return Vec::new() };
    let retired = schema.facts.families.iter().filter(|family| family.deprecated.is_some());
    let mut wanted: BTreeSet<String> = retired.map(|family| family.full_name(&recognition.prefix)).collect();
    wanted.extend(recognition.coverage.mapped.iter().cloned());
    let mut names = Vec::new();
    for rule in &schema.metrics {
        let plain =
            rule.sources.iter().filter(|it| it.take == Take::Whole && it.select.is_empty() && it.scale > 0.0);
        for source in plain.filter(|source| source.offset == 0.0) {
            let family =
                format!("{}{}", if source.prefixed { &*recognition.prefix } else { "" }, source.family);
            if wanted.remove(&family) {
                names.push(NativeName { family, metric: rule.metric.name.clone(), scale: source.scale });
            }
        }
    }
    names
}
