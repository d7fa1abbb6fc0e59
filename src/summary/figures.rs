//! What happened in a stretch of time. Whatever the server does not tell is `None`, never 0.

use std::collections::BTreeMap;

use super::stats::finite;
use crate::model::time::seconds;
use crate::model::{Exponential, Histogram, Nanos};

/// From one scrape to a later one.
#[derive(Debug, Clone, Default)]
pub struct Interval {
    pub start: Nanos,
    pub end: Nanos,
    pub scrapes: u64,
    /// By model name. The key `None` holds the metrics that have no model attribute.
    pub models: BTreeMap<Option<String>, Figures>,
}

impl Interval {
    /// Appends the interval that follows this one.
    pub fn extend(&mut self, next: &Self) {
        if self.scrapes == 0 {
            self.start = next.start;
        }
        self.end = next.end;
        self.scrapes += next.scrapes;
        for (model, figures) in &next.models {
            self.models.entry(model.clone()).or_default().extend(figures);
        }
    }

    pub fn seconds(&self) -> f64 {
        seconds(self.end.saturating_sub(self.start))
    }

    /// `count` per second of this interval.
    pub fn rate(&self, count: Option<f64>) -> Option<f64> {
        ratio(count, Some(self.seconds()))
    }
}

/// One model's share of an [`Interval`].
#[derive(Debug, Clone, Default)]
pub struct Figures {
    pub finished: Option<f64>,
    pub failed: Option<f64>,
    pub input_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
    pub prefix_queries: Option<f64>,
    pub prefix_hits: Option<f64>,
    pub preemptions: Option<f64>,
    /// Inputs, and the batches that they ran in, where a server counts both.
    pub batched_inputs: Option<f64>,
    pub batches: Option<f64>,

    pub running: TimeWeightedGauge,
    pub running_per_engine: TimeWeightedGauge,
    pub waiting: TimeWeightedGauge,
    pub kv_cache: TimeWeightedGauge,
    pub cpu_cache: TimeWeightedGauge,
    pub slots: TimeWeightedGauge,
    pub stall_time: TimeWeightedGauge,

    pub ttft: Option<Exponential>,
    pub tpot: Option<Exponential>,
    pub duration: Option<Exponential>,
    /// In the server's own buckets.
    pub output_lengths: Option<Histogram>,
    /// By the objective's name.
    pub objectives: BTreeMap<String, Attainment>,
}

/// How many finished requests were held to an objective, and how many met every limit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Attainment {
    pub judged: f64,
    pub met: f64,
    pub target: Option<f64>,
}

impl Attainment {
    pub fn share(&self) -> Option<f64> {
        finite(self.met / self.judged)
    }
}

impl Figures {
    fn extend(&mut self, next: &Self) {
        for (total, more) in [
            (&mut self.finished, next.finished),
            (&mut self.failed, next.failed),
            (&mut self.input_tokens, next.input_tokens),
            (&mut self.output_tokens, next.output_tokens),
            (&mut self.prefix_queries, next.prefix_queries),
            (&mut self.prefix_hits, next.prefix_hits),
            (&mut self.preemptions, next.preemptions),
            (&mut self.batched_inputs, next.batched_inputs),
            (&mut self.batches, next.batches),
        ] {
            add_count(total, more);
        }
        for (gauge, next) in self.gauges_mut().into_iter().zip(next.gauges()) {
            gauge.extend(next);
        }
        for (total, more) in
            [(&mut self.ttft, &next.ttft), (&mut self.tpot, &next.tpot), (&mut self.duration, &next.duration)]
        {
            if let Some(more) = more {
                total.get_or_insert_default().add(more);
            }
        }
        for (name, more) in &next.objectives {
            let total = self.objectives.entry(name.clone()).or_default();
            total.judged += more.judged;
            total.met += more.met;
            total.target = more.target;
        }
        if let Some(lengths) = &next.output_lengths {
            self.add_lengths(lengths);
        }
    }

    pub(super) fn add_lengths(&mut self, more: &Histogram) {
        self.output_lengths.get_or_insert_with(|| Histogram::empty(more.bounds.clone())).add(more);
    }

    pub(super) fn gauges(&self) -> [TimeWeightedGauge; 7] {
        let Self { running, running_per_engine, waiting, kv_cache, cpu_cache, slots, stall_time, .. } = *self;
        [running, running_per_engine, waiting, kv_cache, cpu_cache, slots, stall_time]
    }

    pub(super) fn gauges_mut(&mut self) -> [&mut TimeWeightedGauge; 7] {
        let Self { running, running_per_engine, waiting, kv_cache, cpu_cache, slots, stall_time, .. } = self;
        [running, running_per_engine, waiting, kv_cache, cpu_cache, slots, stall_time]
    }

    /// How many requests an engine worked on at once: the mean of its running requests, or else the
    /// server's inputs per batch.
    pub fn mean_batch_size(&self) -> Option<f64> {
        let running = self.running_per_engine.mean();
        // A backend that generates tokens forms its own batches, which the server does not count.
        if running.is_some() || self.output_tokens.is_some() {
            return running;
        }
        ratio(self.batched_inputs, self.batches)
    }

    pub fn prefix_hit_share(&self) -> Option<f64> {
        ratio(self.prefix_hits, self.prefix_queries)
    }
}

pub(super) fn add_count(total: &mut Option<f64>, more: Option<f64>) {
    if let Some(more) = more {
        *total = Some((total.unwrap_or_default() + more).min(f64::MAX));
    }
}

fn ratio(part: Option<f64>, whole: Option<f64>) -> Option<f64> {
    finite(part? / whole?)
}

/// A gauge's last value, and its integral over time.
#[derive(Debug, Clone, Copy, Default)]
pub struct TimeWeightedGauge {
    /// At the interval's end.
    pub last: Option<f64>,
    area: f64,
    seconds: f64,
}

impl TimeWeightedGauge {
    /// Weighted by time, since a busy server is scraped more often than an idle one.
    pub fn mean(&self) -> Option<f64> {
        ratio(Some(self.area), Some(self.seconds)).or(self.last)
    }

    /// Integrates over the `seconds` since the `previous` sample, by the trapezoid rule.
    pub(super) fn integrate_since(&mut self, previous: Option<f64>, seconds: f64) {
        if let Some(last) = self.last {
            self.area = last.midpoint(previous.unwrap_or(last)) * seconds;
            self.seconds = seconds;
        }
    }

    fn extend(&mut self, next: Self) {
        self.last = next.last;
        self.area += next.area;
        self.seconds += next.seconds;
    }
}
