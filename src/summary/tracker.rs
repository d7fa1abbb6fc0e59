//! Turns an engine's totals into what each scrape added.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::figures::{Figures, Interval, add_count};
use super::gauge::merge_gauge;
use crate::config::Layout;
use crate::engine::Engine;
use crate::model::{Nanos, Point, Value, names};
use crate::schema::{Merge, Recognition};

const BATCHED_INPUTS: &str = "triton.inferences";
const BATCHES: &str = "triton.executions";
/// The old name, then the new.
const CPU_CACHE: [&str; 2] = ["vllm.cpu_cache_usage_perc", "vllm.kv_offload_cpu_cache_usage_perc"];

/// The metrics that [`Figures`] are made from, besides `CPU_CACHE`, `OBJECTIVES` and the request latencies.
const TRACKED: [&str; 14] = [
    names::FINISHED,
    names::FAILED,
    names::TOKENS,
    names::PREFIX_QUERIES,
    names::PREFIX_HITS,
    names::PREEMPTIONS,
    BATCHED_INPUTS,
    BATCHES,
    names::OUTPUT_TOKENS,
    names::RUNNING,
    names::WAITING,
    names::KV_CACHE,
    names::SLOTS,
    names::STALL_TIME,
];

const OBJECTIVES: [&str; 3] = [names::SLO_JUDGED, names::SLO_MET, names::SLO_TARGET];

/// Remembers one engine's previous snapshot, to subtract it from the next.
#[derive(Debug)]
pub struct IntervalTracker {
    since: Nanos,
    last_read: Nanos,
    /// By point id: its start time and its total.
    totals: HashMap<u64, (Nanos, Value)>,
    /// By model: the last value of each of [`Figures::gauges`].
    gauges: BTreeMap<Option<String>, [Option<f64>; 7]>,
}

impl IntervalTracker {
    /// The first interval begins at `start`. If a total began before `since`, as one restored from the
    /// state folder did, its first value is only a baseline.
    pub fn new(since: Nanos, start: Nanos) -> Self {
        Self { since, last_read: start, totals: HashMap::default(), gauges: BTreeMap::new() }
    }

    /// What happened since the last call.
    pub fn read(&mut self, engine: &Engine, now: Nanos) -> Interval {
        let points = tracked_points(engine, now);
        let previous_gauges = std::mem::take(&mut self.gauges);
        let mut interval = Interval { start: self.last_read, end: now, scrapes: 1, models: BTreeMap::new() };
        for (model, points) in by_model(&points) {
            let model = model.map(str::to_owned);
            let mut figures = Figures::default();
            for point in &points {
                self.add_increase(point, &mut figures);
                self.add_to_objective(point, &mut figures);
            }
            read_gauges(&points, engine.recognition(), &mut figures);
            let previous = previous_gauges.get(&model).copied().unwrap_or_default();
            for (gauge, previous) in figures.gauges_mut().into_iter().zip(previous) {
                gauge.integrate_since(previous, interval.seconds());
            }
            self.gauges.insert(model.clone(), figures.gauges().map(|gauge| gauge.last));
            interval.models.insert(model, figures);
        }
        self.totals = points.into_iter().map(|point| (point.id, (point.start, point.value))).collect();
        self.last_read = now;
        interval
    }

    fn increase(&self, point: &Point) -> Option<Value> {
        match self.totals.get(&point.id) {
            Some((start, before)) if *start == point.start => point.value.since(before),
            _ if point.start >= self.since => Some(point.value.clone()),
            // A baseline: an increase of zero, of the point's own kind.
            _ => point.value.since(&point.value),
        }
    }

    fn add_to_objective(&self, point: &Point, figures: &mut Figures) {
        let Some(name) = point.attributes.get(names::SLO_NAME) else { return };
        if point.attributes.get(names::SLO_CRITERION).is_some_and(|criterion| criterion != "all") {
            return;
        }
        let attainment = figures.objectives.entry(name.to_owned()).or_default();
        match (point.metric.name.as_str(), self.increase(point)) {
            (names::SLO_JUDGED, Some(Value::Counter(increase))) => attainment.judged += increase,
            (names::SLO_MET, Some(Value::Counter(increase))) => attainment.met += increase,
            (names::SLO_TARGET, _) => attainment.target = point.value.number(),
            _ => {}
        }
    }

    fn add_increase(&self, point: &Point, figures: &mut Figures) {
        match (point.metric.name.as_str(), self.increase(point)) {
            (name, Some(Value::Counter(increase))) => {
                let total = match (name, point.attributes.get(names::TOKEN_TYPE)) {
                    (names::FINISHED, _) => &mut figures.finished,
                    (names::FAILED, _) => &mut figures.failed,
                    (names::TOKENS, Some("input")) => &mut figures.input_tokens,
                    (names::TOKENS, Some("output")) => &mut figures.output_tokens,
                    (names::PREFIX_QUERIES, _) => &mut figures.prefix_queries,
                    (names::PREFIX_HITS, _) => &mut figures.prefix_hits,
                    (names::PREEMPTIONS, _) => &mut figures.preemptions,
                    (BATCHED_INPUTS, _) => &mut figures.batched_inputs,
                    (BATCHES, _) => &mut figures.batches,
                    _ => return,
                };
                add_count(total, Some(increase));
            }
            (names::TTFT, Some(Value::Exponential(increase))) => {
                figures.ttft.get_or_insert_default().add(&increase)
            }
            (names::TPOT, Some(Value::Exponential(increase))) => {
                figures.tpot.get_or_insert_default().add(&increase)
            }
            (names::DURATION, Some(Value::Exponential(increase))) => {
                figures.duration.get_or_insert_default().add(&increase);
            }
            (names::OUTPUT_TOKENS, Some(Value::Histogram(increase))) => figures.add_lengths(&increase),
            _ => {}
        }
    }
}

fn is_tracked(name: &str) -> bool {
    [&TRACKED[..], &CPU_CACHE, &OBJECTIVES, &names::REQUEST_LATENCIES]
        .iter()
        .any(|names| names.contains(&name))
}

/// Latencies come in refined buckets, for their percentiles. Output lengths come in the server's own,
/// since only those prove a shortest and a longest request.
fn tracked_points(engine: &Engine, now: Nanos) -> Vec<Point> {
    let is_lengths = |point: &Point| point.metric.name == names::OUTPUT_TOKENS;
    let mut points = engine.snapshot(Layout::Exponential, now).points;
    points.retain(|point| is_tracked(&point.metric.name));
    // A server with its stats off still counts its HTTP errors, which alone make no summary.
    if points.iter().all(|point| point.metric.name == names::FAILED) {
        points.clear();
    }
    if points.iter().any(|point| is_lengths(point) && matches!(point.value, Value::Exponential(_))) {
        points.retain(|point| !is_lengths(point));
        points.extend(engine.snapshot(Layout::Server, now).points.into_iter().filter(is_lengths));
    }
    points
}

/// If the server has just one model, points without a model attribute are taken to be that model's.
fn by_model(points: &[Point]) -> BTreeMap<Option<&str>, Vec<&Point>> {
    let mut models = BTreeMap::<_, Vec<_>>::new();
    for point in points {
        models.entry(point.attributes.get(names::MODEL)).or_default().push(point);
    }
    if models.len() == 2
        && let Some(mut unnamed) = models.remove(&None)
    {
        for named in models.values_mut() {
            named.append(&mut unnamed);
        }
    }
    models
}

fn read_gauges(points: &[&Point], recognition: &Recognition, figures: &mut Figures) {
    let values = |name: &'static str| {
        points.iter().filter(move |point| point.metric.name == name).filter_map(|point| point.value.number())
    };
    let merged = |name| merge_gauge(recognition, name, values(name));
    figures.running.last = merged(names::RUNNING);
    figures.running_per_engine.last = Merge::Mean.combine(values(names::RUNNING));
    figures.waiting.last = merged(names::WAITING);
    figures.kv_cache.last = merged(names::KV_CACHE);
    figures.cpu_cache.last = CPU_CACHE.into_iter().find_map(merged);
    figures.slots.last = merged(names::SLOTS);
    figures.stall_time.last = merged(names::STALL_TIME);
}
