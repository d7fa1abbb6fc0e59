//! The bell that an interval's values are drawn from. Everything here is in natural logarithms.
//!
//! Its width matters most: requests in one batch share nearly one TPOT, while their durations
//! differ widely. Two things reveal it: how requests fall across bounds, and how much the mean
//! jumps from one interval to the next, which is all there is when they share one bucket.
//!
//! The constants here and beside it were fitted on simulated traffic; `benches/accuracy.rs` checks them.

use super::cells::Bucket;
use crate::state::record;

/// The widths that compete, in even ratios from the narrowest.
const WIDTHS: usize = 18;
const NARROWEST: f64 = 0.008;
const WIDTH_STEP: f64 = 0.33;
/// What is believed of the width before any evidence, and how loosely.
const USUAL_WIDTH: f64 = 0.051;
const USUAL_DOUBT: f64 = 4.0;
/// The width that the means' jumps point to: a factor on it, how steeply that falls when the load
/// is moving, and how loosely it is believed.
const JUMP_FACTOR: f64 = 1.4;
const DRIFT_DISCOUNT: f64 = 0.7;
const JUMP_DOUBT: f64 = 0.3;
const JUMP_MEMORY: f64 = 15.0;
/// One jump counts for at most this many times the usual.
const JUMP_LIMIT: f64 = 16.0;
/// How many intervals the evidence on the width lasts.
const WIDTH_MEMORY: f64 = 15.0;
/// How far one interval's width may stray from the series'.
const WIDTH_DRIFT: f64 = 0.55;
/// Requests of one interval are not independent: together they count for at most this many.
const MAX_WITNESSES: f64 = 160.0;
/// The chance of a request that has nothing to do with the bell.
const OUTLIERS: f64 = 0.00078;
const OUTLIER_DENSITY: f64 = 0.0005;
/// 0 would give the tails of a logistic curve, and 0.07 those of a normal one.
const TAIL: f64 = 0.097;
/// How many widths from the centre values are looked for.
const REACH: f64 = 6.0;
/// Waiting in a queue adds much the same to each request, so a higher mean has a narrower bell.
const NARROWING: f64 = 0.25;
/// How many intervals the series' level remembers.
const LEVEL_MEMORY: f64 = 10.0;
/// How strongly a mean of few requests is drawn towards that level.
const LEVEL_PULL: f64 = 1.0;
/// A request lies closer to a mean that it is part of, by this many requests' worth.
const OWN_SHARE: f64 = 0.8;

#[derive(Debug, Clone, Copy)]
pub struct Bell {
    pub centre: f64,
    width: f64,
    /// The interval's own mean.
    mean: f64,
}

impl Bell {
    pub fn around(mean: f64, width: f64) -> Self {
        Self { centre: mean - width * width / 2.0, width, mean }
    }

    /// Widths from the centre, and the odds against lying below `at`.
    fn odds(&self, at: f64) -> (f64, f64) {
        let z = (at - self.centre) / self.width;
        (z, (-(z * (1.65 + TAIL * z * z)).clamp(-40.0, 40.0)).exp())
    }

    pub fn below(&self, at: f64) -> f64 {
        1.0 / (1.0 + self.odds(at).1)
    }

    pub fn density(&self, at: f64) -> f64 {
        let (z, odds) = self.odds(at);
        (1.65 + 3.0 * TAIL * z * z) * odds / ((1.0 + odds) * (1.0 + odds)) + OUTLIER_DENSITY / (1.0 + z * z)
    }

    pub fn reach(&self) -> (f64, f64) {
        let reach = REACH * self.width;
        (self.centre.min(self.mean) - reach, self.centre.max(self.mean) + reach)
    }

    pub fn reaches(&self, bucket: &Bucket) -> bool {
        let (from, to) = self.reach();
        bucket.log_upper > from + self.width && bucket.log_lower < to - self.width
    }
}

#[derive(Debug, Clone, Default)]
pub struct Bells {
    /// The log-likelihood of each width.
    evidence: [f32; WIDTHS],
    /// The last two intervals, newest first, as (mean, requests).
    recent: [(f32, f32); 2],
    /// The squared width that would explain the means' jumps.
    jumps: Average,
    level: Average,
    /// The same from their distance to the level, which is larger if the load is moving.
    strays: Average,
    /// How far the means stray from the level beyond what chance explains, squared.
    drift: Average,
}

#[derive(Debug, Clone, Copy, Default)]
struct Average {
    value: f32,
    weight: f32,
}

impl Average {
    fn get(&self) -> f64 {
        self.value.into()
    }

    fn add(&mut self, value: f64, memory: f64) {
        self.weight = (self.weight + 1.0).min(memory as f32);
        self.value += (value as f32 - self.value) / self.weight;
    }
}

impl Bells {
    /// Learns from an interval and gives its bell. A mean that is not `exact` is a guess from buckets.
    pub fn fit(&mut self, buckets: &[Bucket], requests: f64, mean: f64, exact: bool) -> Bell {
        let mean = mean.ln();
        if exact {
            self.note_jump(mean, requests);
        }
        let surprise = if self.level.weight > 0.0 { mean - self.level.get() } else { 0.0 };
        self.strays.add(surprise * surprise * requests, JUMP_MEMORY);
        let width = self.width(buckets, requests, mean) * (-NARROWING * surprise.clamp(-2.0, 2.0)).exp();

        let chance = (width * width).exp_m1() / requests;
        self.drift.add(surprise * surprise - chance, JUMP_MEMORY);
        let drift = self.drift.get().max(0.0) + chance / f64::from(self.level.weight + 0.01);
        // A mean far beyond chance is a change of level, whatever the past says.
        let drift = drift.max(surprise * surprise / JUMP_LIMIT - chance);
        self.level.add(mean, LEVEL_MEMORY);
        let pull = LEVEL_PULL * chance / (LEVEL_PULL * chance + drift);
        Bell { mean, ..Bell::around(mean - pull * surprise, width) }
    }

    /// A second difference, so that a steady climb under overload is no jump.
    fn note_jump(&mut self, mean: f64, requests: f64) {
        let [last, before] = self.recent.map(|(mean, requests)| (f64::from(mean), f64::from(requests)));
        if before.1 > 0.0 {
            let jump =
                (mean - 2.0 * last.0 + before.0).powi(2) / (1.0 / requests + 4.0 / last.1 + 1.0 / before.1);
            let usual = self.jumps.get().max(NARROWEST * NARROWEST);
            let limit = if self.jumps.weight < 4.0 { f64::MAX } else { JUMP_LIMIT * usual };
            self.jumps.add(jump.min(limit), JUMP_MEMORY);
        }
        self.recent = [(mean as f32, requests as f32), self.recent[0]];
    }

    fn width(&mut self, buckets: &[Bucket], requests: f64, mean: f64) -> f64 {
        let step_of = |width: f64| (width.max(NARROWEST) / NARROWEST).ln() / WIDTH_STEP;
        let doubted = |step: usize, likely: f64, doubt: f64| {
            -0.5 * ((step as f64 - likely) * WIDTH_STEP / doubt).powi(2)
        };
        let steadiness = (self.jumps.get() / (self.strays.get() + 1e-12)).min(1.0);
        let factor = JUMP_FACTOR * steadiness.powf(DRIFT_DISCOUNT);
        let (usual, jumpy) = (step_of(USUAL_WIDTH), step_of(factor * self.jumps.get().ln_1p().sqrt()));
        let jump_doubt = JUMP_DOUBT + 1.0 / f64::from(self.jumps.weight + 0.01);
        let prior = |step| doubted(step, usual, USUAL_DOUBT) + doubted(step, jumpy, jump_doubt);

        let mut fresh = [0.0; WIDTHS];
        let witnesses = (requests - 1.0) / (1.0 + requests / MAX_WITNESSES);
        if requests > 1.0 {
            let mut width = NARROWEST * (1.0 - OWN_SHARE / requests).sqrt();
            for (fresh, evidence) in fresh.iter_mut().zip(&mut self.evidence) {
                *fresh = log_likelihood(buckets, &Bell::around(mean, width)) / requests;
                *evidence = *evidence * (1.0 - 1.0 / WIDTH_MEMORY as f32) + (*fresh * witnesses) as f32;
                width *= WIDTH_STEP.exp();
            }
        }
        let series = likeliest(std::array::from_fn(|step| prior(step) + f64::from(self.evidence[step])));
        let own = likeliest(std::array::from_fn(|step| {
            doubted(step, series, WIDTH_DRIFT) + fresh[step] * witnesses
        }));
        NARROWEST * (own * WIDTH_STEP).exp()
    }
}

fn log_likelihood(buckets: &[Bucket], bell: &Bell) -> f64 {
    let mut edge = (f64::NEG_INFINITY, 0.0);
    let each = buckets.iter().map(|bucket| {
        let below = if edge.0 == bucket.log_lower { edge.1 } else { bell.below(bucket.log_lower) };
        edge = (bucket.log_upper, bell.below(bucket.log_upper));
        bucket.count as f64 * ((edge.1 - below).max(0.0) + OUTLIERS).ln()
    });
    each.sum()
}

/// The step, with a fraction, that these log-likelihoods point to.
fn likeliest(scores: [f64; WIDTHS]) -> f64 {
    let (best, top) = scores.into_iter().enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    let neighbours = best.checked_sub(1).and_then(|step| scores.get(step)).zip(scores.get(best + 1));
    // The top of the parabola through the best and its neighbours.
    let fraction =
        neighbours.map_or(0.0, |(left, right)| 0.5 * (right - left) / (2.0 * top - left - right + 1e-9));
    best as f64 + fraction
}

impl From<&Bells> for record::LognormalFit {
    fn from(bells: &Bells) -> Self {
        Self {
            evidence: bells.evidence.into(),
            recent: bells.recent.as_slice().into(),
            jumps: (&bells.jumps).into(),
            level: (&bells.level).into(),
            deviations: (&bells.strays).into(),
            drift: (&bells.drift).into(),
        }
    }
}

impl From<record::LognormalFit> for Bells {
    fn from(stored: record::LognormalFit) -> Self {
        Self {
            evidence: stored.evidence.try_into().unwrap_or_default(),
            recent: Vec::from(stored.recent).try_into().unwrap_or_default(),
            jumps: stored.jumps.into(),
            level: stored.level.into(),
            strays: stored.deviations.into(),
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
