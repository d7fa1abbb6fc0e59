//! Gauges: one value for a model's engines at each scrape, and statistics over many scrapes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stats::{QuantileRank, Stats, find_rank, finite};
use crate::schema::Recognition;

/// Percentiles are exact up to this many different values. Beyond it, neighbours share a bin.
const MAX_BINS: usize = 2048;

/// Merges the values that a gauge has at one scrape, by the schema's `merge` rule for that metric.
/// A gauge that no schema maps takes the greatest, as it does in the engine.
pub fn merge_gauge(
    recognition: &Recognition,
    metric: &str,
    values: impl IntoIterator<Item = f64>,
) -> Option<f64> {
    recognition.merge_of(metric).combine(values)
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GaugeStats {
    pub samples: u64,
    #[serde(flatten)]
    pub stats: Stats,
}

/// A gauge's samples, each of the same weight, in bounded memory.
///
/// The mean and the variance follow Welford's online algorithm. For percentiles, samples are binned by
/// their leading bits, and one more bit is dropped whenever there are too many bins.
#[derive(Debug, Default)]
pub struct GaugeSamples {
    count: u64,
    mean: f64,
    squared_deviations: f64,
    range: Option<(f64, f64)>,
    /// Each bin's first sample, which represents it, and how many samples it holds.
    bins: BTreeMap<i64, (f64, u64)>,
    dropped_bits: u32,
}

/// An integer that sorts as the number does.
fn sort_key(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl GaugeSamples {
    pub fn add(&mut self, value: f64) {
        self.add_moments(1, value, 0.0, (value, value));
        self.add_to_bin(value, 1);
        self.limit_bins();
    }

    pub fn merge(&mut self, other: &Self) {
        let Some(range) = other.range else { return };
        self.add_moments(other.count, other.mean, other.squared_deviations, range);
        for &(value, times) in other.bins.values() {
            self.add_to_bin(value, times);
        }
        self.limit_bins();
    }

    fn add_moments(&mut self, count: u64, mean: f64, squared_deviations: f64, (least, most): (f64, f64)) {
        self.count += count;
        let from_mean = (mean - self.mean) * count as f64;
        self.mean += from_mean / self.count as f64;
        self.squared_deviations += squared_deviations + from_mean * (mean - self.mean);
        self.range = Some(self.range.map_or((least, most), |(min, max)| (min.min(least), max.max(most))));
    }

    fn limit_bins(&mut self) {
        while self.bins.len() > MAX_BINS {
            self.dropped_bits += 1;
            for (value, times) in std::mem::take(&mut self.bins).into_values() {
                self.add_to_bin(value, times);
            }
        }
    }

    fn add_to_bin(&mut self, value: f64, times: u64) {
        let (_, count) = self.bins.entry(sort_key(value) >> self.dropped_bits).or_insert((value, 0));
        *count += times;
    }

    fn quantile(&self, q: f64) -> Option<f64> {
        let value_at = |rank| find_rank(self.bins.values().copied(), rank).map(|(value, _)| value);
        finite(QuantileRank::new(q, self.count)?.interpolate(value_at)?)
    }

    /// `None` without a sample.
    pub fn stats(&self) -> Option<GaugeStats> {
        let (min, max) = self.range?;
        let stats = Stats {
            mean: finite(self.mean),
            median: self.quantile(0.5),
            std: finite((self.squared_deviations.max(0.0) / self.count as f64).sqrt()),
            min: Some(min),
            max: Some(max),
            p90: self.quantile(0.9),
            p99: self.quantile(0.99),
        };
        Some(GaugeStats { samples: self.count, stats })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_are_those_of_prometheus() {
        let mut samples = GaugeSamples::default();
        let mut others = GaugeSamples::default();
        [1.0, 1.0].into_iter().for_each(|value| samples.add(value));
        [1.0, 0.09375, 1.0].into_iter().for_each(|value| others.add(value));
        samples.merge(&others);
        let stats = samples.stats().unwrap().stats;
        assert!((stats.mean.unwrap() - 0.81875).abs() < 1e-12 && (stats.std.unwrap() - 0.3625).abs() < 1e-12);
        assert_eq!([stats.median, stats.min, stats.max, stats.p90], [1.0, 0.09375, 1.0, 1.0].map(Some));
    }

    #[test]
    fn a_long_run_keeps_few_values_and_close_percentiles() {
        let mut samples = GaugeSamples::default();
        let mut random = fastrand::Rng::with_seed(1);
        let mut values: Vec<f64> = (0..100_000).map(|_| random.f64() * 1.1 - 0.1).collect();
        for value in &values {
            samples.add(*value);
        }
        assert!(samples.bins.len() <= MAX_BINS);
        values.sort_by(f64::total_cmp);
        for q in [0.01, 0.5, 0.9, 0.99] {
            let truth = crate::sim::percentile(&values, q).unwrap();
            assert!((samples.quantile(q).unwrap() / truth - 1.0).abs() < 0.016, "{q}");
        }
        assert_eq!(samples.range, Some((values[0], values[99_999])));
    }
}
