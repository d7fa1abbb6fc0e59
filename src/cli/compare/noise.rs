//! How much of a change chance can explain.
//!
//! Requests are not independent samples: a queue or a large batch slows many in a row. So the noise of a mean
//! is measured on the runs themselves, by the method of batch means. Each run is cut into eight consecutive
//! parts, and a paired t-test is applied to the parts' means. Pairing cancels the ups and downs that both runs
//! share when a benchmark replays its load, and stays valid when it does not.

use crate::summary::{HistogramStats, Stats};

pub const BATCHES: usize = 8;
/// Student's t for `BATCHES - 1` degrees of freedom, at 99.5% on both sides. A comparison tests several
/// figures, so each test must be strict.
const STUDENT_T: f64 = 4.029;
/// The same level in standard errors, for samples that are independent.
pub const INDEPENDENT: f64 = 2.81;
/// For those that are not, where batch means cannot be had: as if every three requests were one sample.
pub const CORRELATED: f64 = 5.0;

/// Consecutive values of a run, each as (weight, value).
pub type Series = Vec<(f64, f64)>;

/// The mean of each part of equal weight, as a multiple of the mean of all.
fn relative_batch_means(series: &Series) -> Option<[f64; BATCHES]> {
    if series.len() < BATCHES {
        return None;
    }
    let size = series.iter().map(|(weight, _)| weight).sum::<f64>() / BATCHES as f64;
    let mut sums = [0.0; BATCHES];
    let mut start = 0.0;
    for (weight, value) in series {
        for (batch, sum) in sums.iter_mut().enumerate() {
            let overlap =
                f64::min(start + weight, (batch + 1) as f64 * size) - f64::max(start, batch as f64 * size);
            *sum += value * overlap.max(0.0);
        }
        start += weight;
    }
    let mean = sums.iter().sum::<f64>() / BATCHES as f64;
    (mean > 0.0).then(|| sums.map(|sum| sum / mean))
}

/// The relative change of the mean that chance can explain. `None` if a run has too few steps.
pub fn of_means(runs: &[Series; 2]) -> Option<f64> {
    let (a, b) = (relative_batch_means(&runs[0])?, relative_batch_means(&runs[1])?);
    Some(STUDENT_T * paired_variance(a, b).sqrt())
}

/// The variance of the difference of two means. Both lists have the same mean, so their differences average 0.
fn paired_variance(a: [f64; BATCHES], b: [f64; BATCHES]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (b - a).powi(2)).sum::<f64>() / (BATCHES * (BATCHES - 1)) as f64
}

pub struct Fit {
    /// The relative change of the mean that comes with a relative change of the load.
    pub slope: f64,
    /// As from [`of_means`], once the load's effect is taken out.
    pub noise: f64,
}

/// Analysis of covariance, with the load as the covariate. Most of the chance in a latency is chance in the
/// load, so this test is much the sharper. `surplus` is the relative difference of the two runs' loads.
pub fn at_equal_load(means: &[Series; 2], loads: &[Series; 2], surplus: f64) -> Option<Fit> {
    let parts = |runs: &[Series; 2]| Some([relative_batch_means(&runs[0])?, relative_batch_means(&runs[1])?]);
    let (means, loads) = (parts(means)?, parts(loads)?);
    let points = || loads.as_flattened().iter().zip(means.as_flattened()).map(|(x, y)| (x - 1.0, y - 1.0));
    // Under a closed loop a slow spell lowers the load. That slope is negative, and must not explain it away.
    let spread = Some(points().map(|(x, _)| x * x).sum::<f64>()).filter(|spread| *spread > 1e-9)?;
    let slope = (points().map(|(x, y)| x * y).sum::<f64>() / spread).max(0.0);
    let residual = points().map(|(x, y)| (y - slope * x).powi(2)).sum::<f64>() / (2 * BATCHES - 3) as f64;
    let [a, b] = [0, 1].map(|run| std::array::from_fn(|part| means[run][part] - slope * loads[run][part]));
    let of_slope = if slope > 0.0 { surplus * surplus * residual / spread } else { 0.0 };
    Some(Fit { slope, noise: STUDENT_T * (paired_variance(a, b) + of_slope).sqrt() })
}

/// Requests that run at the same time are slowed alike, so parts that are shorter than two request latencies
/// are not independent. This is the factor that makes up for it, in a run of that many latencies.
pub fn widening(lifetimes: f64) -> f64 {
    (2.0 * BATCHES as f64 / lifetimes).sqrt().max(1.0)
}

/// The standard error of the relative change of the mean, if the values were independent. Each run is
/// given as (statistics, number of values).
pub fn standard_error(runs: [(Stats, u64); 2]) -> Option<f64> {
    let [a, b] = runs.map(|(stats, count)| {
        let error = stats.std? / stats.mean? / (count as f64).sqrt();
        (count >= BATCHES as u64 && error.is_finite()).then_some(error)
    });
    Some(a?.hypot(b?))
}

/// The standard error of the difference of two shares, each given as (share, sample size).
pub fn standard_error_of_shares([(a, of_a), (b, of_b)]: [(f64, f64); 2]) -> f64 {
    let pooled = ((a * of_a + b * of_b) / (of_a + of_b)).clamp(0.0, 1.0);
    (pooled * (1.0 - pooled) * (1.0 / of_a + 1.0 / of_b)).sqrt()
}

/// Where quantile `q` can lie: its rank is uncertain by that many binomial standard errors, and the value of a
/// rank is known only to within the server's bucket. `None` for a derived histogram, which has no such buckets.
pub fn quantile_range(histogram: &HistogramStats, q: f64, standard_errors: f64) -> Option<(f64, f64)> {
    let bounds = histogram.bounds.as_ref()?;
    let count = histogram.count as f64;
    let margin = standard_errors * (q * (1.0 - q) / count).sqrt();
    // From the first share to the second, each value is within this range.
    let known =
        [(0.0, bounds.min), (0.5, bounds.median), (0.9, bounds.p90), (0.99, bounds.p99), (1.0, bounds.max)];
    let mut ranges = Vec::from(known.map(|(share, range)| (share, share, range.lower, range.upper)));
    let mut below = 0.0;
    for bucket in &histogram.buckets {
        let above = below + bucket.count as f64 / count;
        ranges.push((below, above, bucket.lower, bucket.upper));
        below = above;
    }
    let lowers = ranges.iter().filter(|(from, ..)| *from <= q - margin).filter_map(|(_, _, lower, _)| *lower);
    let uppers = ranges.iter().filter(|(_, to, ..)| *to >= q + margin).filter_map(|(.., upper)| *upper);
    Some((lowers.fold(0.0, f64::max), uppers.fold(f64::INFINITY, f64::min)))
}
