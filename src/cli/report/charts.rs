//! The charts of one run, and of two runs laid over each other.

use super::document::{Model, Window};
use super::objective::{LATENCIES, Latency};
use super::timeline::{Step, StepLatency};
use crate::cli::sheet::{Band, Chart, Line, Mark};
use crate::summary::HistogramStats;

type Gauge = fn(&Step) -> Option<f64>;
type Percentile = fn(StepLatency) -> Option<f64>;

const REQUESTS: (&str, Gauge) = ("Requests a second", |step| step.requests_per_second);
const TOKENS: (&str, Gauge) = ("Output tokens a second", |step| step.output_tokens_per_second);
const RUNNING: (&str, Gauge) = ("Requests running", |step| step.running);
const WAITING: (&str, Gauge) = ("Requests waiting", |step| step.waiting);
const CACHE: (&str, Gauge) = ("KV cache in use (%)", |step| Some(step.kv_cache_utilization? * 100.0));
const PERCENTILES: [(&str, Percentile); 3] =
    [("median", |it| it.median), ("p90", |it| it.p90), ("p99", |it| it.p99)];

/// A model's steps, with times counted from `origin`.
struct Course<'a> {
    steps: Vec<&'a Step>,
    origin: f64,
}

impl Course<'_> {
    /// Each value holds for its whole step.
    fn level(&self, label: &str, value: Gauge) -> Line {
        let ends = |step: &&Step| value(step).map(|y| [step.from, step.to].map(|x| (x - self.origin, y)));
        Line { label: label.to_owned(), points: self.steps.iter().filter_map(ends).flatten().collect() }
    }

    fn percentile(&self, label: &str, latency: usize, value: Percentile) -> Line {
        let point = |step: &&Step| {
            Some((step.from.midpoint(step.to) - self.origin, value(step.latencies()[latency]?)?))
        };
        Line { label: label.to_owned(), points: self.steps.iter().filter_map(point).collect() }
    }
}

/// The charts over time, which show the active window and a little on each side, and then the distributions.
pub fn of_run(model: &Model, window: &Window) -> [Vec<Chart>; 2] {
    let whole = window.seconds.unwrap_or_default();
    let (start, end) = window.active_span().unwrap_or((0.0, whole));
    let margin = 0.1 * (end - start);
    let course = Course { steps: model.timeline.iter().collect(), origin: 0.0 };
    let over_time = |title: &str, lines: Vec<Line>| {
        let mut chart = Chart::new(title, "seconds since the first scrape");
        let boxes = window.active_stretches.iter().map(|&[start, end]| [(start, 0.0), (end, f64::INFINITY)]);
        chart.bands.push(Band { label: "active".to_owned(), boxes: boxes.collect() });
        chart.lines = lines;
        chart.x_start = start - margin;
        chart.x_end = Some(whole.min(end + margin));
        chart
    };
    let mut charts = vec![
        over_time(REQUESTS.0, vec![course.level("finished", REQUESTS.1)]),
        over_time(TOKENS.0, vec![course.level("generated", TOKENS.1)]),
        over_time(
            "Queue (requests)",
            vec![course.level("running", RUNNING.1), course.level("waiting", WAITING.1)],
        ),
        over_time(CACHE.0, vec![course.level("mean", CACHE.1)]),
    ];
    for (index, latency) in LATENCIES.iter().enumerate() {
        let lines = PERCENTILES.map(|(label, value)| course.percentile(label, index, value));
        charts.push(over_time(&format!("{} over time (s)", latency.title), lines.into()));
    }
    [charts, distributions(&[("", model)])]
}

/// Each run has a label, and is drawn from the start of its own active window.
pub fn of_runs(runs: [(&str, &Model, &Window); 2]) -> [Vec<Chart>; 2] {
    let courses = runs.map(|(label, model, window)| {
        let (origin, end) = window.active_span().unwrap_or((0.0, f64::MAX));
        let steps = model.timeline.iter().filter(|step| step.to > origin && step.from < end);
        (label, Course { steps: steps.collect(), origin })
    });
    let over_time = |title: &str, line: &dyn Fn(&str, &Course) -> Line| {
        let mut chart = Chart::new(title, "seconds since the work began");
        chart.lines = courses.iter().map(|(label, course)| line(label, course)).collect();
        chart
    };
    let levels = [REQUESTS, TOKENS, RUNNING, WAITING, CACHE];
    let mut charts =
        Vec::from(levels.map(|(title, value)| over_time(title, &|label, course| course.level(label, value))));
    for (index, latency) in LATENCIES.iter().enumerate() {
        for (name, value) in &PERCENTILES[..2] {
            let title = format!("{}, {name} over time (s)", latency.title);
            charts.push(over_time(&title, &|label, course| course.percentile(label, index, *value)));
        }
    }
    [charts, distributions(&runs.map(|(label, model, _)| (label, model)))]
}

/// For each latency, the share of requests at or under each time.
fn distributions(runs: &[(&str, &Model)]) -> Vec<Chart> {
    let chart = |(index, latency): (usize, &Latency)| {
        let mut chart = Chart::new(&format!("{} distribution (%)", latency.title), "took at most (s)");
        let mut longest = 0.0f64;
        for (label, model) in runs {
            let histogram = model.latencies()[index].1;
            let named = |what: &str| format!("{label} {what}").trim_start().to_owned();
            chart
                .lines
                .push(Line { label: named("estimate"), points: histogram.map(curve).unwrap_or_default() });
            chart.bands.push(Band {
                label: named("proven range"),
                boxes: histogram.map(proven).unwrap_or_default(),
            });
            longest = longest.max(histogram.and_then(|histogram| histogram.stats.p99).unwrap_or_default());
            for slo in model.slo.iter().filter(|slo| slo.latency == latency.key) {
                let x = slo.threshold_seconds;
                longest = longest.max(x);
                if chart.marks.iter().all(|mark| mark.x != x) {
                    chart.marks.push(Mark { label: format!("objective, {x} s"), x });
                }
            }
        }
        // One slow request must not squeeze all the others against the axis.
        let x_end = longest * 1.25;
        chart.lines.iter_mut().for_each(|line| line.points.retain(|(x, _)| *x <= x_end));
        (chart.x_end, chart.y_end) = (Some(x_end), Some(100.0));
        chart
    };
    LATENCIES.iter().enumerate().map(chart).collect()
}

/// A report of release 0.1.0 has only five points of the curve.
fn curve(histogram: &HistogramStats) -> Vec<(f64, f64)> {
    let stats = histogram.stats;
    let points: Vec<(Option<f64>, f64)> = if histogram.percentiles.is_empty() {
        vec![(stats.min, 0.0), (stats.median, 50.0), (stats.p90, 90.0), (stats.p99, 99.0), (stats.max, 100.0)]
    } else {
        histogram.percentiles.iter().copied().zip((0u32..).map(f64::from)).collect()
    };
    points.into_iter().filter_map(|(value, percent)| Some((value?, percent))).collect()
}

/// The true curve passes through each bucket's box, from its lower left corner to its upper right.
fn proven(histogram: &HistogramStats) -> Vec<[(f64, f64); 2]> {
    let mut below = 0.0;
    let boxes = histogram.buckets.iter().map(|bucket| {
        let bottom = below;
        below += 100.0 * bucket.count as f64 / histogram.count as f64;
        [(bucket.lower.unwrap_or(0.0), bottom), (bucket.upper.unwrap_or(f64::INFINITY), below)]
    });
    boxes.collect()
}
