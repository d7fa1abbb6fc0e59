//! Imputes one interval's values from their bucket counts and their exact sum.
//!
//! The estimator is empirical Bayes on interval-censored data, and is deterministic. For each interval:
//!
//! 1. **Prior** ([`lognormal`]). Values are log-normal. Sigma is a maximum a posteriori estimate on a grid,
//!    from the censored likelihood of recent intervals and from the variance of their means. Mu comes from
//!    the interval's mean, shrunk towards the series' moving average.
//! 2. **Corrections** ([`residuals`]). Real series have skew and several modes, so two non-parametric
//!    factors, learnt online from the series' residuals, multiply the log-normal density.
//! 3. **Conditioning** ([`cells`]). Each occupied bucket truncates that density, and is discretised on a
//!    logarithmic grid. One request's posterior given the sum is found by exponential tilting and a normal
//!    approximation to the sum of the others (the saddlepoint method). For one request it is the sum, and for
//!    two a direct convolution.
//! 4. **Rounding** ([`rounding`]). The posterior's expected counts become whole requests by error diffusion,
//!    so that rounding errors cancel across intervals.
//!
//! No value leaves its bucket, so counts at the server's bounds stay exact. The constants in these files were
//! fitted on simulated traffic, and `benches/accuracy.rs` checks them.

mod cells;
mod lognormal;
mod residuals;
mod rounding;
#[cfg(test)]
mod tests;

use std::cell::Cell;

use super::bounds::edges;
use crate::model::prefetch;
use crate::state::record;
use cells::{Bucket, Curve, USABLE, total};
use lognormal::{Lognormal, LognormalFit};
use residuals::{BucketResiduals, DensityCorrection};
use rounding::RoundingCarry;

/// The relative error by which floating-point rounding alone can put a sum outside what its buckets allow.
const SUM_TOLERANCE: f64 = 1e-6;
/// Values with a smaller relative variance (variance over squared mean) are taken to be equal.
const MIN_RELATIVE_VARIANCE: f64 = 1e-8;
/// A greater relative variance is cut to this, a standard deviation of twice the mean.
const MAX_RELATIVE_VARIANCE: f64 = 4.0;

thread_local! {
    /// Scratch space, shared by all series so that placing allocates no buckets.
    static BUCKETS: Cell<Vec<Bucket>> = const { Cell::new(Vec::new()) };
}

/// The estimator's state for one series.
#[derive(Debug, Clone, Default)]
pub struct Placer {
    fit: LognormalFit,
    bucket_residuals: BucketResiduals,
    correction: DensityCorrection,
    carry: RoundingCarry,
}

impl Placer {
    pub fn prefetch(&self) {
        prefetch(&self.bucket_residuals.buckets);
        prefetch(&self.correction.bins);
        prefetch(&self.carry.remainders);
    }

    /// Calls `emit(value, times)` so that bucket `j` gets exactly `counts[j]` values inside it.
    /// A sum that the buckets cannot have, as from a scrape caught mid-update, is ignored.
    pub fn place(
        &mut self,
        bounds: &[f64],
        counts: &[u64],
        mut sum: Option<f64>,
        emit: &mut impl FnMut(f64, u64),
    ) {
        let mut buckets = BUCKETS.take();
        buckets.clear();
        for (index, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            let (lower, upper) = edges(bounds, index);
            if upper > USABLE.start && lower < USABLE.end && lower < upper {
                buckets.push(Bucket::new(index, lower.max(0.0), upper, count));
            } else {
                // Nothing can be estimated between such bounds, so the requests go at the bucket's edge.
                let value = if upper.is_finite() { upper } else { lower.next_up().min(f64::MAX) };
                sum = sum.map(|sum| sum - value * count as f64);
                emit(value, count);
            }
        }
        match buckets.as_slice() {
            [] => {}
            [only] if only.lower == 0.0 && sum.is_some_and(|sum| sum == 0.0) => emit(0.0, only.count),
            _ => self.estimate(bounds, &mut buckets, sum, emit),
        }
        BUCKETS.set(buckets);
    }

    /// Emits `requests` values of a log-normal with this mean and relative variance. No bucket confines them.
    pub fn spread(
        &mut self,
        mean: f64,
        relative_variance: f64,
        requests: u64,
        emit: &mut impl FnMut(f64, u64),
    ) {
        if !(relative_variance >= MIN_RELATIVE_VARIANCE && USABLE.contains(&mean)) {
            return emit(mean, requests);
        }
        let prior =
            Lognormal::with_log_mean(mean.ln(), relative_variance.min(MAX_RELATIVE_VARIANCE).ln_1p().sqrt());
        let mut bucket = Bucket::new(0, 0.0, f64::INFINITY, requests);
        bucket.make_grid_between(prior.support());
        bucket.set_prior(Curve::default(), |at| (prior.density(at), 0.0));
        self.carry.allocate(&bucket, emit);
    }

    fn estimate(
        &mut self,
        bounds: &[f64],
        buckets: &mut [Bucket],
        sum: Option<f64>,
        emit: &mut impl FnMut(f64, u64),
    ) {
        let requests = total(buckets, |_| 1.0);
        let least = total(buckets, |bucket| bucket.lower);
        let most = total(buckets, |bucket| bucket.upper);
        let possible = least * (1.0 - SUM_TOLERANCE)..=most * (1.0 + SUM_TOLERANCE);
        let sum = sum.filter(|sum| possible.contains(sum) && USABLE.contains(&(sum / requests)));
        let likely_sum = sum.unwrap_or_else(|| total(buckets, Bucket::middle));

        let mean = likely_sum / requests;
        if sum.is_some() {
            self.fit.observe_exact_mean(mean, requests);
        }
        let prior = self.fit.update(buckets, requests, mean);
        self.bucket_residuals.learn(bounds, buckets, &prior, requests);
        // The grid is narrowed to the prior's support only if no request lies outside it.
        let support = buckets.iter().all(|bucket| prior.overlaps(bucket)).then(|| prior.support());
        for bucket in buckets.iter_mut() {
            bucket.make_grid((likely_sum - least).max(0.0), support);
            let curve = self.bucket_residuals.curve(bucket.index);
            bucket.set_prior(curve, |at| (prior.density(at), self.correction.at(at)));
        }
        if let Some(sum) = sum {
            cells::condition(buckets, sum, requests);
            self.correction.learn(buckets, prior.mu);
            cells::correct_open_top(buckets, sum);
        }
        if requests == 1.0
            && let [only] = &*buckets
            && let Some(sum) = sum
        {
            return emit(only.clamp(sum), 1);
        }
        for bucket in buckets {
            self.carry.allocate(bucket, emit);
        }
    }
}

impl From<&Placer> for record::Placer {
    fn from(placer: &Placer) -> Self {
        Self {
            fit: (&placer.fit).into(),
            bucket_counts: placer.bucket_residuals.buckets.as_slice().into(),
            first_bin: placer.correction.first,
            bins: placer.correction.bins.as_slice().into(),
            rounding_carry: placer
                .carry
                .remainders
                .iter()
                .map(|remainder| remainder.cast_unsigned())
                .collect(),
        }
    }
}

impl From<record::Placer> for Placer {
    fn from(stored: record::Placer) -> Self {
        Self {
            fit: stored.fit.into(),
            bucket_residuals: BucketResiduals { buckets: stored.bucket_counts.into() },
            correction: DensityCorrection { first: stored.first_bin, bins: stored.bins.into() },
            carry: RoundingCarry {
                remainders: stored.rounding_carry.into_iter().map(u8::cast_signed).collect(),
            },
        }
    }
}
