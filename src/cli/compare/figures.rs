//! The figures that are compared, each with its verdict.

use serde::Serialize;

use super::noise::{self, CORRELATED, INDEPENDENT, Series};
use crate::cli::report::document::{CounterStats, MetricStats, Model, Window};
use crate::cli::report::objective::LATENCIES;
use crate::cli::report::timeline::Step;
use crate::model::names;
use crate::summary::{HistogramStats, Stats};

/// A smaller change of a mean or a rate is never told from noise, however steady the runs.
const MIN_NOISE: f64 = 0.01;

pub const REQUESTS: &str = "requests.total";
pub const REQUEST_RATE: &str = "requests.rate";
pub const INPUT_LENGTH: &str = "input_length.mean";
pub const OUTPUT_LENGTH: &str = "output_length.mean";

/// One model in one run.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub model: &'a Model,
    pub window: &'a Window,
}

/// Where a report has a counter's total, and its course.
#[derive(Clone, Copy)]
struct Counter {
    of_model: fn(&Model) -> Option<CounterStats>,
    of_step: fn(&Step) -> Option<f64>,
}

const FINISHED: Counter =
    Counter { of_model: |model| model.requests, of_step: |step| step.requests_per_second };
const INPUT_TOKENS: Counter =
    Counter { of_model: |model| model.input_tokens, of_step: |step| step.input_tokens_per_second };
const OUTPUT_TOKENS: Counter =
    Counter { of_model: |model| model.output_tokens, of_step: |step| step.output_tokens_per_second };

impl Counter {
    fn rate(self, run: Run) -> Option<f64> {
        (self.of_model)(run.model)?.rate()
    }
}

/// The field names are keys of the JSON comparison.
#[derive(Debug, Serialize)]
pub struct Figure {
    pub name: String,
    /// `s`, `1/s`, `share` or none.
    pub unit: &'static str,
    pub a: Option<f64>,
    pub b: Option<f64>,
    /// `b / a - 1`. `None` if either is unknown, or if only `a` is 0.
    pub change: Option<f64>,
    /// For a mean or a rate: how large a change in this direction, as a share, noise can explain.
    pub noise: Option<f64>,
    pub verdict: Verdict,
    #[serde(skip)]
    goal: Goal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Better,
    Worse,
    /// Of a figure that describes the load, and so is neither good nor bad.
    Higher,
    Lower,
    WithinNoise,
    NotTested,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Goal {
    Less,
    More,
    Neither,
}

impl Figure {
    fn new(name: &str, unit: &'static str, goal: Goal, [a, b]: [Option<f64>; 2]) -> Self {
        let change = a.zip(b).map(|(a, b)| if a == b { 0.0 } else { b / a - 1.0 });
        let change = change.filter(|change| change.is_finite());
        Self { name: name.to_owned(), unit, a, b, change, noise: None, verdict: Verdict::NotTested, goal }
    }

    fn judged(self, is_beyond_noise: Option<bool>) -> Self {
        let (Some(a), Some(b), Some(is_beyond_noise)) = (self.a, self.b, is_beyond_noise) else {
            return self;
        };
        let verdict = match (self.goal, b > a) {
            _ if !is_beyond_noise || a == b => Verdict::WithinNoise,
            (Goal::More, true) | (Goal::Less, false) => Verdict::Better,
            (Goal::More, false) | (Goal::Less, true) => Verdict::Worse,
            (Goal::Neither, true) => Verdict::Higher,
            (Goal::Neither, false) => Verdict::Lower,
        };
        Self { verdict, ..self }
    }

    /// The change is measured as the logarithm of the ratio, so that swapping the runs only mirrors the verdict.
    fn with_noise(self, noise: Option<f64>) -> Self {
        let noise = noise.filter(|noise| noise.is_finite()).map(|noise| noise.max(MIN_NOISE));
        let is_beyond = || Some((self.b? / self.a?).ln().abs() > noise?);
        let is_beyond = is_beyond();
        let noise = noise.map(|noise| if self.b < self.a { -(-noise).exp_m1() } else { noise.exp_m1() });
        Self { noise, ..self.judged(is_beyond) }
    }

    /// Whether the figure could have shown a regression.
    pub fn is_gated(&self) -> bool {
        self.goal != Goal::Neither && self.verdict != Verdict::NotTested
    }

    pub fn is_worse_by(&self, tolerance: f64) -> bool {
        self.verdict == Verdict::Worse && self.change.is_none_or(|change| change.abs() > tolerance)
    }
}

fn both<T>([a, b]: [Option<T>; 2]) -> Option<[T; 2]> {
    Some([a?, b?])
}

fn standard_error(histograms: [Option<&HistogramStats>; 2]) -> Option<f64> {
    noise::standard_error(both(histograms)?.map(|histogram| (histogram.stats, histogram.count)))
}

impl<'a> Run<'a> {
    /// Each step's value, weighed by the step's active seconds.
    fn over_active_time(self, value: impl Fn(&Step) -> Option<f64>) -> Series {
        let weighed = |step: &Step| {
            let overlaps =
                self.window.active_stretches.iter().map(|[from, to]| to.min(step.to) - from.max(step.from));
            let active: f64 = overlaps.filter(|seconds| *seconds > 0.0).sum();
            (active > 0.0).then_some((active, value(step)? * (step.to - step.from) / active))
        };
        self.model.timeline.iter().filter_map(weighed).collect()
    }

    fn histogram(self, name: &str) -> Option<&'a HistogramStats> {
        match self.model.metric(name)? {
            MetricStats::Histogram(histogram) => Some(histogram),
            _ => None,
        }
    }

    /// Whether its rates and gauges are free of idle time. Release 0.1.0 did not look for an active window.
    pub fn leaves_out_idle_time(self) -> bool {
        let running = self.model.metric(names::RUNNING);
        let was_always_busy =
            matches!(running, Some(MetricStats::Gauge(gauge)) if gauge.whole.stats.min > Some(0.0));
        self.window.active_seconds.is_some() || was_always_busy
    }

    /// How many mean request latencies the work lasted.
    fn lifetimes(self) -> Option<f64> {
        let latency = self.model.request_latency.as_ref()?.stats.mean?;
        Some(self.window.worked_seconds().or(self.window.seconds)? / latency)
    }

    /// The relative error of a rate, from the count's own chance and from the window's uncertain ends.
    fn rate_error(self, is_of_tokens: bool) -> Option<f64> {
        let requests = self.model.requests.filter(|requests| requests.total >= noise::BATCHES as f64)?.total;
        let lengths = self.histogram(names::OUTPUT_TOKENS).map(|lengths| lengths.stats);
        let spread = || Some(lengths?.std? / lengths?.mean?);
        let spread = if is_of_tokens { spread().unwrap_or(1.0) } else { 0.0 };
        let timing =
            0.5 * self.window.scrape_interval()? / self.window.worked_seconds().or(self.window.seconds)?;
        Some(((1.0 + spread * spread) / requests).sqrt().hypot(timing))
            .filter(|_| self.leaves_out_idle_time())
    }
}

/// Leaves out what neither run has.
pub fn of(runs: [Run; 2]) -> Vec<Figure> {
    let mut figures =
        vec![rate(runs, REQUEST_RATE, FINISHED), rate(runs, "output_tokens.rate", OUTPUT_TOKENS)];
    figures.extend((0..LATENCIES.len()).flat_map(|index| latency(runs, index)));
    figures.extend([
        goodput(runs),
        failures(runs, "errors.share", Goal::Less, &["server", "rejected"]),
        failures(runs, "invalid.share", Goal::Neither, &["invalid"]),
        failures(runs, "aborted.share", Goal::Neither, &["aborted"]),
        Figure::new(REQUESTS, "", Goal::Neither, runs.map(|run| Some(run.model.requests?.total))),
        length(runs, INPUT_LENGTH, names::INPUT_TOKENS),
        length(runs, OUTPUT_LENGTH, names::OUTPUT_TOKENS),
        gauge(runs, "running.mean", names::RUNNING, |step| step.running),
        gauge(runs, "waiting.mean", names::WAITING, |step| step.waiting),
        gauge(runs, "kv_cache.mean", names::KV_CACHE, |step| step.kv_cache_utilization),
    ]);
    figures.retain(|figure| figure.a.is_some() || figure.b.is_some());
    figures
}

fn rate(runs: [Run; 2], name: &str, Counter { of_model, of_step }: Counter) -> Figure {
    // Where one run's rate has its idle time in it, the other's must too.
    let is_active = runs.iter().all(|run| run.leaves_out_idle_time());
    let rates =
        runs.map(|run| of_model(run.model).and_then(|it| if is_active { it.rate() } else { it.per_second }));
    let error = both(runs.map(|run| run.rate_error(name != REQUEST_RATE))).map(|[a, b]| a.hypot(b));
    // A closed loop is far steadier than Poisson arrivals, so with batch means one standard error is the floor.
    let by_batches = noise::of_means(&runs.map(|run| run.over_active_time(of_step)));
    let noise = error.map(|error| by_batches.map_or(CORRELATED * error, |noise| noise.max(error)));
    Figure::new(name, "1/s", Goal::More, rates).with_noise(noise)
}

/// The counters that measure the load: tokens in and out, or else requests.
fn load_counters(runs: [Run; 2]) -> Vec<Counter> {
    let has_moved = |counter: &Counter| runs.iter().all(|run| counter.rate(*run) > Some(0.0));
    let tokens: Vec<Counter> = [INPUT_TOKENS, OUTPUT_TOKENS].into_iter().filter(has_moved).collect();
    if tokens.is_empty() { vec![FINISHED] } else { tokens }
}

/// The logarithm of B's load over A's, up to what chance explains. The effect of a larger difference is real.
fn chance_surplus(runs: [Run; 2], counters: &[Counter]) -> Option<f64> {
    let ratios = counters.iter().map(|counter| Some((counter.rate(runs[1])? / counter.rate(runs[0])?).ln()));
    let surplus = ratios.sum::<Option<f64>>()? / counters.len() as f64;
    let [a, b] = both(runs.map(|run| run.rate_error(true)))?;
    Some(surplus.abs().min(INDEPENDENT * a.hypot(b)).copysign(surplus))
}

/// The changes of a latency's mean that chance can explain: as the runs came, and at equal load.
fn latency_noise(runs: [Run; 2], index: usize, error: f64, is_b_slower: bool) -> (f64, f64) {
    let counters = load_counters(runs);
    let by_request = |value: &dyn Fn(Run, &Step) -> Option<f64>| -> [Series; 2] {
        runs.map(|run| {
            let weighed = |step: &Step| Some((step.latencies()[index]?.count as f64, value(run, step)?));
            run.model.timeline.iter().filter_map(weighed).collect()
        })
    };
    let means = by_request(&|_, step| step.latencies()[index]?.mean);
    let loads =
        by_request(&|run, step| counters.iter().map(|it| Some((it.of_step)(step)? / it.rate(run)?)).sum());
    let widening = both(runs.map(Run::lifetimes)).map_or(1.0, |[a, b]| noise::widening(a.midpoint(b)));
    let widened = |noise: f64| (noise * widening).max(INDEPENDENT * error);
    let surplus = chance_surplus(runs, &counters).unwrap_or_default();
    let of_slower_run = if is_b_slower { surplus } else { -surplus };
    let plain = widened(noise::of_means(&means).unwrap_or(CORRELATED * error)) + of_slower_run.max(0.0);
    // A step of the engine takes time in proportion to its load, so TPOT follows the load closely. The other
    // latencies include the queue, which does not.
    let fit =
        noise::at_equal_load(&means, &loads, surplus).filter(|_| LATENCIES[index].metric == names::TPOT);
    let adjusted = fit.map(|fit| (widened(fit.noise) + fit.slope * of_slower_run).max(INDEPENDENT * error));
    (plain, adjusted.unwrap_or(plain))
}

fn latency(runs: [Run; 2], index: usize) -> Vec<Figure> {
    let histograms = runs.map(|run| run.model.latencies()[index].1);
    let [mean_a, mean_b] = histograms.map(|histogram| histogram?.stats.mean);
    let error = standard_error(histograms);
    let (plain_noise, noise) = error.map(|error| latency_noise(runs, index, error, mean_b > mean_a)).unzip();
    let figure = |statistic: &str, of: fn(Stats) -> Option<f64>| {
        let name = format!("{}.{statistic}", LATENCIES[index].key);
        Figure::new(&name, "s", Goal::Less, histograms.map(|histogram| of(histogram?.stats)))
    };
    // What makes the mean noisier than independent values would does the same to a percentile's rank.
    let standard_errors =
        plain_noise.zip(error).map_or(CORRELATED, |(noise, error)| (noise / error).max(INDEPENDENT));
    let are_apart = |q: f64| {
        let [a, b] = both(histograms.map(|histogram| noise::quantile_range(histogram?, q, standard_errors)))?;
        Some(a.1 <= b.0 || b.1 <= a.0)
            .filter(|_| histograms.iter().flatten().all(|it| it.count >= noise::BATCHES as u64))
    };
    vec![
        figure("mean", |stats| stats.mean).with_noise(noise),
        figure("median", |stats| stats.median).judged(are_apart(0.5)),
        figure("p90", |stats| stats.p90).judged(are_apart(0.9)),
        figure("p99", |stats| stats.p99).judged(are_apart(0.99)),
    ]
}

/// It is tested only under the same limits, on the gap between the proven ranges.
fn goodput(runs: [Run; 2]) -> Figure {
    let goodputs = runs.map(|run| run.model.goodput.as_ref());
    let is_beyond_noise = || {
        let [a, b] = both(goodputs).filter(|[a, b]| a.limits == b.limits)?;
        let error =
            noise::standard_error_of_shares([(a.share?, a.requests as f64), (b.share?, b.requests as f64)]);
        Some(f64::max(a.at_least? - b.at_most?, b.at_least? - a.at_most?) > CORRELATED * error)
    };
    Figure::new("goodput.share", "share", Goal::More, goodputs.map(|goodput| goodput?.share))
        .judged(is_beyond_noise())
}

fn failures(runs: [Run; 2], name: &str, goal: Goal, kinds: &[&str]) -> Figure {
    let shares = runs.map(|run| {
        let failed =
            kinds.iter().filter_map(|kind| Some(run.model.failed.get(*kind)?.total)).reduce(|a, b| a + b)?;
        let calls = run.model.handled.filter(|handled| handled.total > 0.0)?.total;
        Some((failed / calls, calls))
    });
    let is_beyond_noise =
        both(shares).map(|[a, b]| (b.0 - a.0).abs() > INDEPENDENT * noise::standard_error_of_shares([a, b]));
    Figure::new(name, "share", goal, shares.map(|share| Some(share?.0))).judged(is_beyond_noise)
}

fn length(runs: [Run; 2], name: &str, metric: &str) -> Figure {
    let histograms = runs.map(|run| run.histogram(metric));
    let noise = standard_error(histograms).map(|error| INDEPENDENT * error);
    Figure::new(name, "", Goal::Neither, histograms.map(|histogram| histogram?.stats.mean)).with_noise(noise)
}

fn gauge(runs: [Run; 2], name: &str, metric: &str, of_step: fn(&Step) -> Option<f64>) -> Figure {
    let is_active = runs.iter().all(|run| run.leaves_out_idle_time());
    let gauges = runs.map(|run| {
        let MetricStats::Gauge(gauge) = run.model.metric(metric)? else { return None };
        let gauge = gauge.active.as_ref().filter(|_| is_active).unwrap_or(&gauge.whole);
        Some((gauge.stats, gauge.samples))
    });
    // If a queue forms just once, in the same part of both runs, their batch means agree whatever its length.
    let floor = INDEPENDENT * both(gauges).and_then(noise::standard_error).unwrap_or_default();
    let noise = noise::of_means(&runs.map(|run| run.over_active_time(of_step))).map(|noise| noise.max(floor));
    Figure::new(name, "", Goal::Neither, gauges.map(|gauge| gauge?.0.mean)).with_noise(noise)
}
