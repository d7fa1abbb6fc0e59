//! A gauge's samples, in bounded memory.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Seven, holding, ranks};

/// Percentiles are exact up to this many different values; beyond, neighbours are merged.
const MAX_DISTINCT: usize = 2048;

#[derive(Debug, Clone, Serialize)]
pub struct GaugeStats {
    pub samples: u64,
    pub mean: f64,
    pub median: f64,
    pub std: f64,
    pub min: f64,
    pub max: f64,
    pub p90: f64,
    pub p99: f64,
}

impl GaugeStats {
    pub fn seven(&self) -> Seven {
        [self.mean, self.median, self.std, self.min, self.max, self.p90, self.p99]
            .map(|figure| figure.is_finite().then_some(figure))
    }
}

#[derive(Debug, Default)]
pub struct Samples {
    count: u64,
    /// These two are Welford's.
    mean: f64,
    squares: f64,
    range: Option<(f64, f64)>,
    /// A sample that stands for each key, and how many it stands for.
    distinct: BTreeMap<i64, (f64, u64)>,
    dropped_bits: u32,
}

/// An integer that sorts as the number does.
fn ordinal(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl Samples {
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        let from_mean = value - self.mean;
        self.mean += from_mean / self.count as f64;
        self.squares += from_mean * (value - self.mean);
        self.range = Some(self.range.map_or((value, value), |(min, max)| (min.min(value), max.max(value))));
        self.keep(value, 1);
        while self.distinct.len() > MAX_DISTINCT {
            self.dropped_bits += 1;
            for (value, times) in std::mem::take(&mut self.distinct).into_values() {
                self.keep(value, times);
            }
        }
    }

    fn keep(&mut self, value: f64, times: u64) {
        self.distinct.entry(ordinal(value) >> self.dropped_bits).or_insert((value, 0)).1 += times;
    }

    fn quantile(&self, q: f64) -> Option<f64> {
        let (below, above, share) = ranks(q, self.count)?;
        let at = |rank| holding(self.distinct.values().copied(), rank).map(|found| found.0);
        Some(at(below)? + (at(above)? - at(below)?) * share)
    }

    pub fn stats(&self) -> Option<GaugeStats> {
        let (min, max) = self.range?;
        Some(GaugeStats {
            samples: self.count,
            mean: self.mean,
            median: self.quantile(0.5)?,
            std: (self.squares / self.count as f64).sqrt(),
            min,
            max,
            p90: self.quantile(0.9)?,
            p99: self.quantile(0.99)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_are_those_of_prometheus() {
        let mut samples = Samples::default();
        [0.09375, 1.0, 1.0, 1.0, 1.0].into_iter().for_each(|value| samples.add(value));
        let stats = samples.stats().unwrap();
        assert!((stats.mean - 0.81875).abs() < 1e-12 && (stats.std - 0.3625).abs() < 1e-12);
        assert_eq!([stats.median, stats.min, stats.max, stats.p90], [1.0, 0.09375, 1.0, 1.0]);
    }

    #[test]
    fn a_long_watch_keeps_few_values_and_close_percentiles() {
        let (mut samples, mut random) = (Samples::default(), fastrand::Rng::with_seed(1));
        let mut values: Vec<f64> = (0..100_000).map(|_| random.f64() * 1.1 - 0.1).collect();
        values.iter().for_each(|value| samples.add(*value));
        assert!(samples.distinct.len() <= MAX_DISTINCT);
        values.sort_by(f64::total_cmp);
        for q in [0.01, 0.5, 0.9, 0.99] {
            let truth = crate::sim::percentile(&values, q).unwrap();
            assert!((samples.quantile(q).unwrap() / truth - 1.0).abs() < 0.016, "{q}");
        }
        assert_eq!(samples.range, Some((values[0], values[99_999])));
    }
}
