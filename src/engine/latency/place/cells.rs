//! The distribution of one request within its bucket, on a logarithmic grid of cells, and how the interval's
//! sum conditions it.

/// Bounds and means outside this range are no measurements, and would overflow.
pub const USABLE: std::ops::Range<f64> = 1e-30..1e30;
pub const CELLS: usize = 24;
/// How far the grid may reach below and above a bucket's highest possible mean, in logarithms. A bucket whose
/// lower bound is not 0 may reach twice as far below.
const MAX_DEPTH: f64 = 4.0;
const MAX_HEIGHT: f64 = 1.9;
/// A [`Curve`] spans at most this width, in logarithms. A wider bucket, such as an open one, gets only its
/// slope.
const MAX_CURVE_WIDTH: f64 = 1.6;
/// Without a sum, a request is guessed to lie at these multiples of the one bound that an end bucket has.
const TOP_BUCKET_GUESS: f64 = 1.5;
const BOTTOM_BUCKET_GUESS: f64 = 0.6;
const MAX_TILT_ITERATIONS: usize = 12;
/// The search for the tilt ends when the expected sum is within this many standard deviations of the true
/// one.
const TILT_TOLERANCE: f64 = 0.15;
/// Inflates the variance of the other requests' sum, which the normal approximation understates.
const OTHERS_VARIANCE_FACTOR: f64 = 1.2;
/// [`correct_open_top`] moves a bucket's values by at most this factor, either way.
const MAX_TOP_CORRECTION: f64 = 2.0;

/// A parabola across a bucket, which is added to the logarithm of the density.
#[derive(Debug, Clone, Copy, Default)]
pub struct Curve {
    pub slope: f64,
    /// Above 0 it favours the bounds, and below 0 the middle.
    pub curvature: f64,
}

/// An occupied bucket of one interval.
#[derive(Debug, Default)]
pub struct Bucket {
    pub index: usize,
    pub count: u64,
    pub lower: f64,
    pub upper: f64,
    pub log_lower: f64,
    pub log_upper: f64,
    /// The logarithm of the grid's lower end, and of the ratio between two cells.
    start: f64,
    step: f64,
    /// The geometric middle of each cell.
    values: [f64; CELLS],
    /// The cells' probabilities before and after conditioning on the sum.
    pub prior: [f64; CELLS],
    pub weights: [f64; CELLS],
    /// The moments of one request under `weights`.
    pub mean: f64,
    pub variance: f64,
    pub prior_variance: f64,
}

impl Bucket {
    pub fn new(index: usize, lower: f64, upper: f64, count: u64) -> Self {
        Self { index, count, lower, upper, log_lower: lower.ln(), log_upper: upper.ln(), ..Self::default() }
    }

    /// A guess at a request's value, for an interval without a usable sum.
    pub fn middle(&self) -> f64 {
        match (self.lower > USABLE.start, self.upper < USABLE.end) {
            (true, true) => (self.lower * self.upper).sqrt(),
            (true, false) => self.lower * TOP_BUCKET_GUESS,
            (false, true) => self.upper * BOTTOM_BUCKET_GUESS,
            (false, false) => 1.0,
        }
    }

    /// The nearest value in this bucket, which excludes its lower bound.
    pub fn clamp(&self, value: f64) -> f64 {
        value.max(self.lower * (1.0 + 1e-9)).min(self.upper).min(f64::MAX)
    }

    pub fn log_value(&self, cell: usize) -> f64 {
        self.start + (cell as f64 + 0.5) * self.step
    }

    /// Lays the grid over the part of the bucket where values can be, within `support` if the two overlap.
    /// `slack` is the sum less every request's lower bound. It limits the mean, and so gives the end buckets
    /// a finite range.
    pub fn make_grid(&mut self, slack: f64, support: Option<(f64, f64)>) {
        let highest_mean = (self.lower + slack / self.count as f64).min(self.upper).max(USABLE.start).ln();
        let depth = if self.lower > 0.0 { 2.0 * MAX_DEPTH } else { MAX_DEPTH };
        let mut from = self.log_lower.max(highest_mean - depth);
        let mut to = self.log_upper.min(highest_mean + MAX_HEIGHT.min((self.count as f64).ln() + 1.0));
        if let Some((support_from, support_to)) = support
            && support_from < to
            && support_to > from
        {
            from = from.max(support_from);
            to = to.min(support_to);
        }
        self.make_grid_between((from, to));
    }

    pub fn make_grid_between(&mut self, (from, to): (f64, f64)) {
        self.start = from;
        self.step = (to - from).max(1e-9) / CELLS as f64;
        let mut value = self.log_value(0).exp();
        let ratio = self.step.exp();
        for cell in &mut self.values {
            *cell = value;
            value *= ratio;
        }
    }

    /// Sets the cells' prior. For a cell's logarithm, `density` gives a density and the logarithm of a factor
    /// on it.
    pub fn set_prior(&mut self, curve: Curve, density: impl Fn(f64) -> (f64, f64)) {
        let width = self.log_upper - self.log_lower;
        let slope = curve.slope * self.step / width.min(MAX_CURVE_WIDTH).max(self.step);
        let has_middle = (self.step..=MAX_CURVE_WIDTH).contains(&width);
        self.weights = std::array::from_fn(|cell| {
            let at = self.log_value(cell);
            let off_middle = if has_middle { (at - self.log_lower) / width - 0.5 } else { 0.0 };
            let (weight, log_factor) = density(at);
            weight * (log_factor + slope * cell as f64 + curve.curvature * off_middle.powi(2).min(0.25)).exp()
        });
        self.normalise();
        self.prior = self.weights;
        self.prior_variance = self.variance;
    }

    /// Scales the weights to add up to 1, and updates the moments.
    fn normalise(&mut self) {
        let all: f64 = self.weights.iter().sum();
        self.weights =
            self.weights.map(|weight| if all.is_normal() { weight / all } else { 1.0 / CELLS as f64 });
        let cells = || self.values.iter().zip(&self.weights);
        self.mean = cells().map(|(value, weight)| value * weight).sum();
        let between: f64 = cells().map(|(value, weight)| (value - self.mean).powi(2) * weight).sum();
        // A value is uniform within its cell, which adds a twelfth of the squared width.
        self.variance = between + (self.mean * self.step).powi(2) / 12.0;
    }

    /// Exponential tilting: multiplies the prior by `exp(tilt * value)`, taken relative to the greatest such
    /// factor so that none overflows.
    fn tilt(&mut self, tilt: f64) {
        let peak = self.values[if tilt > 0.0 { CELLS - 1 } else { 0 }];
        self.weights =
            std::array::from_fn(|cell| self.prior[cell] * (tilt * (self.values[cell] - peak)).exp());
        self.normalise();
    }

    /// Truncates the weights to this range, unless nothing would be left.
    fn truncate(&mut self, from: f64, to: f64) {
        let kept: [f64; CELLS] = std::array::from_fn(|cell| {
            let value = self.values[cell];
            let width = value * self.step;
            self.weights[cell] * ((value - from).min(to - value) / width + 0.5).clamp(0.0, 1.0)
        });
        if kept.iter().sum::<f64>() > 1e-9 {
            self.weights = kept;
        }
    }

    /// The prior density at `value`, averaged over a range of this width.
    fn prior_around(&self, value: f64, width: f64) -> f64 {
        let cell_of =
            |value: f64| ((value.max(USABLE.start).ln() - self.start) / self.step).clamp(0.0, CELLS as f64);
        let (from, to) = (cell_of(value - width / 2.0), cell_of(value + width / 2.0));
        let cells = self.prior.iter().enumerate().take(to as usize + 1).skip(from as usize);
        cells.map(|(cell, prior)| prior * (to.min(cell as f64 + 1.0) - from.max(cell as f64))).sum::<f64>()
            / width
    }

    /// Multiplies the weights by a Gaussian likelihood, widened by the error of the grid itself.
    fn apply_gaussian(&mut self, centre: f64, variance: f64) {
        let variance = variance + (centre * self.step).powi(2) / 6.0;
        for (weight, value) in self.weights.iter_mut().zip(&self.values) {
            *weight *= (-0.5 * (value - centre).powi(2) / variance).exp();
        }
        self.normalise();
    }

    /// The logarithms of the grid's two ends.
    pub fn span(&self) -> (f64, f64) {
        (self.start, self.start + self.step * CELLS as f64)
    }

    /// The weights' CDF over logarithms, linear within each cell.
    pub fn cdf(&self) -> impl Fn(f64) -> f64 {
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

/// Adds up `each` over all requests.
pub fn total(buckets: &[Bucket], each: impl Fn(&Bucket) -> f64) -> f64 {
    buckets.iter().map(|bucket| bucket.count as f64 * each(bucket)).sum()
}

/// How the true sum differs from what the weights predict.
struct SumError {
    /// The true sum less the expected one.
    residual: f64,
    variance: f64,
}

impl SumError {
    fn of(buckets: &[Bucket], sum: f64) -> Self {
        Self {
            residual: sum - total(buckets, |bucket| bucket.mean),
            variance: total(buckets, |bucket| bucket.variance),
        }
    }
}

/// Tilts all buckets alike until their expected sum is close to `sum`, by Newton's method with bisection
/// where a step leaves the bracket. Returns the error that remains.
fn tilt_towards(buckets: &mut [Bucket], sum: f64) -> SumError {
    let mut tilt = 0.0;
    let mut too_low = f64::NEG_INFINITY;
    let mut too_high = f64::INFINITY;
    let mut error = SumError::of(buckets, sum);
    for _ in 0..MAX_TILT_ITERATIONS {
        if error.residual * error.residual < TILT_TOLERANCE * TILT_TOLERANCE * error.variance {
            break;
        }
        if error.residual > 0.0 {
            too_low = tilt;
        } else {
            too_high = tilt;
        }
        let next = tilt + error.residual / error.variance;
        tilt = if too_low < next && next < too_high { next } else { (too_low + too_high) / 2.0 };
        for bucket in buckets.iter_mut() {
            bucket.tilt(tilt);
        }
        error = SumError::of(buckets, sum);
    }
    error
}

/// Turns each bucket's prior into one request's posterior, given the sum of all. After tilting, the sum of
/// the other requests is taken to be normal: a value is as likely as it is that the others make up the rest.
pub fn condition(buckets: &mut [Bucket], sum: f64, requests: f64) {
    if requests == 2.0 && condition_pair(buckets, sum) {
        return;
    }
    let SumError { residual, variance } =
        if requests > 1.0 { tilt_towards(buckets, sum) } else { SumError::of(buckets, sum) };
    let least = total(buckets, |bucket| bucket.lower);
    let most = total(buckets, |bucket| bucket.upper.min(sum));
    for bucket in buckets {
        if requests > 1.0 {
            // The others' bounds limit what they can add up to.
            bucket.truncate(sum - (most - bucket.upper.min(sum)), sum - (least - bucket.lower));
        }
        let others = (variance - bucket.variance).max(0.0);
        bucket.apply_gaussian(
            bucket.mean + residual * bucket.variance / variance,
            OTHERS_VARIANCE_FACTOR * others,
        );
    }
}

/// Corrects the bias of an open top bucket, whose long tail the normal approximation cuts off. Its grid is
/// scaled to take up the residual, in proportion to its share of the sum's variance.
pub fn correct_open_top(buckets: &mut [Bucket], sum: f64) {
    let residual = sum - total(buckets, |bucket| bucket.mean);
    let variance = total(buckets, |bucket| bucket.prior_variance);
    if let Some(top) = buckets.last_mut()
        && top.upper.is_infinite()
    {
        let factor = 1.0 + residual * top.prior_variance / variance / top.mean;
        top.start += factor.clamp(1.0 / MAX_TOP_CORRECTION, MAX_TOP_CORRECTION).ln();
    }
}

/// The exact posterior for two requests, each of which is the sum less the other. Returns false, and changes
/// nothing, if the priors rule the sum out.
fn condition_pair(buckets: &mut [Bucket], sum: f64) -> bool {
    let posterior = |own: &Bucket, other: &Bucket| -> [f64; CELLS] {
        std::array::from_fn(|cell| {
            own.prior[cell] * other.prior_around(sum - own.values[cell], own.values[cell] * own.step)
        })
    };
    let (Some(first), Some(last)) = (buckets.first(), buckets.last()) else { return false };
    let weights = [posterior(first, last), posterior(last, first)];
    if !weights.iter().all(|weights| weights.iter().sum::<f64>().is_normal()) {
        return false;
    }
    for (bucket, weights) in buckets.iter_mut().zip(weights) {
        bucket.weights = weights;
        bucket.normalise();
    }
    true
}
