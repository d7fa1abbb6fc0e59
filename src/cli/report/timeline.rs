//! A run's course over time, in a bounded number of steps.

use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::model::time::seconds;
use crate::model::{Exponential, Nanos};
use crate::summary::{Distribution, Figures, Interval, IntervalTracker};

/// Beyond this many steps, each takes twice as many scrapes.
const MAX_STEPS: usize = 120;

/// What one model did in one stretch of time. The field names are keys of the JSON report.
#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    /// In seconds since the first scrape.
    pub from: f64,
    pub to: f64,
    pub requests_per_second: Option<f64>,
    pub input_tokens_per_second: Option<f64>,
    pub output_tokens_per_second: Option<f64>,
    pub running: Option<f64>,
    pub waiting: Option<f64>,
    pub kv_cache_utilization: Option<f64>,
    pub ttft: Option<StepLatency>,
    pub tpot: Option<StepLatency>,
    pub request_latency: Option<StepLatency>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct StepLatency {
    pub count: u64,
    pub mean: Option<f64>,
    pub median: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
}

impl Step {
    /// In the order of `LATENCIES`.
    pub fn latencies(&self) -> [Option<StepLatency>; 3] {
        [self.ttft, self.tpot, self.request_latency]
    }

    fn of(interval: &Interval, figures: &Figures, origin: Nanos) -> Self {
        let latency = |values: &Option<Exponential>| {
            let values = Distribution::new(values.clone()?, None, "s");
            let (count, stats) = (values.count(), values.stats().stats);
            let (mean, median, p90, p99) = (stats.mean, stats.median, stats.p90, stats.p99);
            (count > 0).then_some(StepLatency { count, mean, median, p90, p99 })
        };
        Self {
            from: seconds(interval.start.saturating_sub(origin)),
            to: seconds(interval.end.saturating_sub(origin)),
            requests_per_second: interval.rate(figures.finished),
            input_tokens_per_second: interval.rate(figures.input_tokens),
            output_tokens_per_second: interval.rate(figures.output_tokens),
            running: figures.running.mean(),
            waiting: figures.waiting.mean(),
            kv_cache_utilization: figures.kv_cache.mean(),
            ttft: latency(&figures.ttft),
            tpot: latency(&figures.tpot),
            request_latency: latency(&figures.duration),
        }
    }
}

pub struct Timeline {
    origin: Nanos,
    tracker: IntervalTracker,
    /// Each with whether the server worked in it.
    intervals: Vec<(Interval, bool)>,
    scrapes_per_step: u64,
}

impl Timeline {
    pub fn new(origin: Nanos) -> Self {
        Self { origin, tracker: IntervalTracker::new(0, origin), intervals: Vec::new(), scrapes_per_step: 1 }
    }

    /// Takes a good scrape.
    pub fn add(&mut self, engine: &Engine, now: Nanos, is_active: bool) {
        let interval = self.tracker.read(engine, now);
        if interval.end > interval.start {
            self.push(interval, is_active);
        }
        while self.intervals.len() > MAX_STEPS {
            self.scrapes_per_step *= 2;
            for (interval, is_active) in std::mem::take(&mut self.intervals) {
                self.push(interval, is_active);
            }
        }
    }

    /// An idle stretch of any length is one step, which leaves the others to the load.
    fn push(&mut self, interval: Interval, is_active: bool) {
        match self.intervals.last_mut() {
            Some((last, was_active))
                if !(*was_active || is_active)
                    || last.scrapes + interval.scrapes <= self.scrapes_per_step =>
            {
                last.extend(&interval);
                *was_active |= is_active;
            }
            _ => self.intervals.push((interval, is_active)),
        }
    }

    /// Adds the latencies that were still waiting for their spans at the last scrape.
    pub fn finish(&mut self, engine: &Engine) {
        if let Some((last, _)) = self.intervals.last_mut() {
            last.extend(&self.tracker.read(engine, last.end));
        }
    }

    /// If the model is the server's only one, figures that name no model are its own too.
    pub fn steps(&self, model: &Option<String>, is_alone: bool) -> Vec<Step> {
        let step = |(interval, _): &(Interval, bool)| {
            let unnamed = interval.models.get(&None).filter(|_| is_alone);
            Some(Step::of(interval, interval.models.get(model).or(unnamed)?, self.origin))
        };
        self.intervals.iter().filter_map(step).collect()
    }
}
