//! A histogram's refined values, beside what the server's own buckets prove about them.

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};

use super::rank_limits::{Domain, RankLimits};
use super::stats::{QuantileRank, Stats, find_rank, finite, mean_of};
use crate::model::{Bounds, Exponential, Histogram};

/// The field names are keys of the JSON report.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HistogramStats {
    pub count: u64,
    /// `server`, or `derived` where it is composed from other metrics or from spans.
    pub source: String,
    pub sum: Option<f64>,
    #[serde(flatten)]
    pub stats: Stats,
    pub bounds: Option<ProvenRanges>,
    /// The server's buckets that hold a value, ascending. Only [`Distribution::stats_with_shape`] fills it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buckets: Vec<CountedRange>,
    /// The estimates of percentiles 0 to 100, likewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub percentiles: Vec<Option<f64>>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct CountedRange {
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub count: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProvenRanges {
    pub median: ProvenRange,
    pub min: ProvenRange,
    pub max: ProvenRange,
    pub p90: ProvenRange,
    pub p99: ProvenRange,
}

/// The range that the server's buckets confine a statistic to.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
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
    domain: Domain,
    partner: Option<Box<Partner>>,
    /// Every quantile needs them. Whatever changes another field empties this.
    extremes: OnceCell<Option<(f64, f64)>>,
}

/// Another latency of the same requests, which this one's estimates must not cross.
#[derive(Debug, Clone)]
struct Partner {
    values: Distribution,
    is_shorter: bool,
    /// How many values of the longer latency may have none in the shorter.
    unmatched: u64,
}

impl Distribution {
    pub fn new(refined: Exponential, server: Option<Histogram>, unit: &str) -> Self {
        let is_count = unit.starts_with('{') && unit.ends_with('}');
        let (min_whole, domain) = match unit {
            "{token}" => (Some(1.0), Domain::Whole(0.0)),
            // A request asks for at least one.
            "{sequence}" => (Some(1.0), Domain::Whole(1.0)),
            _ if is_count => (Some(0.0), Domain::Whole(0.0)),
            _ => (None, Domain::Real),
        };
        Self { refined, server, min_whole, domain, partner: None, extremes: OnceCell::new() }
    }

    /// Keeps the estimates of two latencies in order, where each request has `shorter` at most `longer`.
    /// The k-th smallest of the one is then at most the k-th smallest of the other, if they are of the same
    /// requests. Up to `unmatched` requests are in `longer` alone.
    pub fn keep_ordered(shorter: &mut Self, longer: &mut Self, unmatched: u64) {
        let unmatched = unmatched.max(longer.count().saturating_sub(shorter.count()));
        shorter.set_partner(None);
        longer.set_partner(Some(Partner { values: shorter.clone(), is_shorter: true, unmatched }));
        shorter.set_partner(Some(Partner { values: longer.clone(), is_shorter: false, unmatched }));
    }

    fn set_partner(&mut self, partner: Option<Partner>) {
        self.partner = partner.map(Box::new);
        self.extremes = OnceCell::new();
    }

    /// Adds another engine's values. Of the servers' buckets, only the bounds that both have are kept.
    pub fn add(&mut self, other: &Self) {
        self.refined.add(&other.refined);
        self.set_partner(None);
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
            Some(min) if value > 0.0 || self.domain == Domain::Whole(min) => value.round().max(min),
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

    /// Estimates the value of this rank. Values are taken to be spread evenly over their refined bucket. The
    /// estimate is kept on its side of any partner, and then within what the server's buckets and sum allow.
    fn value_at(&self, rank: u64) -> Option<f64> {
        if self.count() == 1 && rank == 0 && self.sum().is_some() {
            return self.sum();
        }
        let buckets = self.refined.buckets().map(|(lower, upper, count)| ((lower, upper, count), count));
        let ((lower, upper, count), place) = find_rank(buckets, rank)?;
        let mut value = self.rounded(lower + (upper - lower) * (place as f64 + 0.5) / count as f64);
        match self.partner.as_deref() {
            Some(Partner { values, is_shorter: true, unmatched }) => {
                value = value.max(values.value_at(rank.saturating_sub(*unmatched)).unwrap_or(value));
            }
            Some(Partner { values, unmatched, .. }) => {
                value = value.min(values.fitted_at(rank.saturating_add(*unmatched)).unwrap_or(value));
            }
            None => {}
        }
        Some(self.limited(rank, value))
    }

    fn limited(&self, rank: u64, value: f64) -> f64 {
        let limits = self.server.as_ref().and_then(|server| RankLimits::of(server, self.domain).at(rank));
        limits.map_or(value, |(least, most)| value.max(least).min(most))
    }

    fn extremes(&self) -> Option<(f64, f64)> {
        *self.extremes.get_or_init(|| self.fit_extremes())
    }

    /// The smallest and the greatest value, moved until the others can lie between them and make up the sum.
    /// The greatest is the rougher estimate, so it gives way first.
    fn fit_extremes(&self) -> Option<(f64, f64)> {
        let last = self.count().checked_sub(1)?;
        let (min, max) = (self.value_at(0)?, self.value_at(last)?);
        let Some(sum) = self.sum().filter(|_| last > 0) else { return Some((min, max)) };
        let between = |value: f64, least: f64, most: f64| match self.domain {
            Domain::Real => value.max(least).min(most),
            Domain::Whole(_) => value.max(least.ceil()).min(most.floor()),
        };
        let others = last as f64;
        let min = self.limited(0, between(min, min, sum / self.count() as f64));
        let max = self.limited(last, between(max, (sum - min) / others, sum - others * min));
        let min = self.limited(0, between(min, sum - others * max, (sum - max) / others));
        Some((min.min(max), max))
    }

    /// As `value_at`, and in agreement with the extremes.
    fn fitted_at(&self, rank: u64) -> Option<f64> {
        let (min, max) = self.extremes()?;
        match rank {
            0 => Some(min),
            _ if rank == self.count() - 1 => Some(max),
            _ => Some(self.value_at(rank)?.max(min).min(max)),
        }
    }

    fn quantile(&self, q: f64) -> Option<f64> {
        QuantileRank::new(q, self.count())?.interpolate(|rank| self.fitted_at(rank))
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

    /// Takes each refined bucket's values at the estimate of its middle one.
    fn standard_deviation(&self) -> Option<f64> {
        let mut below = 0u64;
        let mut values = Vec::new();
        for (_, _, count) in self.refined.buckets() {
            values.push((self.value_at(below.saturating_add(count / 2))?, count as f64));
            below = below.saturating_add(count);
        }
        let count = self.count() as f64;
        let mean = values.iter().map(|(value, times)| value * times).sum::<f64>() / count;
        let squares = values.iter().map(|(value, times)| (value - mean).powi(2) * times);
        finite((squares.sum::<f64>() / count).sqrt())
    }

    pub fn stats(&self) -> HistogramStats {
        let mean = mean_of(&self.refined.totals);
        let (min, max) = self.extremes().unzip();
        // The Bhatia-Davis inequality: the widest spread that these extremes allow around this mean.
        let widest = || Some(((max? - mean?) * (mean? - min?)).sqrt());
        let stats = Stats {
            mean,
            median: self.quantile(0.5),
            std: self.standard_deviation().map(|std| std.min(widest().unwrap_or(std))),
            min,
            max,
            p90: self.quantile(0.9),
            p99: self.quantile(0.99),
        };
        HistogramStats {
            count: self.count(),
            source: if self.server.is_some() { "server" } else { "derived" }.to_owned(),
            sum: self.sum(),
            stats,
            bounds: self.proven_ranges(),
            buckets: Vec::new(),
            percentiles: Vec::new(),
        }
    }

    /// With enough to draw the distribution, or to bound any percentile.
    pub fn stats_with_shape(&self) -> HistogramStats {
        let mut buckets = Vec::new();
        let mut below = 0u64;
        for &count in self.server.iter().flat_map(|server| &server.counts).filter(|count| **count > 0) {
            let range = self.bucket(below);
            buckets.extend(range.map(|ProvenRange { lower, upper, .. }| CountedRange {
                lower,
                upper,
                count,
            }));
            below = below.saturating_add(count);
        }
        let percentiles = (0..=100).map(|percent| self.quantile(f64::from(percent) / 100.0)).collect();
        HistogramStats { buckets, percentiles, ..self.stats() }
    }

    /// The least and the most values that can be at or under `limit`, by the server's buckets.
    pub fn proven_within(&self, limit: f64) -> Option<(u64, u64)> {
        let server = self.server.as_ref()?;
        let up_to = |buckets: usize| server.counts.iter().take(buckets).copied().fold(0, u64::saturating_add);
        let wholly_under = server.bounds.partition_point(|bound| *bound <= limit);
        Some((up_to(wholly_under), up_to(server.bucket_of(limit) + 1)))
    }

    /// How many values are at or under `limit`, by linear interpolation in the refined buckets, kept
    /// within what the server's prove.
    pub fn estimated_within(&self, limit: f64) -> f64 {
        let part = |(lower, upper, count): (f64, f64, u64)| {
            count as f64 * if upper <= limit { 1.0 } else { ((limit - lower) / (upper - lower)).max(0.0) }
        };
        let (least, most) = self.proven_within(limit).unwrap_or((0, self.count()));
        self.refined.buckets().map(part).sum::<f64>().max(least as f64).min(most as f64)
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

    /// Has the server's view of `truth`, and refined values that are `guesses`.
    fn misplaced(truth: &[f64], guesses: &[f64], bounds: &[f64], unit: &str) -> Distribution {
        let exact = Distribution::of(truth, bounds, unit);
        let refined = Distribution::of(guesses, bounds, unit).refined;
        Distribution { refined: Exponential { totals: exact.refined.totals, ..refined }, ..exact }
    }

    #[test]
    fn whatever_the_estimates_each_figure_fits_some_whole_numbers_with_these_buckets_and_this_sum() {
        const BOUNDS: [f64; 3] = [1.0, 2.0, 5.0];
        let mut random = fastrand::Rng::with_seed(3);
        // Every ascending list of four numbers from 1 to 16, which covers any with a sum of up to 19.
        let digits = |code: u32| [12, 8, 4, 0].map(|shift| f64::from((code >> shift & 15) + 1));
        let lists: Vec<[f64; 4]> = (0..1 << 16).map(digits).filter(|list| list.is_sorted()).collect();
        let lists: Vec<_> = lists.into_iter().filter(|list| list.iter().sum::<f64>() <= 19.0).collect();
        let as_served = |list: &[f64; 4]| {
            (list.map(|value| BOUNDS.partition_point(|bound| *bound < value)), list.iter().sum::<f64>())
        };
        for truth in &lists {
            let served = as_served(truth);
            let alike: Vec<_> = lists.iter().filter(|list| as_served(list) == served).collect();
            let guesses = [(); 4].map(|()| random.f64() * f64::from(random.u8(..20)));
            let values = misplaced(truth, &guesses, &BOUNDS, "{sequence}");
            for rank in 0..4 {
                let estimate = values.value_at(rank as u64).unwrap();
                assert!(alike.iter().any(|list| list[rank] == estimate), "{truth:?} {rank} {estimate}");
            }
            let Stats { min, max, std, .. } = values.stats().stats;
            let [min, max, std] = [min, max, std].map(Option::unwrap);
            assert!(alike.iter().any(|list| list[0] == min) && alike.iter().any(|list| list[3] == max));
            assert!((3.0 * min + max..=min + 3.0 * max).contains(&served.1), "{truth:?} {min} {max}");
            assert!(std <= (max - min) / 2.0 + 1e-9);
        }
    }

    #[test]
    fn choices_of_one_or_three_are_given_as_such() {
        let truth = [[1.0; 132].as_slice(), &[3.0; 11]].concat();
        let guesses = [[0.0; 2].as_slice(), &[1.0; 130], &[2.2; 8], &[4.9; 3]].concat();
        let stats = misplaced(&truth, &guesses, &[1.0, 2.0, 5.0, 10.0], "{sequence}").stats().stats;
        assert_eq!([stats.min, stats.median, stats.p99, stats.max], [1.0, 1.0, 3.0, 3.0].map(Some));
    }

    #[test]
    fn no_duration_is_estimated_below_the_first_token_of_its_rank_or_against_the_sum() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let count = random.usize(1..12);
            let mut draw = |scale: f64| (0..count).map(|_| random.f64() * scale).collect::<Vec<_>>();
            let ttfts = draw(0.6);
            let durations: Vec<f64> = ttfts.iter().zip(draw(0.05)).map(|(ttft, rest)| ttft + rest).collect();
            let mut ttft = misplaced(&ttfts, &draw(0.6), &[0.02, 0.1, 0.25, 0.5], "s");
            let mut duration = misplaced(&durations, &draw(0.6), &[0.3, 0.5], "s");
            Distribution::keep_ordered(&mut ttft, &mut duration, 0);
            let [(first, _), (min, max)] = [&ttft, &duration].map(|values| values.extremes().unwrap());
            let (others, sum) = (count as f64 - 1.0, duration.sum().unwrap());
            assert!(others * min + max <= sum + 1e-9 && sum <= min + others * max + 1e-9, "{durations:?}");
            assert!(first <= min + 1e-9, "{ttfts:?} {durations:?}");
            for rank in 0..count as u64 {
                let [first, whole] = [&ttft, &duration].map(|values| values.value_at(rank).unwrap());
                assert!(first <= whole + 1e-9, "{ttfts:?} {durations:?} {rank}");
                assert!(whole * (count as u64 - rank) as f64 <= duration.sum().unwrap() + 1e-9);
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
