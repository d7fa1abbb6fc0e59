//! Composes a latency that the server does not measure from those that it does.

use super::gaps::{Gaps, Size, TpotEstimate, condition_on_mean};
use super::measured::Measured;
use super::place::Placer;
use super::runs::{Runs, next_phase, scaled_to};
use super::stages::Stages;
use crate::model::Nanos;
use crate::model::time::seconds;
use crate::state::record;

/// How many scrapes one family may wait for another that describes the same requests.
const MAX_WAIT_SCRAPES: u8 = 2;
/// Two families that differ by less than one request in this many need not wait for each other.
const NEGLIGIBLE_ONE_IN: u64 = 100;
/// An interval's requests are drawn from a summary's quantiles in at most this many strata.
const MAX_STRATA: u64 = 32;
/// The mean of many requests varies with the load more than by chance, which overstates how much they differ.
/// So the variance of their logarithms is discounted: by half at this many requests.
const HALF_DISCOUNT_REQUESTS: f64 = 12.0;

/// What a recipe carries from one scrape to the next.
#[derive(Debug, Clone, Default)]
pub struct Composer {
    /// The requests that have no value yet, their time, and their tokens after the first.
    requests: u64,
    time: f64,
    tokens: f64,
    /// For how many scrapes they have waited for their other family.
    waited: u8,
    gaps: Gaps,
    last_scrape: Nanos,
    stages: Stages,
    placer: Placer,
    /// See [`next_phase`].
    phase: f64,
}

impl Composer {
    /// TPOT from histograms of decode time and output length. Their sums give the mean, and the gaps the
    /// spread.
    pub fn per_token(&mut self, time: Measured, lengths: Measured) -> Runs {
        let finished = lengths.gained.totals.count;
        self.requests = self.requests.saturating_add(finished.saturating_sub(lengths.one_token_requests()));
        self.tokens += (lengths.sum() - finished as f64).max(0.0);
        self.time += time.sum();
        if time.server_count.abs_diff(lengths.server_count) > self.requests / NEGLIGIBLE_ONE_IN
            && self.waited < MAX_WAIT_SCRAPES
        {
            self.waited += 1;
            return Runs::new();
        }
        self.waited = 0;
        let mean = self.time / self.tokens;
        if self.requests > 0 && !(mean.is_finite() && mean > 0.0) {
            return Runs::new();
        }
        self.time = 0.0;
        self.tokens = 0.0;
        let mut estimates = self.gaps.estimates(lengths.gained, Size::Tokens);
        condition_on_mean(&mut estimates, mean);
        estimates.retain(|(estimate, _)| estimate.tpot.is_normal());
        // The estimates fall short if the server reports no gaps, or if some requests are from an earlier
        // scrape.
        if estimates.iter().fold(0, |all: u64, (_, times)| all.saturating_add(*times)) != self.requests {
            return self.flush_around(mean);
        }
        self.requests = 0;
        self.spread(&estimates)
    }

    /// Takes each scrape's gaps between tokens, before the recipes that use them.
    pub fn note_gaps(&mut self, gaps: Measured, now: Nanos) {
        let elapsed = seconds(now.saturating_sub(std::mem::replace(&mut self.last_scrape, now)).max(1));
        self.gaps.add(gaps.gained, elapsed);
    }

    /// TPOT from the gaps alone. `requests` holds one value for each finished request.
    pub fn recent_gaps(&mut self, requests: Measured, unit: Size) -> Runs {
        if unit == Size::Tokens && requests.one_token_requests() == requests.gained.totals.count {
            return Runs::new();
        }
        self.spread(&self.gaps.estimates(requests.gained, unit))
    }

    fn spread(&mut self, estimates: &[(TpotEstimate, u64)]) -> Runs {
        let mut runs = Runs::new();
        for (estimate, requests) in estimates {
            self.placer.spread(estimate.tpot, estimate.relative_variance, *requests, &mut |value, times| {
                runs.push((value, times))
            });
        }
        runs
    }

    /// The sum of a request's stages. The last says how many requests there are. A stage that has no samples
    /// yet is `None`.
    pub fn sum(&mut self, stages: &[Option<Measured>], now: Nanos) -> Runs {
        self.stages.add_up(stages, now)
    }

    /// Values from a total time and a count. If there are `quantiles`, as ascending (quantile, value), the
    /// values are a stratified sample of that distribution, scaled to the total.
    pub fn mean(&mut self, time: f64, requests: f64, quantiles: &[(f64, f64)]) -> Runs {
        self.time += time;
        self.requests = self.requests.saturating_add(requests.round() as u64);
        if self.requests == 0 || self.time <= 0.0 {
            return Runs::new();
        }
        let time = std::mem::take(&mut self.time);
        if quantiles.is_empty() {
            return self.flush_around(time / self.requests as f64);
        }
        let requests = std::mem::take(&mut self.requests);
        self.phase = next_phase(self.phase);
        let strata = requests.min(MAX_STRATA);
        let stratum = |index: u64| {
            let times = requests / strata + u64::from(index < requests % strata);
            (interpolate_quantile(quantiles, (index as f64 + self.phase) / strata as f64), times)
        };
        scaled_to((0..strata).map(stratum).collect(), time)
    }

    /// Gives the pending requests values around `mean`, with the spread that the variation of past means
    /// implies.
    fn flush_around(&mut self, mean: f64) -> Runs {
        let requests = std::mem::take(&mut self.requests);
        let mut runs = Runs::new();
        let sum = mean * requests as f64;
        if !(sum > 0.0 && sum.is_finite()) {
            return runs;
        }
        let discount = (HALF_DISCOUNT_REQUESTS / (HALF_DISCOUNT_REQUESTS + requests as f64)).sqrt();
        self.placer
            .place(&[], &[requests], Some(sum), &mut |value, times| runs.push((value.powf(discount), times)));
        scaled_to(runs, sum)
    }
}

/// The value at quantile `q`, by log-linear interpolation. Summaries give only the upper half, so the lower
/// half is its reflection in logarithms.
fn interpolate_quantile(quantiles: &[(f64, f64)], q: f64) -> f64 {
    let (Some(&(lowest, middle)), Some(&(_, top))) = (quantiles.first(), quantiles.last()) else {
        return 1.0;
    };
    let above = |q: f64| {
        for (&(lower_q, lower), &(upper_q, upper)) in quantiles.iter().zip(quantiles.iter().skip(1)) {
            if q <= upper_q {
                return lower * (upper / lower).powf((q - lower_q) / (upper_q - lower_q));
            }
        }
        top
    };
    let value = if q >= lowest { above(q) } else { middle * middle / above(2.0 * lowest - q) };
    if value.is_finite() && value > 0.0 { value } else { middle }
}

impl From<&Composer> for record::Composer {
    fn from(composer: &Composer) -> Self {
        Self {
            requests: composer.requests,
            time: composer.time,
            tokens: composer.tokens,
            waited: composer.waited.into(),
            gaps: (&composer.gaps).into(),
            last_scrape: composer.last_scrape,
            stages: (&composer.stages).into(),
            placer: (&composer.placer).into(),
            phase: composer.phase,
        }
    }
}

impl From<record::Composer> for Composer {
    fn from(stored: record::Composer) -> Self {
        Self {
            requests: stored.requests,
            time: stored.time,
            tokens: stored.tokens,
            waited: record::saturating_u8(stored.waited),
            gaps: stored.gaps.into(),
            last_scrape: stored.last_scrape,
            stages: stored.stages.into(),
            placer: stored.placer.into(),
            phase: stored.phase,
        }
    }
}
