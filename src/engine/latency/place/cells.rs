//! An occupied bucket, cut into cells of equal ratio that each have a weight.

use super::{USABLE, total};

pub const CELLS: usize = 24;
/// How far, in logarithms, values are looked for below and above a bucket's highest possible mean.
const DEPTH: f64 = 4.0;
const HEIGHT: f64 = 1.9;
/// The width, in logarithms, that a slope is taken to span in an open bucket.
const OPEN_SPAN: f64 = 1.6;
const MAX_TILTS: usize = 12;
/// The tilt is good enough when the sum is missed by this many standard deviations.
const TILT_TOLERANCE: f64 = 0.15;
/// Scales the freedom that the other requests leave to one.
const FREEDOM: f64 = 1.2;

/// How the logarithm of the density runs across a bucket, as a parabola.
#[derive(Debug, Clone, Copy, Default)]
pub struct Lean {
    pub slope: f64,
    /// Above 0, values keep to the bounds; below, to the middle.
    pub sag: f64,
}

#[derive(Debug, Default)]
pub struct Bucket {
    pub index: usize,
    pub count: u64,
    pub lower: f64,
    pub upper: f64,
    pub log_lower: f64,
    pub log_upper: f64,
    /// The logarithm of where the cells begin, and of their ratio.
    start: f64,
    step: f64,
    values: [f64; CELLS],
    /// The cells' weights before and after the sum is known. Each adds up to 1.
    pub prior: [f64; CELLS],
    pub weights: [f64; CELLS],
    /// Of one request, by the weights.
    pub mean: f64,
    pub variance: f64,
    pub prior_variance: f64,
}

impl Bucket {
    pub fn new(index: usize, lower: f64, upper: f64, count: u64) -> Self {
        Self { index, count, lower, upper, log_lower: lower.ln(), log_upper: upper.ln(), ..Self::default() }
    }

    /// A guess at its values, for want of a sum.
    pub fn middle(&self) -> f64 {
        match (self.lower > USABLE.start, self.upper < USABLE.end) {
            (true, true) => (self.lower * self.upper).sqrt(),
            (true, false) => self.lower * 1.5,
            (false, true) => self.upper * 0.6,
            (false, false) => 1.0,
        }
    }

    /// The nearest value that belongs here. Values keep clear of a bound that they may not equal.
    pub fn inside(&self, value: f64) -> f64 {
        value.max(self.lower * (1.0 + 1e-9)).min(self.upper).min(f64::MAX)
    }

    pub fn log_value(&self, cell: usize) -> f64 {
        self.start + (cell as f64 + 0.5) * self.step
    }

    /// `slack` is what the sum holds above all lower bounds. It closes the two open buckets.
    pub fn cut(&mut self, slack: f64, reach: Option<(f64, f64)>) {
        let highest_mean = (self.lower + slack / self.count as f64).min(self.upper).max(USABLE.start).ln();
        let mut from = self.log_lower.max(highest_mean - if self.lower > 0.0 { 2.0 * DEPTH } else { DEPTH });
        let mut to = self.log_upper.min(highest_mean + HEIGHT.min((self.count as f64).ln() + 1.0));
        if let Some(reach) = reach.filter(|reach| reach.0 < to && reach.1 > from) {
            (from, to) = (from.max(reach.0), to.min(reach.1));
        }
        self.cut_between((from, to));
    }

    pub fn cut_between(&mut self, (from, to): (f64, f64)) {
        (self.start, self.step) = (from, (to - from).max(1e-9) / CELLS as f64);
        let (mut value, ratio) = (self.log_value(0).exp(), self.step.exp());
        for cell in &mut self.values {
            *cell = value;
            value *= ratio;
        }
    }

    /// `density` gives, for a logarithm, a weight and the logarithm of a factor on it.
    pub fn weigh(&mut self, lean: Lean, density: impl Fn(f64) -> (f64, f64)) {
        let width = self.log_upper - self.log_lower;
        let slope = lean.slope * self.step / width.min(OPEN_SPAN).max(self.step);
        let has_middle = (self.step..=OPEN_SPAN).contains(&width);
        self.weights = std::array::from_fn(|cell| {
            let at = self.log_value(cell);
            let off_middle = if has_middle { (at - self.log_lower) / width - 0.5 } else { 0.0 };
            let (weight, bend) = density(at);
            weight * (bend + slope * cell as f64 + lean.sag * off_middle.powi(2).min(0.25)).exp()
        });
        self.normalise();
        (self.prior, self.prior_variance) = (self.weights, self.variance);
    }

    fn normalise(&mut self) {
        let all: f64 = self.weights.iter().sum();
        self.weights =
            self.weights.map(|weight| if all.is_normal() { weight / all } else { 1.0 / CELLS as f64 });
        let cells = || self.values.iter().zip(&self.weights);
        self.mean = cells().map(|(value, weight)| value * weight).sum();
        let between: f64 = cells().map(|(value, weight)| (value - self.mean).powi(2) * weight).sum();
        self.variance = between + (self.mean * self.step).powi(2) / 12.0;
    }

    fn tilt(&mut self, tilt: f64) {
        let heaviest = self.values[if tilt > 0.0 { CELLS - 1 } else { 0 }];
        self.weights =
            std::array::from_fn(|cell| self.prior[cell] * (tilt * (self.values[cell] - heaviest)).exp());
        self.normalise();
    }

    /// Rules out what lies outside this range, unless that is everything.
    fn confine(&mut self, from: f64, to: f64) {
        let kept: [f64; CELLS] = std::array::from_fn(|cell| {
            let (value, width) = (self.values[cell], self.values[cell] * self.step);
            self.weights[cell] * ((value - from).min(to - value) / width + 0.5).clamp(0.0, 1.0)
        });
        if kept.iter().sum::<f64>() > 1e-9 {
            self.weights = kept;
        }
    }

    /// The density of one request before the sum is known, averaged over a narrow range.
    fn prior_around(&self, value: f64, width: f64) -> f64 {
        let cell_of =
            |value: f64| ((value.max(USABLE.start).ln() - self.start) / self.step).clamp(0.0, CELLS as f64);
        let (from, to) = (cell_of(value - width / 2.0), cell_of(value + width / 2.0));
        let cells = self.prior.iter().enumerate().take(to as usize + 1).skip(from as usize);
        cells.map(|(cell, prior)| prior * (to.min(cell as f64 + 1.0) - from.max(cell as f64))).sum::<f64>()
            / width
    }

    fn narrow(&mut self, around: f64, variance: f64) {
        let variance = variance + (around * self.step).powi(2) / 6.0;
        for (weight, value) in self.weights.iter_mut().zip(&self.values) {
            *weight *= (-0.5 * (value - around).powi(2) / variance).exp();
        }
        self.normalise();
    }

    /// The logarithms that the cells lie between.
    pub fn span(&self) -> (f64, f64) {
        (self.start, self.start + self.step * CELLS as f64)
    }

    /// Gives the share of the weight below a logarithm.
    pub fn cumulative(&self) -> impl Fn(f64) -> f64 {
        let mut all = 0.0;
        let before = self.weights.map(|weight| {
            all += weight;
            all - weight
        });
        let cells_per_unit = self.step.recip();
        move |at| {
            let at = (at - self.start) * cells_per_unit;
            let cell = (at as usize).min(CELLS - 1);
            before[cell] + self.weights[cell] * (at - cell as f64)
        }
    }
}

/// Weighs the cells by what the sum says: a tilt that makes it the expected one, then for each
/// request only as much freedom as the others can make up for.
pub fn condition(buckets: &mut [Bucket], sum: f64, requests: f64) {
    if requests == 2.0 && pair_up(buckets, sum) {
        return;
    }
    let (mut tilt, mut too_low, mut too_high) = (0.0, f64::NEG_INFINITY, f64::INFINITY);
    let gap = |buckets: &[Bucket]| (sum - total(buckets, |it| it.mean), total(buckets, |it| it.variance));
    let (mut missing, mut variance) = gap(buckets);
    for _ in (0..MAX_TILTS).filter(|_| requests > 1.0) {
        if missing * missing < TILT_TOLERANCE * TILT_TOLERANCE * variance {
            break;
        }
        *(if missing > 0.0 { &mut too_low } else { &mut too_high }) = tilt;
        // Newton's method, with halving where it overshoots.
        let next = tilt + missing / variance;
        tilt = if too_low < next && next < too_high { next } else { (too_low + too_high) / 2.0 };
        buckets.iter_mut().for_each(|bucket| bucket.tilt(tilt));
        (missing, variance) = gap(buckets);
    }
    let (least, most) = (total(buckets, |it| it.lower), total(buckets, |it| it.upper.min(sum)));
    for bucket in buckets {
        if requests > 1.0 {
            bucket.confine(sum - (most - bucket.upper.min(sum)), sum - (least - bucket.lower));
        }
        let others = (variance - bucket.variance).max(0.0);
        bucket.narrow(bucket.mean + missing * bucket.variance / variance, FREEDOM * others);
    }
}

/// Narrowing cuts off the long tail of an open top bucket, and with it a part of the sum. The
/// bucket's cells move to make up for that, as far as the sum depends on them.
pub fn settle_top(buckets: &mut [Bucket], sum: f64) {
    let (missing, variance) = (sum - total(buckets, |it| it.mean), total(buckets, |it| it.prior_variance));
    if let Some(top) = buckets.last_mut().filter(|top| top.upper.is_infinite()) {
        top.start += (1.0 + missing * top.prior_variance / variance / top.mean).clamp(0.5, 2.0).ln();
    }
}

/// With two requests nothing need be approximated: each is the sum less the other.
fn pair_up(buckets: &mut [Bucket], sum: f64) -> bool {
    let given = |own: &Bucket, other: &Bucket| -> [f64; CELLS] {
        std::array::from_fn(|cell| {
            own.prior[cell] * other.prior_around(sum - own.values[cell], own.values[cell] * own.step)
        })
    };
    let (Some(first), Some(last)) = (buckets.first(), buckets.last()) else { return false };
    let weights = [given(first, last), given(last, first)];
    let is_possible = weights.iter().all(|weights| weights.iter().sum::<f64>().is_normal());
    for (bucket, weights) in buckets.iter_mut().zip(weights).filter(|_| is_possible) {
        bucket.weights = weights;
        bucket.normalise();
    }
    is_possible
}
