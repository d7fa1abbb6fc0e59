//! Two non-parametric corrections to the log-normal prior, for a series' skew, modes and edges. Each is
//! learnt online from what the prior got wrong. Every value here is a natural logarithm.

use super::cells::{Bucket, CELLS, Curve, total};
use super::lognormal::Lognormal;
use crate::engine::latency::bounds::edges;

/// Additive smoothing: each bucket's observed and expected counts start at this, so that a few requests
/// decide nothing.
const PSEUDOCOUNT: f64 = 1.1;
/// How many intervals those counts are remembered for.
const COUNT_MEMORY: f64 = 100.0;
/// Scales a curve's slope and curvature, and then limits them.
const CURVE_GAIN: f64 = 1.4;
const MAX_CURVE: f64 = 8.0;
/// With more buckets than this, each is narrow enough to need no curve.
const MAX_CURVED_BUCKETS: usize = 64;

const BINS: usize = 32;
/// Finer bins would learn more noise than shape.
const BIN_WIDTH: f64 = 0.35;
/// Beyond any float's bin, and far from overflow.
const FURTHEST_BIN: i32 = 1_000_000;
/// A bin's step size is the gain over its evidence, in requests. Evidence starts at the first figure, and
/// stops growing at the second so that the bin can follow a change.
const INITIAL_EVIDENCE: f64 = 1.5;
const MAX_EVIDENCE: f64 = 20.0;
const BIN_GAIN: f64 = 1.4;
/// Smooths updates with a three-point kernel: this share goes to each neighbouring bin.
const SMOOTHING: f64 = 0.25;
/// The share of a bin's factor that decays for each request's worth of evidence.
const DECAY: f64 = 0.01;
const MAX_LOG_FACTOR: f64 = 4.0;

/// Observed against expected counts for each of the server's buckets. Where a bucket holds more requests than
/// the priors expected, the density in its neighbours rises towards it.
#[derive(Debug, Clone, Default)]
pub struct BucketResiduals {
    /// For each bucket: requests as (observed, expected), with exponential forgetting.
    pub(super) buckets: Vec<(f32, f32)>,
}

impl BucketResiduals {
    pub fn learn(&mut self, bounds: &[f64], occupied: &[Bucket], prior: &Lognormal, requests: f64) {
        let length = if bounds.len() < MAX_CURVED_BUCKETS { bounds.len() + 1 } else { 0 };
        if self.buckets.len() != length {
            self.buckets = vec![(0.0, 0.0); length];
        }
        let kept = 1.0 - 1.0 / COUNT_MEMORY as f32;
        let mut below = 0.0;
        for (index, (observed, expected)) in self.buckets.iter_mut().enumerate() {
            let (_, upper) = edges(bounds, index);
            let up_to = if below < 1.0 && upper > 0.0 { prior.cdf(upper.ln()).max(below) } else { below };
            *observed *= kept;
            *expected = *expected * kept + (requests * (up_to - below)) as f32;
            below = up_to;
        }
        for bucket in occupied {
            if let Some((observed, _)) = self.buckets.get_mut(bucket.index) {
                *observed += bucket.count as f32;
            }
        }
    }

    /// The first and second central differences of the log ratio of observed to expected counts.
    pub fn curve(&self, index: usize) -> Curve {
        let log_ratio = |index: usize| {
            let (observed, expected) = self.buckets.get(index)?;
            Some(((f64::from(*observed) + PSEUDOCOUNT) / (f64::from(*expected) + PSEUDOCOUNT)).ln())
        };
        let own = log_ratio(index).unwrap_or_default();
        let lower = index.checked_sub(1).and_then(log_ratio).unwrap_or(own);
        let upper = log_ratio(index + 1).unwrap_or(own);
        let scaled = |difference: f64| (CURVE_GAIN * difference).clamp(-MAX_CURVE, MAX_CURVE);
        Curve { slope: scaled((upper - lower) / 2.0), curvature: scaled(lower + upper - 2.0 * own) }
    }
}

/// A piecewise-linear factor on the log density, which learns from the sums where values lie within their
/// buckets. Its bins do not depend on the server's bounds, so it outlives a change of them.
#[derive(Debug, Clone, Default)]
pub struct DensityCorrection {
    /// Which bin `bins[0]` is; bin 0 is at the value 1.
    pub(super) first: i32,
    /// For each bin: the logarithm of its factor, and the evidence for that.
    pub(super) bins: Vec<(f32, f32)>,
}

impl DensityCorrection {
    /// The logarithm of the factor, interpolated between two bins.
    pub fn at(&self, log_value: f64) -> f64 {
        let (bin, share) = locate(log_value, self.first);
        let log_factor =
            |bin: usize| self.bins.get(bin).map_or(0.0, |(log_factor, _)| f64::from(*log_factor));
        log_factor(bin) * (1.0 - share) + log_factor(bin.wrapping_add(1)) * share
    }

    /// One step of online expectation-maximisation: each bin moves by its posterior weight less its prior
    /// weight.
    pub fn learn(&mut self, buckets: &[Bucket], centre: f64) {
        let (Some(lowest), Some(highest)) = (buckets.first(), buckets.last()) else { return };
        self.cover(lowest.log_value(0), highest.log_value(CELLS - 1), centre);
        let mut updates = [Update::default(); BINS];
        let sum_variance = total(buckets, |bucket| bucket.prior_variance);
        for bucket in buckets {
            let requests = bucket.count as f64;
            // The sum is informative about a bucket in proportion to the bucket's share of its variance.
            let variance_share = requests * bucket.prior_variance / sum_variance;
            for (cell, (prior, weight)) in bucket.prior.iter().zip(&bucket.weights).enumerate() {
                let (bin, share) = locate(bucket.log_value(cell), self.first);
                for (bin, share) in [(bin, 1.0 - share), (bin.wrapping_add(1), share)] {
                    if let Some(update) = updates.get_mut(bin) {
                        update.gradient += share * requests * (weight - prior);
                        update.evidence += share * requests * prior * variance_share;
                    }
                }
            }
        }
        for (index, (log_factor, past_evidence)) in self.bins.iter_mut().enumerate() {
            let update = |index: usize| updates.get(index).copied().unwrap_or_default();
            let [left, own, right] = [index.wrapping_sub(1), index, index + 1].map(update);
            let smoothed = |left: f64, own: f64, right: f64| own + SMOOTHING * (left + right - 2.0 * own);
            let evidence = smoothed(left.evidence, own.evidence, right.evidence);
            let step = BIN_GAIN * smoothed(left.gradient, own.gradient, right.gradient)
                / (INITIAL_EVIDENCE + f64::from(*past_evidence) + evidence);
            let decayed = f64::from(*log_factor) / (1.0 + DECAY * evidence.min(1.0));
            *log_factor = (decayed + step.clamp(-1.0, 1.0)).clamp(-MAX_LOG_FACTOR, MAX_LOG_FACTOR) as f32;
            *past_evidence = (f64::from(*past_evidence) + evidence).min(MAX_EVIDENCE) as f32;
        }
    }

    /// Extends the bins to cover this range. If that takes too many, the window slides as little as keeps
    /// `centre` in its middle half.
    fn cover(&mut self, from: f64, to: f64, centre: f64) {
        let clamp_bin = |bin: i32| bin.clamp(-FURTHEST_BIN, FURTHEST_BIN);
        let [from, to, centre] = [from, to, centre].map(|at| clamp_bin((at / BIN_WIDTH).floor() as i32));
        self.first = if self.bins.is_empty() { from } else { clamp_bin(self.first) };
        let had = self.first..self.first + self.bins.len() as i32;
        let room = BINS as i32;
        let mut first = had.start.min(from);
        let mut end = had.end.max(to + 2);
        if end - first > room {
            let near = had.start.clamp(centre - room * 3 / 4, centre - room / 4);
            first = near.clamp(first, end - room);
            end = first + room;
        }
        if (first..end) != had {
            let mut moved = [(0.0, 0.0); BINS];
            for (bin, slot) in (first..end).zip(&mut moved) {
                *slot = self.bins.get((bin - self.first) as usize).copied().unwrap_or_default();
            }
            self.bins.clear();
            self.bins.extend(moved.iter().take((first..end).len()));
            self.first = first;
        }
    }
}

/// What one interval says about one bin, in requests.
#[derive(Clone, Copy, Default)]
struct Update {
    gradient: f64,
    evidence: f64,
}

/// The index of the bin at or below a value, and the share of the way to the next. Before bin `first`, the
/// index wraps around and so is out of range.
fn locate(log_value: f64, first: i32) -> (usize, f64) {
    // The offset of 2 makes the position positive, so that a cast rounds it down.
    let at = (log_value / BIN_WIDTH - f64::from(first)).max(-2.0) + 2.0;
    let whole = at as u32;
    ((whole as usize).wrapping_sub(2), at - f64::from(whole))
}
