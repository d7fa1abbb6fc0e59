//! What recent gaps between tokens say about the TPOT of the requests that just finished.
//!
//! A request's TPOT is the mean of the gaps in its life. A long life covers whole intervals, whose
//! means are known. A short one catches a few gaps by chance, so short requests make the tails.

use std::collections::VecDeque;

use super::place::edges;
use crate::model::Histogram;
use crate::state::record;

const MAX_INTERVALS: usize = 128;
/// A mean gap outside this range is no measurement.
const USABLE: std::ops::Range<f64> = 1e-9..1e9;
/// For the requests of one bucket: (how large they are, how late in the interval they end), each 0 to 1.
const STAND_INS: [(f64, f64); 4] = [(0.125, 0.375), (0.375, 0.875), (0.625, 0.125), (0.875, 0.625)];
/// The life of a request whose size nothing tells, in seconds.
const USUAL_LIFE: f64 = 2.0;

/// What a histogram with a value for each request says of their sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Tokens,
    Seconds,
    Unknown,
}

#[derive(Debug, Clone, Default)]
pub struct Gaps {
    /// Oldest first.
    intervals: VecDeque<Decoding>,
}

#[derive(Debug, Clone, Copy)]
struct Decoding {
    /// How many tokens a request got that ran throughout.
    steps: f32,
    /// Of one gap.
    mean: f64,
    variance: f32,
}

/// What is expected of one request.
#[derive(Debug, Clone, Copy)]
pub struct Life {
    /// Those after the first.
    pub tokens: f64,
    pub tpot: f64,
    /// The TPOT's variance, over its square.
    pub doubt: f64,
}

impl Gaps {
    pub fn add(&mut self, gaps: &Histogram, elapsed: f64) {
        let (count, sum) = (gaps.totals.count as f64, gaps.totals.sum().unwrap_or_default());
        let mean = sum / count;
        if !USABLE.contains(&mean) {
            return;
        }
        let others = occupied(gaps).filter(|(lower, upper, _)| !(*lower..=*upper).contains(&mean));
        let squares =
            others.map(|(lower, upper, times)| times as f64 * (lower.midpoint(upper) - mean).powi(2));
        if self.intervals.len() >= MAX_INTERVALS {
            self.intervals.pop_front();
        }
        self.intervals.push_back(Decoding {
            steps: (elapsed.min(sum) / mean) as f32,
            mean,
            variance: (squares.sum::<f64>() / count).min(USABLE.end) as f32,
        });
    }

    /// For each bucket of `sizes` whose requests decoded: their life, and how many they are.
    /// With no gap ever seen there are none, as nothing has decoded.
    pub fn lives(&self, sizes: &Histogram, unit: Size) -> Vec<(Life, u64)> {
        let first_token = f64::from(u8::from(unit == Size::Tokens));
        let (mut least, mut most) = (0.0, 0.0);
        for (lower, upper, times) in occupied(sizes) {
            (least, most) = (least + (lower + first_token) * times as f64, most + upper * times as f64);
        }
        // The sum says how high in their buckets the requests lie, and so how much they can differ.
        let height = sizes.totals.sum().map_or(0.5, |sum| ((sum - least) / (most - least + 1e-9)).max(0.0));
        let leeway = 2.0 * height.min(1.0 - height).max(0.0) * (1.0 - 1.0 / sizes.totals.count as f64).sqrt();
        let life_between = |lower: f64, upper: f64| {
            blend(STAND_INS.map(|(large, late)| {
                let size = lower + (upper - lower - first_token) * (height + (large - 0.5) * leeway);
                let size = if unit == Size::Unknown { USUAL_LIFE } else { size.max(first_token) };
                self.walk_back(size.max(USABLE.start), unit, late)
            }))
        };
        occupied(sizes)
            .filter(|(_, upper, _)| !self.intervals.is_empty() && (unit != Size::Tokens || *upper >= 2.0))
            .map(|(lower, upper, times)| (life_between(lower, upper), times))
            .collect()
    }

    /// Follows a request of this size back from its end, `late` (0 to 1) into the newest interval.
    fn walk_back(&self, size: f64, unit: Size, late: f64) -> Life {
        let (mut left, mut share) = (size, late);
        let (mut tokens, mut time, mut variance) = (0.0, 0.0, 0.0);
        for interval in self.intervals.iter().rev() {
            let (steps, gap) = (f64::from(interval.steps), interval.mean);
            let step = if unit == Size::Tokens { 1.0 } else { gap };
            let taken = (left / step).min(share * steps);
            variance += f64::from(interval.variance) * taken * (1.0 - taken / steps);
            (tokens, time, left, share) = (tokens + taken, time + taken * gap, left - taken * step, 1.0);
            if left < USABLE.start {
                break;
            }
        }
        Life { tokens, tpot: time / tokens, doubt: variance / (time * time) * tokens.min(1.0) }
    }
}

/// A request that is as likely to have had any of these lives.
fn blend(lives: [Life; STAND_INS.len()]) -> Life {
    let mean = |each: &dyn Fn(&Life) -> f64| lives.iter().map(each).sum::<f64>() / lives.len() as f64;
    let tpot = mean(&|life| life.tpot);
    let variance = mean(&|life| life.doubt * life.tpot.powi(2) + (life.tpot - tpot).powi(2));
    Life { tokens: mean(&|life| life.tokens), tpot, doubt: variance / (tpot * tpot) }
}

/// Makes all tokens together take `mean` each. That also settles the doubt about a request as far
/// as the total depends on it alone.
pub fn pin_down(lives: &mut [(Life, u64)], mean: f64) {
    let total = |each: &dyn Fn(&Life) -> f64| -> f64 {
        lives.iter().map(|(life, times)| each(life) * *times as f64).sum()
    };
    let variance_of_time = |life: &Life| (life.tokens * life.tpot).powi(2) * life.doubt;
    let factor = mean * total(&|life| life.tokens) / total(&|life| life.tokens * life.tpot);
    let variance = total(&variance_of_time).max(f64::MIN_POSITIVE);
    for (life, _) in lives {
        life.doubt *= 1.0 - variance_of_time(life) / variance;
        life.tpot *= factor;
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
        let to_record = |&Decoding { steps, mean, variance }| record::GapInterval { steps, mean, variance };
        gaps.intervals.iter().map(to_record).collect()
    }
}

impl From<Vec<record::GapInterval>> for Gaps {
    fn from(stored: Vec<record::GapInterval>) -> Self {
        let from_record = |record::GapInterval { steps, mean, variance }| Decoding { steps, mean, variance };
        Self { intervals: stored.into_iter().map(from_record).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Totals;

    fn histogram(bounds: &[f64], values: &[f64]) -> Histogram {
        let mut histogram = Histogram::empty(bounds.into());
        values.iter().for_each(|value| histogram.place(*value, 1));
        histogram.totals = Totals::new(values.len() as u64, Some(values.iter().sum()));
        histogram
    }

    #[test]
    fn a_short_request_has_the_latest_gaps_and_the_most_doubt() {
        let mut gaps = Gaps::default();
        (0..9).for_each(|_| gaps.add(&histogram(&[0.025, 0.05], &[0.02; 50]), 1.0));
        gaps.add(&histogram(&[0.025, 0.05], &[0.02, 0.08].repeat(10)), 1.0);
        let lives = gaps.lives(&histogram(&[1.0, 2.0, 400.0, 402.0], &[1.0, 2.0, 401.0]), Size::Tokens);
        let [(short, 1), (long, 1)] = lives[..] else { panic!("{lives:?}") };
        // On average, 10 of the long request's 400 gaps are in the last second.
        assert!((short.tpot - 0.05).abs() < 1e-6 && (long.tpot - 0.02075).abs() < 1e-6, "{lives:?}");
        assert!(short.doubt.sqrt() > 0.5 && long.doubt.sqrt() < 0.03, "{lives:?}");
    }

    #[test]
    fn any_input_gives_each_request_a_tpot() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut gaps = Gaps::default();
        gaps.add(&histogram(&[], &[0.02]), 1.0);
        let mut wild = || {
            let number = |_| match random.u8(..8) {
                0 => [0.0, -1.0, f64::MAX, f64::MIN_POSITIVE][random.usize(..4)],
                _ => ((random.f64() - 0.5) * 60.0).exp(),
            };
            let mut numbers: Vec<f64> = (0..6).map(number).collect();
            numbers[..3].sort_by(f64::total_cmp);
            histogram(&numbers[..3], &numbers[3..])
        };
        for unit in [Size::Tokens, Size::Seconds, Size::Unknown].repeat(1000) {
            gaps.add(&wild(), 1.0);
            let lives = gaps.lives(&wild(), unit);
            assert!(lives.iter().all(|(life, _)| life.tpot.is_normal() && life.tpot > 0.0), "{lives:?}");
            assert!(unit == Size::Tokens || lives.iter().map(|it| it.1).sum::<u64>() == 3);
        }
    }
}
