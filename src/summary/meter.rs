//! Turns an engine's totals into what each scrape added.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::figures::{Figures, Interval, add_count};
use crate::config::Layout;
use crate::engine::Engine;
use crate::model::{Nanos, Point, Value, names};

const TOKEN_TYPE: &str = "gen_ai.token.type";
const PREFIX_QUERIES: &str = "inference.prefix_cache.queries";
const PREFIX_HITS: &str = "inference.prefix_cache.hits";
const PREEMPTIONS: &str = "inference.preemptions";
const BATCHED_INPUTS: &str = "triton.inferences";
const BATCHES: &str = "triton.executions";
/// The second is the successor of the first.
const CPU_CACHE: [&str; 2] = ["vllm.cpu_cache_usage_perc", "vllm.kv_offload_cpu_cache_usage_perc"];

/// Follows one engine.
#[derive(Debug)]
pub struct Meter {
    since: Nanos,
    last_read: Nanos,
    /// By point: when its counting began, and its total.
    totals: HashMap<u64, (Nanos, Value)>,
    levels: BTreeMap<Option<String>, [Option<f64>; 7]>,
}

impl Meter {
    /// Totals that began before `since`, as those from the state folder did, count from their first
    /// reading on. The first interval begins at `start`.
    pub fn new(since: Nanos, start: Nanos) -> Self {
        Self { since, last_read: start, totals: HashMap::default(), levels: BTreeMap::new() }
    }

    /// What happened since the last call.
    pub fn read(&mut self, engine: &Engine, now: Nanos) -> Interval {
        let points = points_of(engine, now);
        let mut interval = Interval { start: self.last_read, end: now, scrapes: 1, models: BTreeMap::new() };
        for (model, points) in by_model(&points) {
            let model = model.map(str::to_owned);
            let mut figures = Figures::default();
            points.iter().for_each(|point| self.count(point, &mut figures));
            read_levels(&points, &mut figures);
            let before = self.levels.get(&model).copied().unwrap_or_default();
            for (level, before) in figures.levels_mut().into_iter().zip(before) {
                level.reach_back(before, interval.seconds());
            }
            interval.models.insert(model, figures);
        }
        let last_levels = |figures: &Figures| figures.levels().map(|level| level.last);
        self.levels = interval.models.iter().map(|(model, it)| (model.clone(), last_levels(it))).collect();
        self.totals = points.into_iter().map(|point| (point.id, (point.start, point.value))).collect();
        self.last_read = now;
        interval
    }

    fn gain(&self, point: &Point) -> Option<Value> {
        match self.totals.get(&point.id) {
            Some((start, before)) if *start == point.start => point.value.since(before),
            _ if point.start >= self.since => Some(point.value.clone()),
            _ => point.value.since(&point.value),
        }
    }

    fn count(&self, point: &Point, figures: &mut Figures) {
        match (point.metric.name.as_str(), self.gain(point)) {
            (name, Some(Value::Counter(gain))) => {
                let total = match (name, point.attributes.get(TOKEN_TYPE)) {
                    (names::FINISHED, _) => &mut figures.finished,
                    (names::TOKENS, Some("input")) => &mut figures.input_tokens,
                    (names::TOKENS, Some("output")) => &mut figures.output_tokens,
                    (PREFIX_QUERIES, _) => &mut figures.prefix_queries,
                    (PREFIX_HITS, _) => &mut figures.prefix_hits,
                    (PREEMPTIONS, _) => &mut figures.preemptions,
                    (BATCHED_INPUTS, _) => &mut figures.batched_inputs,
                    (BATCHES, _) => &mut figures.batches,
                    _ => return,
                };
                add_count(total, Some(gain));
            }
            (names::TTFT, Some(Value::Exponential(gain))) => figures.ttft.get_or_insert_default().add(&gain),
            (names::TPOT, Some(Value::Exponential(gain))) => figures.tpot.get_or_insert_default().add(&gain),
            (names::DURATION, Some(Value::Exponential(gain))) => {
                figures.duration.get_or_insert_default().add(&gain);
            }
            (names::OUTPUT_TOKENS, Some(Value::Histogram(gain))) => figures.add_lengths(&gain),
            _ => {}
        }
    }
}

fn is_vital(name: &str) -> bool {
    use names::{FINISHED, KV_CACHE, OUTPUT_TOKENS, RUNNING, SLOTS, STALL_TIME, TOKENS, WAITING};
    [FINISHED, TOKENS, PREFIX_QUERIES, PREFIX_HITS, PREEMPTIONS, BATCHED_INPUTS, BATCHES, OUTPUT_TOKENS]
        .iter()
        .chain(&[RUNNING, WAITING, KV_CACHE, SLOTS, STALL_TIME])
        .chain(&CPU_CACHE)
        .chain(&names::REQUEST_LATENCIES)
        .any(|vital| *vital == name)
}

/// Latencies at their finest, and lengths in the buckets that the server counted them in.
fn points_of(engine: &Engine, now: Nanos) -> Vec<Point> {
    let is_lengths = |point: &Point| point.metric.name == names::OUTPUT_TOKENS;
    let mut points = engine.snapshot(Layout::Exponential, now).points;
    points.retain(|point| is_vital(&point.metric.name));
    if points.iter().any(|point| is_lengths(point) && matches!(point.value, Value::Exponential(_))) {
        points.retain(|point| !is_lengths(point));
        points.extend(engine.snapshot(Layout::Server, now).points.into_iter().filter(is_lengths));
    }
    points
}

/// On a server of one model, what names no model is that model's.
fn by_model(points: &[Point]) -> BTreeMap<Option<&str>, Vec<&Point>> {
    let mut models = BTreeMap::<_, Vec<_>>::new();
    points.iter().for_each(|point| models.entry(point.attributes.get(names::MODEL)).or_default().push(point));
    if models.len() == 2
        && let Some(mut unnamed) = models.remove(&None)
    {
        models.values_mut().for_each(|named| named.append(&mut unnamed));
    }
    models
}

fn read_levels(points: &[&Point], figures: &mut Figures) {
    let values = |name: &'static str| {
        points.iter().filter(move |point| point.metric.name == name).filter_map(|point| point.value.number())
    };
    let sum = |name| values(name).reduce(|a, b| a + b).filter(|sum| sum.is_finite());
    let mean = |name| sum(name).map(|sum| sum / values(name).count() as f64);
    figures.running.last = sum(names::RUNNING);
    figures.running_per_engine.last = mean(names::RUNNING);
    figures.waiting.last = sum(names::WAITING);
    figures.kv_cache.last = mean(names::KV_CACHE);
    figures.cpu_cache.last = CPU_CACHE.into_iter().find_map(mean);
    figures.slots.last = mean(names::SLOTS);
    figures.stall_time.last = values(names::STALL_TIME).reduce(f64::max);
}
