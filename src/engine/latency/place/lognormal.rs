//! The log-normal prior of an interval's values. Every value here is a natural logarithm, unless it says
//! otherwise.
//!
//! Sigma matters most: the requests of one batch have nearly one TPOT, while their durations differ widely.
//! Two things reveal it. One is how requests fall across bounds, which gives a censored likelihood. The other
//! is how much the mean varies between intervals, which is the only evidence when all requests share one
//! bucket.

use super::cells::Bucket;
use crate::state::record;

/// Sigma is chosen on a geometric grid of this many steps, from 0.008 to about 2.2.
const SIGMA_STEPS: usize = 18;
const MIN_SIGMA: f64 = 0.008;
/// The logarithm of the ratio between two steps.
const SIGMA_STEP: f64 = 0.33;
/// The hyperprior on sigma before any evidence: its median, and the standard deviation of its logarithm.
const DEFAULT_SIGMA: f64 = 0.051;
const DEFAULT_SIGMA_SD: f64 = 4.0;
/// How many intervals the likelihood of each sigma is remembered for.
const SIGMA_MEMORY: f64 = 15.0;
/// The standard deviation of one interval's log sigma around the series'.
const INTERVAL_SIGMA_SD: f64 = 0.55;
/// The requests of one interval are correlated, so their effective sample size saturates at this.
const MAX_EFFECTIVE_SAMPLES: f64 = 160.0;
/// A request is closer to a mean that includes it: of `n` degrees of freedom, the mean takes this many.
const MEAN_DEGREES_OF_FREEDOM: f64 = 0.8;

/// A "jump" is the second difference of three intervals' means. This scales the sigma that the jumps imply.
const JUMP_FACTOR: f64 = 1.4;
/// The exponent by which that sigma is discounted while the load is changing.
const DRIFT_DISCOUNT: f64 = 0.7;
/// The standard deviation of the logarithm of that sigma, once there have been many jumps.
const JUMP_SIGMA_SD: f64 = 0.3;
/// How many intervals the moving averages of jumps, deviations and drift cover.
const JUMP_MEMORY: f64 = 15.0;
/// A squared deviation of more than this many times the expected one, 4 standard deviations, is an outlier.
const OUTLIER_RATIO: f64 = 16.0;
/// Jumps are winsorised only once this many have shown what is usual.
const MIN_JUMPS_TO_WINSORISE: f32 = 4.0;

/// The normal CDF is approximated as `logistic(LINEAR * z + CUBIC * z^3)`, which is much cheaper than `erf`.
/// A cubic term of 0 would give a logistic distribution's tails, and one of 0.07 a normal one's.
const LINEAR: f64 = 1.65;
const CUBIC: f64 = 0.097;
/// Keeps the odds far from overflow.
const MAX_LOG_ODDS: f64 = 40.0;
/// A contamination model keeps the fit robust: this is added to each bucket's probability, and a Cauchy
/// kernel of this height to the density.
const OUTLIER_PROBABILITY: f64 = 0.00078;
const OUTLIER_DENSITY: f64 = 0.0005;
/// The support is taken to end this many sigmas from the centre.
const SUPPORT_SIGMAS: f64 = 6.0;

/// Queueing adds much the same time to each request, so sigma falls as the mean rises above the series'
/// level. This is the elasticity, which applies up to the given distance from the level.
const SIGMA_ELASTICITY: f64 = 0.25;
const MAX_ELASTIC_DEVIATION: f64 = 2.0;
/// How many intervals the series' level covers.
const LEVEL_MEMORY: f64 = 10.0;
/// Scales the shrinkage of an interval's mean towards the level.
const SHRINKAGE: f64 = 1.0;

#[derive(Debug, Clone, Copy)]
pub struct Lognormal {
    pub mu: f64,
    sigma: f64,
    /// The logarithm of the interval's own mean, which the support includes even when `mu` is shrunk away
    /// from it.
    log_mean: f64,
}

impl Lognormal {
    pub fn with_log_mean(log_mean: f64, sigma: f64) -> Self {
        Self { mu: log_mean - sigma * sigma / 2.0, sigma, log_mean }
    }

    /// The z-score of `at`, and the odds against a value below it.
    fn odds(&self, at: f64) -> (f64, f64) {
        let z = (at - self.mu) / self.sigma;
        (z, (-(z * (LINEAR + CUBIC * z * z)).clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS)).exp())
    }

    pub fn cdf(&self, at: f64) -> f64 {
        let (_, odds) = self.odds(at);
        1.0 / (1.0 + odds)
    }

    /// The density of the logarithm, up to a constant factor.
    pub fn density(&self, at: f64) -> f64 {
        let (z, odds) = self.odds(at);
        (LINEAR + 3.0 * CUBIC * z * z) * odds / ((1.0 + odds) * (1.0 + odds))
            + OUTLIER_DENSITY / (1.0 + z * z)
    }

    pub fn support(&self) -> (f64, f64) {
        let radius = SUPPORT_SIGMAS * self.sigma;
        (self.mu.min(self.log_mean) - radius, self.mu.max(self.log_mean) + radius)
    }

    /// Whether the bucket reaches at least one sigma into the support.
    pub fn overlaps(&self, bucket: &Bucket) -> bool {
        let (from, to) = self.support();
        bucket.log_upper > from + self.sigma && bucket.log_lower < to - self.sigma
    }
}

/// What a series' past intervals say about mu and sigma.
#[derive(Debug, Clone, Default)]
pub struct LognormalFit {
    /// The log-likelihood of each step of sigma, with exponential forgetting.
    evidence: [f32; SIGMA_STEPS],
    /// The last two intervals with an exact mean, newest first, as (log mean, requests).
    recent: [(f32, f32); 2],
    /// The variance of one request that the jumps imply.
    jumps: Average,
    /// The series' usual log mean.
    level: Average,
    /// The variance of one request that the means' deviations from the level imply. It exceeds `jumps` while
    /// the load is changing.
    deviations: Average,
    /// The variance of the means around the level, less their sampling variance.
    drift: Average,
}

/// An exponential moving average, which is a plain mean until it has `memory` values.
#[derive(Debug, Clone, Copy, Default)]
struct Average {
    value: f32,
    weight: f32,
}

impl Average {
    fn get(&self) -> f64 {
        self.value.into()
    }

    /// How many values it stands for. Never 0, so that it can divide.
    fn samples(&self) -> f64 {
        f64::from(self.weight + 0.01)
    }

    fn add(&mut self, value: f64, memory: f64) {
        self.weight = (self.weight + 1.0).min(memory as f32);
        self.value += (value as f32 - self.value) / self.weight;
    }
}

impl LognormalFit {
    /// Estimates one request's variance from the second difference of the last three means, so that a steady
    /// climb under overload does not count as noise. `mean` is no logarithm.
    pub fn observe_exact_mean(&mut self, mean: f64, requests: f64) {
        let log_mean = mean.ln();
        let [(last_mean, last_requests), (older_mean, older_requests)] =
            self.recent.map(|(log_mean, requests)| (f64::from(log_mean), f64::from(requests)));
        if older_requests > 0.0 {
            let jump = log_mean - 2.0 * last_mean + older_mean;
            let variance = jump.powi(2) / (1.0 / requests + 4.0 / last_requests + 1.0 / older_requests);
            let usual = self.jumps.get().max(MIN_SIGMA * MIN_SIGMA);
            let limit =
                if self.jumps.weight < MIN_JUMPS_TO_WINSORISE { f64::MAX } else { OUTLIER_RATIO * usual };
            self.jumps.add(variance.min(limit), JUMP_MEMORY);
        }
        self.recent = [(log_mean as f32, requests as f32), self.recent[0]];
    }

    /// Learns from an interval, and returns its prior. `mean` is no logarithm, and may be a guess from the
    /// buckets.
    pub fn update(&mut self, buckets: &[Bucket], requests: f64, mean: f64) -> Lognormal {
        let log_mean = mean.ln();
        let deviation = if self.level.weight > 0.0 { log_mean - self.level.get() } else { 0.0 };
        self.deviations.add(deviation * deviation * requests, JUMP_MEMORY);
        let elastic_deviation = deviation.clamp(-MAX_ELASTIC_DEVIATION, MAX_ELASTIC_DEVIATION);
        let sigma =
            self.update_sigma(buckets, requests, log_mean) * (-SIGMA_ELASTICITY * elastic_deviation).exp();

        // The mean is shrunk towards the level by the share of its variance that is sampling noise.
        let sampling_variance = (sigma * sigma).exp_m1() / requests;
        self.drift.add(deviation * deviation - sampling_variance, JUMP_MEMORY);
        let drift = self.drift.get().max(0.0) + sampling_variance / self.level.samples();
        // An outlying mean is a change of level, however steady the past was.
        let drift = drift.max(deviation * deviation / OUTLIER_RATIO - sampling_variance);
        self.level.add(log_mean, LEVEL_MEMORY);
        let shrinkage = SHRINKAGE * sampling_variance / (SHRINKAGE * sampling_variance + drift);
        Lognormal { log_mean, ..Lognormal::with_log_mean(log_mean - shrinkage * deviation, sigma) }
    }

    /// A two-level maximum a posteriori estimate: the series' sigma from all its evidence, then this
    /// interval's from its own likelihood, with the series' as the prior.
    fn update_sigma(&mut self, buckets: &[Bucket], requests: f64, log_mean: f64) -> f64 {
        let step_of = |sigma: f64| (sigma.max(MIN_SIGMA) / MIN_SIGMA).ln() / SIGMA_STEP;
        let log_gaussian =
            |step: usize, centre: f64, sd: f64| -0.5 * ((step as f64 - centre) * SIGMA_STEP / sd).powi(2);
        let steadiness = (self.jumps.get() / (self.deviations.get() + 1e-12)).min(1.0);
        let factor = JUMP_FACTOR * steadiness.powf(DRIFT_DISCOUNT);
        let default_step = step_of(DEFAULT_SIGMA);
        let jump_step = step_of(factor * self.jumps.get().ln_1p().sqrt());
        let jump_sd = JUMP_SIGMA_SD + 1.0 / self.jumps.samples();
        let log_prior = |step| {
            log_gaussian(step, default_step, DEFAULT_SIGMA_SD) + log_gaussian(step, jump_step, jump_sd)
        };

        // This interval's log-likelihood of each step, for one request.
        let mut own = [0.0; SIGMA_STEPS];
        let effective_samples = (requests - 1.0) / (1.0 + requests / MAX_EFFECTIVE_SAMPLES);
        if requests > 1.0 {
            let mut sigma = MIN_SIGMA * (1.0 - MEAN_DEGREES_OF_FREEDOM / requests).sqrt();
            for (own, evidence) in own.iter_mut().zip(&mut self.evidence) {
                *own = log_likelihood(buckets, &Lognormal::with_log_mean(log_mean, sigma)) / requests;
                *evidence = *evidence * (1.0 - 1.0 / SIGMA_MEMORY as f32) + (*own * effective_samples) as f32;
                sigma *= SIGMA_STEP.exp();
            }
        }
        let series_step =
            argmax(std::array::from_fn(|step| log_prior(step) + f64::from(self.evidence[step])));
        let interval_step = argmax(std::array::from_fn(|step| {
            log_gaussian(step, series_step, INTERVAL_SIGMA_SD) + own[step] * effective_samples
        }));
        MIN_SIGMA * (interval_step * SIGMA_STEP).exp()
    }
}

/// The multinomial log-likelihood of the buckets' counts.
fn log_likelihood(buckets: &[Bucket], distribution: &Lognormal) -> f64 {
    // Adjacent buckets share a bound, whose CDF is computed once.
    let mut last_bound = f64::NEG_INFINITY;
    let mut last_cdf = 0.0;
    let mut sum = 0.0;
    for bucket in buckets {
        let below =
            if last_bound == bucket.log_lower { last_cdf } else { distribution.cdf(bucket.log_lower) };
        last_bound = bucket.log_upper;
        last_cdf = distribution.cdf(bucket.log_upper);
        sum += bucket.count as f64 * ((last_cdf - below).max(0.0) + OUTLIER_PROBABILITY).ln();
    }
    sum
}

/// The fractional step with the highest score, by parabolic interpolation through the best and its
/// neighbours.
fn argmax(scores: [f64; SIGMA_STEPS]) -> f64 {
    let (best, top) = scores.into_iter().enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    let neighbours = best.checked_sub(1).and_then(|step| scores.get(step)).zip(scores.get(best + 1));
    let fraction =
        neighbours.map_or(0.0, |(left, right)| 0.5 * (right - left) / (2.0 * top - left - right + 1e-9));
    best as f64 + fraction
}

impl From<&LognormalFit> for record::LognormalFit {
    fn from(fit: &LognormalFit) -> Self {
        Self {
            evidence: fit.evidence.into(),
            recent: fit.recent.as_slice().into(),
            jumps: (&fit.jumps).into(),
            level: (&fit.level).into(),
            deviations: (&fit.deviations).into(),
            drift: (&fit.drift).into(),
        }
    }
}

impl From<record::LognormalFit> for LognormalFit {
    fn from(stored: record::LognormalFit) -> Self {
        Self {
            evidence: stored.evidence.try_into().unwrap_or_default(),
            recent: Vec::from(stored.recent).try_into().unwrap_or_default(),
            jumps: stored.jumps.into(),
            level: stored.level.into(),
            deviations: stored.deviations.into(),
            drift: stored.drift.into(),
        }
    }
}

impl From<&Average> for record::Average {
    fn from(average: &Average) -> Self {
        Self { value: average.value, weight: average.weight }
    }
}

impl From<record::Average> for Average {
    fn from(stored: record::Average) -> Self {
        Self { value: stored.value, weight: stored.weight }
    }
}
