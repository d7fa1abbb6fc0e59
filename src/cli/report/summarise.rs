//! Turns what was collected into a report.

use std::collections::{BTreeMap, BTreeSet};

use super::activity::{ActiveWindow, Gauges};
use super::document::{
    CounterStats, Coverage, FORMAT_VERSION, Gauge, Metric, MetricStats, Model, NativeName, PARTLY_ACTIVE,
    Report, Window,
};
use super::goodput::Evidence;
use super::objective::{JOINT_NAME, LATENCIES, Objective};
use super::requests::{Questions, Traced};
use super::timeline::Timeline;
use crate::cli::sheet::number;
use crate::config::Layout;
use crate::engine::Engine;
use crate::model::time::{MILLISECOND, seconds};
use crate::model::{Descriptor, Nanos, Point, Value, names};
use crate::schema::{Meaning, Recipe, Recognition, Take};
use crate::summary::{Attainment, Distribution};

/// Attributes that do not make a row of their own: a report adds up over them, or they never vary.
const MERGED_ATTRIBUTES: [&str; 5] =
    [names::MODEL, names::ENGINE, names::PROVIDER, names::OPERATION, names::SOURCE];
const NOT_EXPOSED: &str = "the server does not expose it; `infertap doctor` says if a switch would";
const NOT_TRUSTED: &str =
    "the server's clock may stop early; use spans, or list the model in metrics.synchronous_models";
const NO_VALUES: &str = "no request had one";
const NO_LENGTHS: &str = "no request's token counts are known";
/// With less of the window active, its rates would mislead.
const MIN_ACTIVE_SHARE: f64 = 0.9;
/// With fewer scrapes in the active window, its ends are known too roughly.
const MIN_ACTIVE_SCRAPES: f64 = 10.0;

type Metrics = BTreeMap<Option<String>, Vec<Metric>>;

/// What the engine counted over the window, added up over engines.
#[derive(Default)]
struct Totals {
    counters: BTreeMap<Key, f64>,
    distributions: BTreeMap<Key, Distribution>,
    /// By model: the engine's verdicts on every `--slo` together.
    joint: BTreeMap<Option<String>, Attainment>,
}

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
    pub gauges: Gauges,
    /// At the baseline.
    pub first_gauges: BTreeMap<Key, f64>,
    pub active: Option<ActiveWindow>,
    pub timeline: Timeline,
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
            active_seconds: self.active.as_ref().map(ActiveWindow::seconds),
            active_stretches: self.active.as_ref().map(|active| active.stretches.clone()).unwrap_or_default(),
            scrapes: self.scrapes,
            failed_scrapes: self.failed_scrapes,
        };
        self.warnings.extend(idleness(&window));
        let totals = self.totals();
        let mut metrics = self.metrics(&totals, &window);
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
            let mut model = self.model(name, own, shared, &totals, traced, &window);
            if timed.is_some() && (is_alone || model.has_requests()) {
                model.timeline = self.timeline.steps(&model.model, is_alone);
            }
            models.push(model);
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
            infertap_version: env!("CARGO_PKG_VERSION").to_owned(),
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

    fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        // Both layouts have the same points in the same order.
        let [refined, server] =
            [Layout::Exponential, Layout::Server].map(|layout| self.engine.snapshot(layout, 0).points);
        for (point, as_served) in refined.iter().zip(server) {
            let key = Key::of(point, self.engine.recognition());
            let is_joint = point.attributes.get(names::SLO_NAME) == Some(JOINT_NAME);
            let criterion = point.attributes.get(names::SLO_CRITERION);
            match (&point.value, as_served.value) {
                (Value::Counter(total), _) if is_joint && criterion == Some("all") => {
                    let joint = totals.joint.entry(key.model).or_default();
                    *(if key.name == names::SLO_MET { &mut joint.met } else { &mut joint.judged }) += total;
                }
                _ if is_joint => {}
                (Value::Counter(total), _) => *totals.counters.entry(key).or_default() += total,
                (Value::Exponential(refined), Value::Histogram(buckets)) => {
                    let buckets = (point.attributes.get(names::SOURCE) != Some("derived")).then_some(buckets);
                    let part = Distribution::new(refined.clone(), buckets, &point.metric.unit);
                    totals.distributions.entry(key).and_modify(|all| all.add(&part)).or_insert(part);
                }
                _ => {}
            }
        }
        let (mut ttfts, others): (Vec<_>, Vec<_>) =
            totals.distributions.iter_mut().partition(|(key, _)| key.name == names::TTFT);
        for (key, duration) in others.into_iter().filter(|(key, _)| key.name == names::DURATION) {
            let is_twin = |other: &Key| other.model == key.model && other.attributes == key.attributes;
            if let Some((_, ttft)) = ttfts.iter_mut().find(|(other, _)| is_twin(other)) {
                Distribution::keep_ordered(ttft, duration, self.begun_earlier(&key.model));
            }
        }
        totals
    }

    /// The most requests that can have been under way at the baseline. A waiting one counts, since it may have
    /// been preempted after its first token.
    fn begun_earlier(&self, model: &Option<String>) -> u64 {
        let is_own = |key: &Key, name: &str| key.name == name && (key.model == *model || key.model.is_none());
        let began_at_once = self
            .active
            .as_ref()
            .is_none_or(|active| active.stretches.first().is_some_and(|[start, _]| *start == 0.0));
        if self.coverage == Coverage::SinceServerStart {
            0
        } else if self.gauges.keys().any(|key| is_own(key, names::RUNNING)) {
            let gauges = self.first_gauges.iter();
            let under_way =
                gauges.filter(|(key, _)| is_own(key, names::RUNNING) || is_own(key, names::WAITING));
            under_way.map(|(_, requests)| requests).sum::<f64>() as u64
        } else if began_at_once {
            u64::MAX
        } else {
            0
        }
    }

    fn metrics(&self, totals: &Totals, window: &Window) -> Metrics {
        let counters = totals.counters.iter().map(|(key, &total)| {
            let [per_second, per_active_second] = [window.seconds, window.active_seconds]
                .map(|seconds| Some(total / seconds.filter(|seconds| *seconds > 0.0)?));
            (key, MetricStats::Counter(CounterStats { total, per_second, per_active_second }))
        });
        let gauges = self.gauges.iter().filter_map(|(key, samples)| {
            let active = self.active.as_ref().and_then(|active| active.gauges.get(key)?.stats());
            Some((key, MetricStats::Gauge(Gauge { whole: samples.stats()?, active }.into())))
        });
        let histograms = totals
            .distributions
            .iter()
            .map(|(key, values)| (key, MetricStats::Histogram(values.stats().into())));
        let mut metrics = Metrics::new();
        for (key, stats) in histograms.chain(gauges).chain(counters) {
            let Key { model, name, unit, attributes } = key.clone();
            metrics.entry(model).or_default().push(Metric { name, unit, attributes, stats });
        }
        metrics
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
        totals: &Totals,
        traced: Traced,
        window: &Window,
    ) -> Model {
        let values = |metric: &str| {
            let is_own = |key: &Key| key.model == name || (key.model.is_none() && shared.is_some());
            let mut parts = totals.distributions.iter().filter(|(key, _)| key.name == metric && is_own(key));
            let mut all = parts.next()?.1.clone();
            for (_, part) in parts {
                all.add(part);
            }
            Some(all)
        };
        let parts = || metrics.iter().chain(shared.unwrap_or_default());
        let counted = |metric: &str, attribute: &str, value: Option<&str>| {
            let named = parts().filter(|part| part.name == metric);
            CounterStats::sum(
                named.filter(|part| part.attributes.get(attribute).map(String::as_str) == value),
            )
        };
        let failed = parts().filter_map(|part| {
            let kind = part.attributes.get(names::ERROR_TYPE)?;
            Some((kind.clone(), counted(names::FAILED, names::ERROR_TYPE, Some(kind))?))
        });
        let failed = failed.collect();
        let handled = CounterStats::sum(parts().filter(|part| part.name == names::HANDLED));
        let begun_earlier = self.begun_earlier(&name);
        let mut latencies = LATENCIES.map(|latency| values(latency.metric));
        if let [Some(ttft), _, Some(duration)] = &mut latencies {
            Distribution::keep_ordered(ttft, duration, begun_earlier);
        }
        let mut missing = BTreeMap::new();
        let mut mark_missing = |key: &str, reason: &str| missing.insert(key.to_owned(), reason.to_owned());
        let [requests, input_tokens, output_tokens] = [
            ("requests", counted(names::FINISHED, names::TOKEN_TYPE, None)),
            ("input_tokens", counted(names::TOKENS, names::TOKEN_TYPE, Some("input"))),
            ("output_tokens", counted(names::TOKENS, names::TOKEN_TYPE, Some("output"))),
        ]
        .map(|(key, counter)| {
            if counter.is_none() {
                mark_missing(key, NOT_EXPOSED);
            }
            counter
        });
        let [ttft, tpot, request_latency] = std::array::from_fn(|index| {
            let (latency, stats) =
                (LATENCIES[index], latencies[index].as_ref().map(Distribution::stats_with_shape));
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
        let goodput = (!self.questions.objectives.is_empty()).then(|| {
            let limits = Objective::tightest(&self.questions.objectives).into_iter().zip(latencies.clone());
            let limits: Vec<_> = limits.filter_map(|(limit, values)| Some((limit?, values))).collect();
            let [_, tpots, durations] = &latencies;
            let joint = totals.joint.get(&name).or(totals.joint.get(&None).filter(|_| shared.is_some()));
            let evidence = Evidence {
                limits: &limits,
                finished: durations.as_ref().or(tpots.as_ref()).map_or(0, Distribution::count),
                begun_earlier,
                paired_share: joint.and_then(Attainment::share),
                spans: traced.joint,
            };
            evidence.goodput(window.worked_seconds())
        });
        Model {
            model: name,
            requests,
            input_tokens,
            output_tokens,
            ttft,
            tpot,
            request_latency,
            slo,
            goodput,
            handled,
            failed,
            static_batching,
            missing,
            metrics,
            timeline: Vec::new(),
        }
    }
}

/// A warning, if the active window is much shorter than the whole one.
fn idleness(window: &Window) -> Option<String> {
    let (whole, active) = (window.seconds.filter(|seconds| *seconds > 0.0)?, window.active_seconds?);
    if active == 0.0 {
        return Some("the server did no work in the window; check that the load reached it".to_owned());
    }
    let is_rough = active < MIN_ACTIVE_SCRAPES * window.scrape_interval()?;
    (active < MIN_ACTIVE_SHARE * whole).then(|| {
        format!(
            "{PARTLY_ACTIVE} {active:.1} s of {whole:.1} s and otherwise idle, so its rates are {} times \
             those over the whole window (per_second in JSON){}",
            number(Some(whole / active)),
            if is_rough {
                "; so few scrapes time that only roughly, and a shorter --interval helps"
            } else {
                ""
            },
        )
    })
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
