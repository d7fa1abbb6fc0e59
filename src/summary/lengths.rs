//! What a histogram of token counts proves about its shortest and longest request.

use super::rank_limits::{Domain, RankLimits};
use super::stats::{finite, mean_of};
use crate::model::Histogram;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LengthBounds {
    pub requests: u64,
    pub mean: Option<f64>,
    /// No request was shorter.
    pub min: f64,
    /// No request was longer. `None` if nothing limits it.
    pub max: Option<f64>,
}

impl LengthBounds {
    /// `None` without a request.
    pub fn of(histogram: &Histogram) -> Option<Self> {
        let limits = RankLimits::of(histogram, Domain::Whole(0.0));
        let requests = histogram.totals.count;
        let (min, _) = limits.at(0)?;
        let (_, max) = limits.at(requests.checked_sub(1)?)?;
        Some(Self { requests, mean: mean_of(&histogram.totals), min, max: finite(max) })
    }

    /// Whether the bounds meet, so that every request had that very length.
    pub fn is_exact(&self) -> bool {
        self.max == Some(self.min)
    }
}
