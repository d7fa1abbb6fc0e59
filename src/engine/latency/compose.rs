//! Composes a latency that the server does not measure from those that it does.

use super::gaps::{Gaps, Life, Size, pin_down};
use super::place::{GOLDEN_RATIO, Placer};
use super::stages::Stages;
use super::{Runs, scaled_to};
use crate::model::time::seconds;
use crate::model::{Histogram, Nanos};
use crate::state::record;

/// How many scrapes one family may wait for another that describes the same requests.
const PATIENCE: u8 = 2;
/// Two families that differ by less than one request in this many need not wait for each other.
const NEGLIGIBLE: u64 = 100;
const SHAPE_STEPS: u64 = 32;
/// The means of more requests than this jump with the load, and say little of how requests differ.
const FEW: f64 = 12.0;

/// What one histogram gained in an interval.
#[derive(Debug, Clone, Copy)]
pub struct Measured<'a> {
    pub gained: &'a Histogram,
    /// The count that the server shows, which tells whether two families are in step.
    pub server_count: u64,
}

impl Measured<'_> {
    /// For a histogram of output lengths: the requests known to have decoded nothing.
    pub(super) fn one_token_requests(&self) -> u64 {
        let Histogram { bounds, counts, totals } = self.gained;
        if totals.sum().is_some_and(|tokens| tokens <= totals.count as f64) && bounds.first() != Some(&1.0) {
            return totals.count;
        }
        bounds
            .iter()
            .zip(counts)
            .filter(|(bound, _)| **bound < 2.0)
            .fold(0, |all, (_, n)| all.saturating_add(*n))
    }

    fn sum(&self) -> f64 {
        self.gained.totals.sum().unwrap_or_default()
    }
}

/// What a recipe carries from one scrape to the next.
#[derive(Debug, Clone, Default)]
pub struct Composer {
    requests: u64,
    time: f64,
    tokens: f64,
    waited: u8,
    gaps: Gaps,
    last_scrape: Nanos,
    stages: Stages,
    placer: Placer,
    phase: f64,
}

impl Composer {
    pub fn per_token(&mut self, time: Measured, lengths: Measured) -> Runs {
        let finished = lengths.gained.totals.count;
        self.requests = self.requests.saturating_add(finished.saturating_sub(lengths.one_token_requests()));
        self.tokens += (lengths.sum() - finished as f64).max(0.0);
        self.time += time.sum();
        if time.server_count.abs_diff(lengths.server_count) > self.requests / NEGLIGIBLE
            && self.waited < PATIENCE
        {
            self.waited += 1;
            return Runs::new();
        }
        self.waited = 0;
        let mean = self.time / self.tokens;
        if self.requests > 0 && !(mean.is_finite() && mean > 0.0) {
            return Runs::new();
        }
        (self.time, self.tokens) = (0.0, 0.0);
        let mut lives = self.gaps.lives(lengths.gained, Size::Tokens);
        pin_down(&mut lives, mean);
        lives.retain(|(life, _)| life.tpot.is_normal());
        // There may be no gaps, and requests that waited for their other family are not among these lengths.
        if lives.iter().fold(0, |all: u64, (_, times)| all.saturating_add(*times)) != self.requests {
            return self.take_all_around(mean);
        }
        self.requests = 0;
        self.spread(&lives)
    }

    /// Takes each scrape's gaps between tokens, before the recipes that use them.
    pub fn note_gaps(&mut self, gaps: Measured, now: Nanos) {
        let elapsed = seconds(now.saturating_sub(std::mem::replace(&mut self.last_scrape, now)).max(1));
        self.gaps.add(gaps.gained, elapsed);
    }

    /// `requests` holds one value for each finished request.
    pub fn recent_gaps(&mut self, requests: Measured, unit: Size) -> Runs {
        if unit == Size::Tokens && requests.one_token_requests() == requests.gained.totals.count {
            return Runs::new();
        }
        self.spread(&self.gaps.lives(requests.gained, unit))
    }

    fn spread(&mut self, lives: &[(Life, u64)]) -> Runs {
        let mut runs = Runs::new();
        for (life, requests) in lives {
            self.placer
                .spread(life.tpot, life.doubt, *requests, &mut |value, times| runs.push((value, times)));
        }
        runs
    }

    /// The last stage says how many requests there are. One that has no samples yet is `None`.
    pub fn sum(&mut self, stages: &[Option<Measured>], now: Nanos) -> Runs {
        self.stages.add_up(stages, now)
    }

    /// `quantiles` are (quantile, value), ascending. They shape the values, if there are any.
    pub fn mean(&mut self, time: f64, requests: f64, quantiles: &[(f64, f64)]) -> Runs {
        self.time += time;
        self.requests = self.requests.saturating_add(requests.round() as u64);
        if self.requests == 0 || self.time <= 0.0 {
            return Runs::new();
        }
        let time = std::mem::take(&mut self.time);
        if quantiles.is_empty() {
            return self.take_all_around(time / self.requests as f64);
        }
        let requests = std::mem::take(&mut self.requests);
        self.phase = (self.phase + GOLDEN_RATIO).fract();
        let steps = requests.min(SHAPE_STEPS);
        let step = |index: u64| {
            let times = requests / steps + u64::from(index < requests % steps);
            (shape_at(quantiles, (index as f64 + self.phase) / steps as f64), times)
        };
        scaled_to((0..steps).map(step).collect(), time)
    }

    /// Spreads the requests as far as the jumps between intervals' means suggest that they differ.
    fn take_all_around(&mut self, mean: f64) -> Runs {
        let (requests, mut runs) = (std::mem::take(&mut self.requests), Runs::new());
        let sum = mean * requests as f64;
        if !(sum > 0.0 && sum.is_finite()) {
            return runs;
        }
        let trust = (FEW / (FEW + requests as f64)).sqrt();
        self.placer
            .place(&[], &[requests], Some(sum), &mut |value, times| runs.push((value.powf(trust), times)));
        scaled_to(runs, sum)
    }
}

/// The value at quantile `q`. Summaries give only the upper half, so the lower mirrors it by ratio.
fn shape_at(quantiles: &[(f64, f64)], q: f64) -> f64 {
    let (Some(&(lowest, middle)), Some(&(_, top))) = (quantiles.first(), quantiles.last()) else {
        return 1.0;
    };
    let above = |q: f64| {
        let between = quantiles.iter().zip(quantiles.iter().skip(1)).find(|(_, upper)| q <= upper.0);
        between.map_or(top, |(a, b)| a.1 * (b.1 / a.1).powf((q - a.0) / (b.0 - a.0)))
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
