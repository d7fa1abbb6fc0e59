//! A histogram's refined values, beside what the server's own buckets prove about them.

use serde::Serialize;

use super::{Seven, holding, ranks};
use crate::model::{Bounds, Exponential, Histogram};

#[derive(Debug, Clone, Serialize)]
pub struct HistogramStats {
    pub count: u64,
    /// `server`, or `derived` where it is composed from other metrics or from spans.
    pub source: &'static str,
    pub sum: Option<f64>,
    pub mean: Option<f64>,
    pub median: Option<f64>,
    pub std: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub bounds: Option<ProvenRanges>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ProvenRanges {
    pub median: Proven,
    pub min: Proven,
    pub max: Proven,
    pub p90: Proven,
    pub p99: Proven,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Proven {
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub beyond_top: bool,
}

impl HistogramStats {
    pub fn seven(&self) -> Seven {
        [self.mean, self.median, self.std, self.min, self.max, self.p90, self.p99]
    }
}

#[derive(Debug, Clone)]
pub struct Distribution {
    refined: Exponential,
    /// `None` where any part is derived, since no bucket of the server's then proves anything.
    server: Option<Histogram>,
    /// Where the values are counts, the least that one is taken for unless it is known to be 0.
    least_whole: Option<f64>,
}

impl Distribution {
    pub fn new(refined: Exponential, server: Option<Histogram>, unit: &str) -> Self {
        let is_count = unit.starts_with('{') && unit.ends_with('}');
        Self { refined, server, least_whole: is_count.then_some(if unit == "{token}" { 1.0 } else { 0.0 }) }
    }

    /// Takes in another engine's. Only bounds that both have still prove something.
    pub fn add(&mut self, other: &Self) {
        self.refined.add(&other.refined);
        self.server = self.server.as_ref().zip(other.server.as_ref()).map(|(ours, theirs)| {
            let shared: Bounds =
                ours.bounds.iter().copied().filter(|it| theirs.bounds.contains(it)).collect();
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
        self.least_whole.filter(|_| value > 0.0).map_or(value, |least| value.round().max(least))
    }

    /// The server's bucket that holds the value of this rank.
    fn bucket(&self, rank: u64) -> Option<Proven> {
        let Histogram { bounds, counts, .. } = self.server.as_ref()?;
        let (index, _) = holding(counts.iter().copied().enumerate(), rank)?;
        let upper = bounds.get(index).copied();
        let lower = match index.checked_sub(1) {
            Some(before) => bounds.get(before).copied(),
            None => upper.is_none_or(|upper| upper >= 0.0).then_some(0.0),
        };
        Some(Proven { lower, upper, beyond_top: upper.is_none() })
    }

    fn value_at(&self, rank: u64) -> Option<f64> {
        if let Some(only) = self.sum().filter(|_| self.count() == 1) {
            return Some(only);
        }
        let ((lower, upper, count), place) = holding(self.refined.buckets().map(|it| (it, it.2)), rank)?;
        let value = self.rounded(lower + (upper - lower) * (place as f64 + 0.5) / count as f64);
        let Some(Proven { lower, upper, .. }) = self.bucket(rank) else { return Some(value) };
        // A bucket leaves out its lower bound, so the next whole number is the least that it holds.
        let least = lower
            .map(|lower| if self.least_whole.is_some() && lower > 0.0 { lower.floor() + 1.0 } else { lower });
        Some(value.max(least.unwrap_or(f64::MIN)).min(upper.unwrap_or(f64::MAX)))
    }

    fn quantile(&self, q: f64) -> Option<f64> {
        let (below, above, share) = ranks(q, self.count())?;
        let (below, above) = (self.value_at(below)?, self.value_at(above)?);
        Some(below + (above - below) * share)
    }

    fn proven(&self, q: f64) -> Option<Proven> {
        let (below, above, _) = ranks(q, self.count())?;
        Some(Proven { lower: self.bucket(below)?.lower, ..self.bucket(above)? })
    }

    fn proven_ranges(&self) -> Option<ProvenRanges> {
        let [median, min, max, p90, p99] = [0.5, 0.0, 1.0, 0.9, 0.99].map(|q| self.proven(q));
        Some(ProvenRanges { median: median?, min: min?, max: max?, p90: p90?, p99: p99? })
    }

    fn deviation(&self) -> Option<f64> {
        let count = (self.count() > 0).then_some(self.count() as f64)?;
        let mean = self.values().map(|(value, times)| value * times as f64).sum::<f64>() / count;
        let squares = self.values().map(|(value, times)| (value - mean).powi(2) * times as f64);
        Some((squares.sum::<f64>() / count).sqrt()).filter(|deviation| deviation.is_finite())
    }

    pub fn stats(&self) -> HistogramStats {
        let mean = self.sum().filter(|_| self.count() > 0).map(|sum| sum / self.count() as f64);
        HistogramStats {
            count: self.count(),
            source: if self.server.is_some() { "server" } else { "derived" },
            sum: self.sum(),
            mean,
            median: self.quantile(0.5),
            std: self.deviation(),
            // The mean is exact, and the extremes lie on either side of it.
            min: self.quantile(0.0).map(|min| min.min(mean.unwrap_or(min))),
            max: self.quantile(1.0).map(|max| max.max(mean.unwrap_or(max))),
            p90: self.quantile(0.9),
            p99: self.quantile(0.99),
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
        let (mut refined, mut server) = (Exponential::default(), Histogram::empty(bounds.into()));
        for value in values {
            refined.place(*value, 1);
            server.place(*value, 1);
        }
        let totals = crate::model::Totals::new(values.len() as u64, Some(values.iter().sum()));
        (refined.totals, server.totals) = (totals, totals);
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
                let (truth, proven) = (crate::sim::percentile(&values, q).unwrap(), both.proven(q).unwrap());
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
        assert_eq!(stats.seven(), [None; 7]);
        assert!(stats.bounds.is_none());
    }
}
