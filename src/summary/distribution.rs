//! A histogram's refined values, beside what the server's own buckets prove about them.

use serde::Serialize;

use super::stats::{QuantileRank, Stats, find_rank, finite, mean_of};
use crate::model::{Bounds, Exponential, Histogram};

/// The field names are keys of the JSON report.
#[derive(Debug, Clone, Serialize)]
pub struct HistogramStats {
    pub count: u64,
    /// `server`, or `derived` where it is composed from other metrics or from spans.
    pub source: &'static str,
    pub sum: Option<f64>,
    #[serde(flatten)]
    pub stats: Stats,
    pub bounds: Option<ProvenRanges>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ProvenRanges {
    pub median: ProvenRange,
    pub min: ProvenRange,
    pub max: ProvenRange,
    pub p90: ProvenRange,
    pub p99: ProvenRange,
}

/// The range that the server's buckets confine a statistic to.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct ProvenRange {
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub beyond_top: bool,
}

#[derive(Debug, Clone)]
pub struct Distribution {
    refined: Exponential,
    /// `None` where any part is derived, since no bucket of the server's then proves anything.
    server: Option<Histogram>,
    /// `Some` if the values are whole numbers: the least that a positive estimate is rounded to.
    /// That is 1 for tokens, where 0.4 stands for one token and not for none.
    min_whole: Option<f64>,
}

impl Distribution {
    pub fn new(refined: Exponential, server: Option<Histogram>, unit: &str) -> Self {
        let is_count = unit.starts_with('{') && unit.ends_with('}');
        let min_whole = match unit {
            "{token}" => Some(1.0),
            _ if is_count => Some(0.0),
            _ => None,
        };
        Self { refined, server, min_whole }
    }

    /// Adds another engine's values. Of the servers' buckets, only the bounds that both have are kept.
    pub fn add(&mut self, other: &Self) {
        self.refined.add(&other.refined);
        self.server = self.server.as_ref().zip(other.server.as_ref()).map(|(ours, theirs)| {
            let shared: Bounds =
                ours.bounds.iter().copied().filter(|bound| theirs.bounds.contains(bound)).collect();
            let mut both = ours.with_bounds(&shared);
            both.add(theirs);
            both
        });
    }

    pub fn count(&self) -> u64 {
        self.refined.totals.count
    }

    pub fn sum(&self) -> Option<f64> {
        self.refined.totals.sum()
    }

    /// The refined values, ascending, each with how often it occurs.
    pub fn values(&self) -> impl Iterator<Item = (f64, u64)> {
        self.refined.buckets().map(|(lower, upper, count)| (self.rounded((lower + upper) / 2.0), count))
    }

    fn rounded(&self, value: f64) -> f64 {
        match self.min_whole {
            Some(min) if value > 0.0 => value.round().max(min),
            _ => value,
        }
    }

    /// The server's bucket that holds the value of this rank.
    fn bucket(&self, rank: u64) -> Option<ProvenRange> {
        let Histogram { bounds, counts, .. } = self.server.as_ref()?;
        let (index, _) = find_rank(counts.iter().copied().enumerate(), rank)?;
        let upper = bounds.get(index).copied();
        let lower = match index.checked_sub(1) {
            Some(before) => bounds.get(before).copied(),
            None => upper.is_none_or(|upper| upper >= 0.0).then_some(0.0),
        };
        Some(ProvenRange { lower, upper, beyond_top: upper.is_none() })
    }

    /// Estimates the value of this rank. Values are taken to be spread evenly over their refined bucket,
    /// and the estimate is clamped to the server's bucket.
    fn value_at(&self, rank: u64) -> Option<f64> {
        if self.count() == 1 && self.sum().is_some() {
            return self.sum();
        }
        let buckets = self.refined.buckets().map(|(lower, upper, count)| ((lower, upper, count), count));
        let ((lower, upper, count), place) = find_rank(buckets, rank)?;
        let value = self.rounded(lower + (upper - lower) * (place as f64 + 0.5) / count as f64);
        let Some(ProvenRange { lower, upper, .. }) = self.bucket(rank) else { return Some(value) };
        let min = match lower {
            // A bucket leaves out its lower bound, so the next whole number is the least that it holds.
            Some(lower) if self.min_whole.is_some() && lower > 0.0 => lower.floor() + 1.0,
            Some(lower) => lower,
            None => f64::MIN,
        };
        Some(value.max(min).min(upper.unwrap_or(f64::MAX)))
    }

    fn quantile(&self, q: f64) -> Option<f64> {
        QuantileRank::new(q, self.count())?.interpolate(|rank| self.value_at(rank))
    }

    fn proven(&self, q: f64) -> Option<ProvenRange> {
        let rank = QuantileRank::new(q, self.count())?;
        Some(ProvenRange { lower: self.bucket(rank.below)?.lower, ..self.bucket(rank.above)? })
    }

    fn proven_ranges(&self) -> Option<ProvenRanges> {
        Some(ProvenRanges {
            median: self.proven(0.5)?,
            min: self.proven(0.0)?,
            max: self.proven(1.0)?,
            p90: self.proven(0.9)?,
            p99: self.proven(0.99)?,
        })
    }

    fn standard_deviation(&self) -> Option<f64> {
        if self.count() == 0 {
            return None;
        }
        let count = self.count() as f64;
        let mean = self.values().map(|(value, times)| value * times as f64).sum::<f64>() / count;
        let squares = self.values().map(|(value, times)| (value - mean).powi(2) * times as f64);
        finite((squares.sum::<f64>() / count).sqrt())
    }

    pub fn stats(&self) -> HistogramStats {
        let mean = mean_of(&self.refined.totals);
        let stats = Stats {
            mean,
            median: self.quantile(0.5),
            std: self.standard_deviation(),
            // The mean is exact, and the extremes lie on either side of it.
            min: self.quantile(0.0).map(|min| min.min(mean.unwrap_or(min))),
            max: self.quantile(1.0).map(|max| max.max(mean.unwrap_or(max))),
            p90: self.quantile(0.9),
            p99: self.quantile(0.99),
        };
        HistogramStats {
            count: self.count(),
            source: if self.server.is_some() { "server" } else { "derived" },
            sum: self.sum(),
            stats,
            bounds: self.proven_ranges(),
        }
    }

    /// The least and the most values that can be at or under `limit`, by the server's buckets.
    pub fn proven_within(&self, limit: f64) -> Option<(u64, u64)> {
        let server = self.server.as_ref()?;
        let up_to = |buckets: usize| server.counts.iter().take(buckets).copied().fold(0, u64::saturating_add);
        let wholly_under = server.bounds.partition_point(|bound| *bound <= limit);
        Some((up_to(wholly_under), up_to(server.bucket_of(limit) + 1)))
    }

    /// How many values are at or under `limit`, by linear interpolation in the refined buckets.
    pub fn estimated_within(&self, limit: f64) -> f64 {
        let part = |(lower, upper, count): (f64, f64, u64)| {
            count as f64 * if upper <= limit { 1.0 } else { ((limit - lower) / (upper - lower)).max(0.0) }
        };
        self.refined.buckets().map(part).sum()
    }
}

#[cfg(test)]
impl Distribution {
    /// As if every value had been placed exactly.
    pub fn of(values: &[f64], bounds: &[f64], unit: &str) -> Self {
        let mut refined = Exponential::default();
        let mut server = Histogram::empty(bounds.into());
        for value in values {
            refined.place(*value, 1);
            server.place(*value, 1);
        }
        let totals = crate::model::Totals::new(values.len() as u64, Some(values.iter().sum()));
        refined.totals = totals;
        server.totals = totals;
        Self::new(refined, Some(server), unit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proven_bounds_hold_both_the_truth_and_the_estimate() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let mut values: Vec<f64> = (0..random.usize(1..40)).map(|_| random.f64() * 4.0).collect();
            let cut = random.usize(..values.len());
            let mut both = Distribution::of(&values[..cut], &[0.3, 0.5, 1.0, 3.0], "s");
            both.add(&Distribution::of(&values[cut..], &[0.5, 1.0, 2.0, 3.0], "s"));
            values.sort_by(f64::total_cmp);
            for q in [0.0, 0.5, 0.9, 0.99, 1.0] {
                let truth = crate::sim::percentile(&values, q).unwrap();
                let proven = both.proven(q).unwrap();
                let range = proven.lower.unwrap()..=proven.upper.unwrap_or(f64::MAX);
                let estimate = both.quantile(q).unwrap();
                assert!(range.contains(&truth) && range.contains(&estimate), "{q} {values:?}");
                assert!((estimate / truth - 1.0).abs() < 0.05);
                assert!(proven.beyond_top || truth <= 3.0);
            }
        }
    }

    #[test]
    fn an_empty_histogram_has_no_figures() {
        let stats = Distribution::of(&[], &[1.0], "s").stats();
        assert_eq!(stats.stats.to_array(), [None; 7]);
        assert!(stats.bounds.is_none());
    }
}
