//! Composes a latency that the server does not measure from those that it does.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::place::Placer;
use super::{Runs, count_of, sum_of};
use crate::model::time::{SECOND, seconds};
use crate::model::{Histogram, Nanos};

/// How many scrapes one family may wait for another that describes the same requests.
const PATIENCE: u8 = 2;
const MAX_GAP_INTERVALS: usize = 128;
const MAX_WAITING_RUNS: usize = 512;
/// A part that has waited this long belongs to a request that never finished.
const PART_LIFETIME: Nanos = 300 * SECOND;
const SHAPE_STEPS: u64 = 32;
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// What one histogram gained in an interval.
#[derive(Debug, Clone, Copy)]
pub struct Measured<'a> {
    pub gained: &'a Histogram,
    /// The count that the server shows, which tells whether two families are in step.
    pub server_count: u64,
}

impl Measured<'_> {
    /// For a histogram of output lengths: the requests known to have decoded nothing.
    pub(super) fn one_token_requests(&self) -> u64 {
        let Histogram { bounds, counts, totals } = self.gained;
        if totals.sum().is_some_and(|tokens| tokens <= totals.count as f64) && bounds.first() != Some(&1.0) {
            return totals.count;
        }
        bounds
            .iter()
            .zip(counts)
            .filter(|(bound, _)| **bound < 2.0)
            .fold(0, |all, (_, n)| all.saturating_add(*n))
    }

    fn sum(&self) -> f64 {
        self.gained.totals.sum().unwrap_or_default()
    }
}

/// What a recipe carries from one scrape to the next.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Composer {
    requests: u64,
    time: f64,
    tokens: f64,
    waited: u8,
    /// (end, sum, count) of recent intervals' gaps between tokens.
    gaps: VecDeque<(Nanos, f64, u64)>,
    parts: Vec<Part>,
    phase: f64,
}

/// One term of a sum: its values, oldest first, until the other terms' values come.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Part {
    placer: Placer,
    waiting: VecDeque<(f64, u64, Nanos)>,
    latest: f64,
}

impl Composer {
    pub fn per_token(&mut self, time: Measured, lengths: Measured) -> Runs {
        let finished = lengths.gained.totals.count;
        self.requests = self.requests.saturating_add(finished.saturating_sub(lengths.one_token_requests()));
        self.tokens += (lengths.sum() - finished as f64).max(0.0);
        self.time += time.sum();
        if time.server_count != lengths.server_count && self.waited < PATIENCE {
            self.waited += 1;
            return Runs::new();
        }
        self.waited = 0;
        let mean = self.time / self.tokens;
        if self.requests > 0 && !(mean.is_finite() && mean > 0.0) {
            return Runs::new();
        }
        (self.time, self.tokens) = (0.0, 0.0);
        self.take_all_at(mean)
    }

    /// `requests` holds output lengths if `are_lengths`, or else any one value a request.
    pub fn recent_gaps(&mut self, gaps: Measured, requests: Measured, are_lengths: bool, now: Nanos) -> Runs {
        if let Some(sum) = gaps.gained.totals.sum().filter(|_| gaps.gained.totals.count > 0) {
            if self.gaps.len() == MAX_GAP_INTERVALS {
                self.gaps.pop_front();
            }
            self.gaps.push_back((now, sum, gaps.gained.totals.count));
        }
        // With no gap ever seen, nothing has decoded.
        let Some(&(newest, sum, count)) = self.gaps.back() else { return Runs::new() };
        let finished = requests.gained.totals.count;
        self.requests = finished.saturating_sub(if are_lengths { requests.one_token_requests() } else { 0 });
        let mean = requests.sum() / self.requests.max(1) as f64;
        let lifetime = if are_lengths { mean * sum / count as f64 } else { mean };
        let lived = self
            .gaps
            .iter()
            .rev()
            .take_while(|gap| seconds(newest.saturating_sub(gap.0)) <= lifetime.max(0.0));
        let (sum, count) = lived.fold((0.0, 0.0), |all, gap| (all.0 + gap.1, all.1 + gap.2 as f64));
        self.take_all_at(sum / count)
    }

    /// Requests pass through the stages roughly in order, so the n-th values of each are added.
    /// The last stage says how many requests there are.
    pub fn sum(&mut self, stages: &[Measured], now: Nanos) -> Runs {
        self.parts.resize_with(stages.len(), Part::default);
        self.parts.iter_mut().zip(stages).for_each(|(part, stage)| part.take(stage.gained, now));
        let mut runs = Runs::new();
        let Some((last, earlier)) = self.parts.split_last_mut() else { return runs };
        while let Some(&(own, times, _)) = last.waiting.front() {
            // A request that began before we watched has no earlier parts; the latest stand in.
            if earlier.iter().any(|part| part.waiting.is_empty()) && self.waited < PATIENCE {
                self.waited += 1;
                return runs;
            }
            let times =
                earlier.iter().filter_map(|part| part.waiting.front()).fold(times, |n, run| n.min(run.1));
            last.next(times);
            runs.push((own + earlier.iter_mut().map(|part| part.next(times)).sum::<f64>(), times));
        }
        self.waited = 0;
        runs
    }

    /// `quantiles` are (quantile, value), ascending; without them every request gets the mean.
    pub fn mean(&mut self, time: f64, requests: f64, quantiles: &[(f64, f64)]) -> Runs {
        self.time += time;
        self.requests = self.requests.saturating_add(requests.round() as u64);
        if self.requests == 0 || self.time <= 0.0 {
            return Runs::new();
        }
        let (time, requests) = (std::mem::take(&mut self.time), std::mem::take(&mut self.requests));
        self.phase = (self.phase + GOLDEN_RATIO).fract();
        let steps = requests.min(SHAPE_STEPS);
        let step = |index: u64| {
            let times = requests / steps + u64::from(index < requests % steps);
            (shape_at(quantiles, (index as f64 + self.phase) / steps as f64), times)
        };
        scaled_to((0..steps).map(step).collect(), time)
    }

    fn take_all_at(&mut self, value: f64) -> Runs {
        let requests = std::mem::take(&mut self.requests);
        if requests > 0 && value.is_finite() { vec![(value, requests)] } else { Runs::new() }
    }
}

impl Part {
    fn take(&mut self, gained: &Histogram, now: Nanos) {
        while self.waiting.front().is_some_and(|run| now.saturating_sub(run.2) > PART_LIFETIME) {
            self.waiting.pop_front();
        }
        if gained.totals.count == 0 {
            return;
        }
        let mut runs = Runs::new();
        self.placer.place(&gained.bounds, &gained.counts, gained.totals.sum(), &mut |v, n| runs.push((v, n)));
        let sum = gained.totals.sum().unwrap_or_else(|| sum_of(&runs));
        let runs = scaled_to(runs, sum);
        self.latest = sum / count_of(&runs).max(1) as f64;
        self.waiting.extend(runs.into_iter().map(|(value, times)| (value, times, now)));
        // When full, the two oldest runs become their mean, which keeps the count and the sum.
        while self.waiting.len() > MAX_WAITING_RUNS {
            let (Some(a), Some(b)) = (self.waiting.pop_front(), self.waiting.front_mut()) else { break };
            let times = a.1.saturating_add(b.1);
            *b = (sum_of(&[(a.0, a.1), (b.0, b.1)]) / times as f64, times, b.2);
        }
    }

    fn next(&mut self, times: u64) -> f64 {
        let Some((value, left, _)) = self.waiting.front_mut() else { return self.latest };
        let value = *value;
        *left = left.saturating_sub(times);
        if *left == 0 {
            self.waiting.pop_front();
        }
        value
    }
}

fn scaled_to(mut runs: Runs, sum: f64) -> Runs {
    let factor = sum / sum_of(&runs);
    if factor.is_finite() && factor >= 0.0 {
        runs.iter_mut().for_each(|run| run.0 *= factor);
    }
    runs
}

/// The value at quantile `q`. Summaries give only the upper half, so the lower mirrors it by ratio.
fn shape_at(quantiles: &[(f64, f64)], q: f64) -> f64 {
    let (Some(&(lowest, middle)), Some(&(_, top))) = (quantiles.first(), quantiles.last()) else {
        return 1.0;
    };
    let above = |q: f64| {
        let between = quantiles.iter().zip(quantiles.iter().skip(1)).find(|(_, upper)| q <= upper.0);
        between.map_or(top, |(a, b)| a.1 * (b.1 / a.1).powf((q - a.0) / (b.0 - a.0)))
    };
    let value = if q >= lowest { above(q) } else { middle * middle / above(2.0 * lowest - q) };
    if value.is_finite() && value > 0.0 { value } else { middle }
}
