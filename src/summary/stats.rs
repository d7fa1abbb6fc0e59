//! The statistics that gauges and histograms share, and the rank arithmetic behind their quantiles.

use serde::{Deserialize, Serialize};

use crate::model::Totals;

/// Descriptive statistics of some values. The field names are keys of the JSON report.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub mean: Option<f64>,
    pub median: Option<f64>,
    /// The population standard deviation.
    pub std: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
}

impl Stats {
    /// The fields, in the order of their declaration.
    pub fn to_array(self) -> [Option<f64>; 7] {
        [self.mean, self.median, self.std, self.min, self.max, self.p90, self.p99]
    }
}

pub(super) fn finite(number: f64) -> Option<f64> {
    number.is_finite().then_some(number)
}

/// A histogram's exact mean. `None` if it is empty, or its sum is unknown.
pub(super) fn mean_of(totals: &Totals) -> Option<f64> {
    finite(totals.sum()? / totals.count as f64)
}

/// Where a quantile lies among sorted values: at rank `q(n - 1)`, counted from 0, as in NumPy's default.
pub(super) struct QuantileRank {
    pub below: u64,
    pub above: u64,
    /// How far it lies from `below` towards `above`.
    fraction: f64,
}

impl QuantileRank {
    /// `None` if there are no values.
    pub fn new(q: f64, count: u64) -> Option<Self> {
        let last = count.checked_sub(1)?;
        let rank = q * last as f64;
        Some(Self {
            below: (rank as u64).min(last),
            above: (rank.ceil() as u64).min(last),
            fraction: rank.fract(),
        })
    }

    /// Interpolates linearly between the values at the two ranks.
    pub fn interpolate(&self, value_at: impl Fn(u64) -> Option<f64>) -> Option<f64> {
        let below = value_at(self.below)?;
        let above = value_at(self.above)?;
        Some(below + (above - below) * self.fraction)
    }
}

/// Among groups of values, each with its count, finds the group that holds `rank`, and the rank within it.
pub(super) fn find_rank<T>(groups: impl IntoIterator<Item = (T, u64)>, mut rank: u64) -> Option<(T, u64)> {
    for (group, count) in groups {
        if rank < count {
            return Some((group, rank));
        }
        rank -= count;
    }
    None
}
