//! What recent gaps between tokens say about the TPOT of the requests that just finished.
//!
//! A request's TPOT is the mean of the gaps while it decoded. A long request covers whole intervals, whose
//! mean gaps are known. A short one is a small sample of an interval's gaps, with a large sampling variance,
//! so short requests make the tails.

use std::collections::VecDeque;

use super::bounds::edges;
use crate::model::Histogram;
use crate::state::record;

const MAX_INTERVALS: usize = 128;
/// A mean gap outside this range is no measurement.
const USABLE: std::ops::Range<f64> = 1e-9..1e9;
/// A Latin hypercube sample that stands for the requests of one bucket. Each point is (how high in the bucket
/// the request's size is, how late in the interval it ended), both from 0 to 1.
const SAMPLE_POINTS: [(f64, f64); 4] = [(0.125, 0.375), (0.375, 0.875), (0.625, 0.125), (0.875, 0.625)];
/// The decode time, in seconds, that is assumed for a request of unknown size.
const ASSUMED_DECODE_TIME: f64 = 2.0;

/// The unit in which a histogram with a value for each request measures their sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Tokens,
    Seconds,
    Unknown,
}

/// The gaps between tokens in recent intervals.
#[derive(Debug, Clone, Default)]
pub struct Gaps {
    /// Oldest first.
    intervals: VecDeque<GapInterval>,
}

#[derive(Debug, Clone, Copy)]
struct GapInterval {
    /// How many tokens a request got if it ran for the whole interval.
    steps: f32,
    /// The mean and variance of one gap.
    mean: f64,
    variance: f32,
}

/// The estimate for one request.
#[derive(Debug, Clone, Copy)]
pub struct TpotEstimate {
    /// Its output tokens after the first.
    pub tokens: f64,
    pub tpot: f64,
    /// The variance of the TPOT over its square.
    pub relative_variance: f64,
}

impl Gaps {
    pub fn add(&mut self, gaps: &Histogram, elapsed: f64) {
        let count = gaps.totals.count as f64;
        let sum = gaps.totals.sum().unwrap_or_default();
        let mean = sum / count;
        if !USABLE.contains(&mean) {
            return;
        }
        // A gap counts as its bucket's midpoint, or as the mean if that is in its bucket.
        let others = occupied(gaps).filter(|(lower, upper, _)| !(*lower..=*upper).contains(&mean));
        let squares =
            others.map(|(lower, upper, times)| times as f64 * (lower.midpoint(upper) - mean).powi(2));
        if self.intervals.len() >= MAX_INTERVALS {
            self.intervals.pop_front();
        }
        self.intervals.push_back(GapInterval {
            steps: (elapsed.min(sum) / mean) as f32,
            mean,
            variance: (squares.sum::<f64>() / count).min(USABLE.end) as f32,
        });
    }

    /// For each bucket of `sizes` whose requests decoded: an estimate, and how many they are.
    /// Empty until a gap has been seen.
    pub fn estimates(&self, sizes: &Histogram, unit: Size) -> Vec<(TpotEstimate, u64)> {
        let first_token = if unit == Size::Tokens { 1.0 } else { 0.0 };
        let mut least = 0.0;
        let mut most = 0.0;
        for (lower, upper, times) in occupied(sizes) {
            least += (lower + first_token) * times as f64;
            most += upper * times as f64;
        }
        // The sum says how high in their buckets the requests lie, and so how much they can differ.
        let height = sizes.totals.sum().map_or(0.5, |sum| ((sum - least) / (most - least + 1e-9)).max(0.0));
        let spread = 2.0 * height.min(1.0 - height).max(0.0) * (1.0 - 1.0 / sizes.totals.count as f64).sqrt();
        let estimate_between = |lower: f64, upper: f64| {
            mixture(SAMPLE_POINTS.map(|(large, late)| {
                let size = lower + (upper - lower - first_token) * (height + (large - 0.5) * spread);
                let size = if unit == Size::Unknown { ASSUMED_DECODE_TIME } else { size.max(first_token) };
                self.walk_back(size.max(USABLE.start), unit, late)
            }))
        };
        occupied(sizes)
            .filter(|(_, upper, _)| !self.intervals.is_empty() && (unit != Size::Tokens || *upper >= 2.0))
            .map(|(lower, upper, times)| (estimate_between(lower, upper), times))
            .collect()
    }

    /// Averages the gaps of a request of this size, going back in time from its end, which is `late` (0 to 1)
    /// of the way through the newest interval.
    fn walk_back(&self, size: f64, unit: Size, late: f64) -> TpotEstimate {
        let mut left = size;
        let mut share = late;
        let mut tokens = 0.0;
        let mut time = 0.0;
        let mut variance = 0.0;
        for interval in self.intervals.iter().rev() {
            let steps = f64::from(interval.steps);
            let gap = interval.mean;
            let step = if unit == Size::Tokens { 1.0 } else { gap };
            let taken = (left / step).min(share * steps);
            // Sampling without replacement, hence the finite population correction.
            variance += f64::from(interval.variance) * taken * (1.0 - taken / steps);
            tokens += taken;
            time += taken * gap;
            left -= taken * step;
            share = 1.0;
            if left < USABLE.start {
                break;
            }
        }
        TpotEstimate {
            tokens,
            tpot: time / tokens,
            relative_variance: variance / (time * time) * tokens.min(1.0),
        }
    }
}

/// The equal mixture of these estimates, by the law of total variance.
fn mixture(estimates: [TpotEstimate; SAMPLE_POINTS.len()]) -> TpotEstimate {
    let mean = |each: &dyn Fn(&TpotEstimate) -> f64| {
        estimates.iter().map(each).sum::<f64>() / estimates.len() as f64
    };
    let tpot = mean(&|estimate| estimate.tpot);
    let variance =
        mean(&|estimate| estimate.relative_variance * estimate.tpot.powi(2) + (estimate.tpot - tpot).powi(2));
    TpotEstimate {
        tokens: mean(&|estimate| estimate.tokens),
        tpot,
        relative_variance: variance / (tpot * tpot),
    }
}

/// Conditions the estimates on the true `mean` time of a token. The TPOTs are scaled to match it, and each
/// variance shrinks by the request's share of the total's variance, as for jointly normal values.
pub fn condition_on_mean(estimates: &mut [(TpotEstimate, u64)], mean: f64) {
    let total = |each: &dyn Fn(&TpotEstimate) -> f64| -> f64 {
        estimates.iter().map(|(estimate, times)| each(estimate) * *times as f64).sum()
    };
    let variance_of_time =
        |estimate: &TpotEstimate| (estimate.tokens * estimate.tpot).powi(2) * estimate.relative_variance;
    let factor =
        mean * total(&|estimate| estimate.tokens) / total(&|estimate| estimate.tokens * estimate.tpot);
    let variance = total(&variance_of_time).max(f64::MIN_POSITIVE);
    for (estimate, _) in estimates {
        estimate.relative_variance *= 1.0 - variance_of_time(estimate) / variance;
        estimate.tpot *= factor;
    }
}

/// The buckets that hold anything, as (lower bound, upper bound, count). The open one is taken
/// to end at twice its start, or twice the mean.
fn occupied(histogram: &Histogram) -> impl Iterator<Item = (f64, f64, u64)> {
    let mean = histogram.totals.sum().unwrap_or_default() / histogram.totals.count as f64;
    histogram.counts.iter().enumerate().filter(|(_, count)| **count > 0).map(move |(index, count)| {
        let (lower, upper) = edges(&histogram.bounds, index);
        (lower, if upper.is_finite() { upper } else { 2.0 * lower.max(mean) }, *count)
    })
}

impl From<&Gaps> for Vec<record::GapInterval> {
    fn from(gaps: &Gaps) -> Self {
        let to_record =
            |&GapInterval { steps, mean, variance }| record::GapInterval { steps, mean, variance };
        gaps.intervals.iter().map(to_record).collect()
    }
}

impl From<Vec<record::GapInterval>> for Gaps {
    fn from(stored: Vec<record::GapInterval>) -> Self {
        let from_record =
            |record::GapInterval { steps, mean, variance }| GapInterval { steps, mean, variance };
        Self { intervals: stored.into_iter().map(from_record).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Totals;

    fn histogram(bounds: &[f64], values: &[f64]) -> Histogram {
        let mut histogram = Histogram::empty(bounds.into());
        for value in values {
            histogram.place(*value, 1);
        }
        histogram.totals = Totals::new(values.len() as u64, Some(values.iter().sum()));
        histogram
    }

    #[test]
    fn a_short_request_has_the_latest_gaps_and_the_greatest_variance() {
        let mut gaps = Gaps::default();
        for _ in 0..9 {
            gaps.add(&histogram(&[0.025, 0.05], &[0.02; 50]), 1.0);
        }
        gaps.add(&histogram(&[0.025, 0.05], &[0.02, 0.08].repeat(10)), 1.0);
        let estimates =
            gaps.estimates(&histogram(&[1.0, 2.0, 400.0, 402.0], &[1.0, 2.0, 401.0]), Size::Tokens);
        let [(short, 1), (long, 1)] = estimates[..] else { panic!("{estimates:?}") };
        // On average, 10 of the long request's 400 gaps are in the last second.
        assert!((short.tpot - 0.05).abs() < 1e-6 && (long.tpot - 0.02075).abs() < 1e-6, "{estimates:?}");
        assert!(
            short.relative_variance.sqrt() > 0.5 && long.relative_variance.sqrt() < 0.03,
            "{estimates:?}"
        );
    }

    #[test]
    fn any_input_gives_each_request_a_tpot() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut gaps = Gaps::default();
        gaps.add(&histogram(&[], &[0.02]), 1.0);
        let mut extreme = || {
            let number = |_| match random.u8(..8) {
                0 => [0.0, -1.0, f64::MAX, f64::MIN_POSITIVE][random.usize(..4)],
                _ => ((random.f64() - 0.5) * 60.0).exp(),
            };
            let mut numbers: Vec<f64> = (0..6).map(number).collect();
            numbers[..3].sort_by(f64::total_cmp);
            histogram(&numbers[..3], &numbers[3..])
        };
        for unit in [Size::Tokens, Size::Seconds, Size::Unknown].repeat(1000) {
            gaps.add(&extreme(), 1.0);
            let estimates = gaps.estimates(&extreme(), unit);
            assert!(
                estimates.iter().all(|(estimate, _)| estimate.tpot.is_normal() && estimate.tpot > 0.0),
                "{estimates:?}"
            );
            assert!(unit == Size::Tokens || estimates.iter().map(|(_, times)| times).sum::<u64>() == 3);
        }
    }
}
