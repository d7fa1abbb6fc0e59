//! The bounds of the `explicit` and `compact` layouts. Dashboards depend on them, so they never change.
//!
//! Each list holds the servers' default bounds, where counts are then exact, and fills the gaps
//! with round numbers in nearly even ratios, most finely where real values lie.

use std::sync::LazyLock;

use crate::model::{Bounds, Descriptor, names};

#[rustfmt::skip]
const TTFT: [f64; 80] = [
    0.001, 0.0025, 0.005, 0.0063, 0.008, 0.01, 0.012, 0.0145, 0.017, 0.02, 0.0225, 0.025, 0.028, 0.032,
    0.036, 0.04, 0.045, 0.05, 0.06, 0.066, 0.073, 0.08, 0.09, 0.1, 0.115, 0.13, 0.15, 0.175, 0.2, 0.225,
    0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.57, 0.66, 0.75, 0.83, 0.91, 1.0, 1.15, 1.3, 1.5, 1.75, 2.0, 2.25,
    2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 5.7, 6.6, 7.5, 8.3, 9.1, 10.0, 11.5, 13.0, 15.0, 17.5, 20.0, 23.0, 26.0,
    30.0, 35.0, 40.0, 45.0, 52.0, 60.0, 70.0, 80.0, 113.0, 160.0, 320.0, 640.0, 2560.0,
];
#[rustfmt::skip]
const TPOT: [f64; 80] = [
    0.001, 0.00136, 0.00184, 0.0025, 0.0029, 0.0033, 0.0038, 0.0044, 0.005, 0.0054, 0.0058, 0.0063, 0.0068,
    0.0073, 0.0079, 0.0086, 0.0093, 0.01, 0.0109, 0.0118, 0.0128, 0.014, 0.0152, 0.0165, 0.0179, 0.0195,
    0.021, 0.023, 0.025, 0.027, 0.029, 0.031, 0.034, 0.037, 0.04, 0.043, 0.046, 0.05, 0.054, 0.059, 0.064,
    0.069, 0.075, 0.081, 0.087, 0.093, 0.1, 0.108, 0.118, 0.128, 0.138, 0.15, 0.165, 0.182, 0.2, 0.23, 0.26,
    0.3, 0.33, 0.36, 0.4, 0.45, 0.5, 0.61, 0.75, 1.0, 1.36, 1.84, 2.5, 3.5, 5.0, 6.1, 7.5, 10.0, 14.1, 20.0,
    28.0, 40.0, 57.0, 80.0,
];
#[rustfmt::skip]
const DURATION: [f64; 80] = [
    0.001, 0.0025, 0.005, 0.007, 0.01, 0.014, 0.02, 0.025, 0.032, 0.04, 0.05, 0.063, 0.08, 0.1, 0.125, 0.15,
    0.175, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.56, 0.63, 0.71, 0.8, 0.9, 1.0, 1.15, 1.3, 1.5, 1.65, 1.8,
    2.0, 2.25, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 5.7, 6.6, 7.5, 8.7, 10.0, 11.5, 13.0, 15.0, 16.5, 18.0, 20.0,
    23.0, 26.0, 30.0, 35.0, 40.0, 45.0, 50.0, 55.0, 60.0, 70.0, 80.0, 90.0, 105.0, 120.0, 150.0, 180.0,
    210.0, 240.0, 300.0, 380.0, 480.0, 680.0, 960.0, 1920.0, 3600.0, 7680.0,
];

const COMPACT_BOUNDS: u32 = 32;
// The first and last bound of the `compact` layout. Each range is that in which a latency is of interest: from
// the fastest that a GPU gives, to where no client is still waiting.
const COMPACT_TTFT: [f64; 2] = [0.01, 160.0];
const COMPACT_TPOT: [f64; 2] = [0.0025, 1.0];
const COMPACT_DURATION: [f64; 2] = [0.1, 480.0];
const COMPACT_SIZES: [f64; 2] = [1.0, 1e6];

const ADVISED_TTFT: [f64; 16] =
    [0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0];
const ADVISED_TPOT: [f64; 13] = [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5];
const ADVISED_DURATION: [f64; 14] =
    [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92];

/// The bounds that one metric is exported with.
pub struct MetricBounds {
    pub explicit: Bounds,
    pub compact: Bounds,
    /// The convention's bounds, for a derived histogram in the `server` layout.
    pub advised: Bounds,
}

impl MetricBounds {
    pub fn of(metric: &Descriptor) -> &'static Self {
        static FOR_TTFT: LazyLock<MetricBounds> =
            LazyLock::new(|| MetricBounds::new(&TTFT, COMPACT_TTFT, &ADVISED_TTFT));
        static FOR_TPOT: LazyLock<MetricBounds> =
            LazyLock::new(|| MetricBounds::new(&TPOT, COMPACT_TPOT, &ADVISED_TPOT));
        static FOR_DURATIONS: LazyLock<MetricBounds> =
            LazyLock::new(|| MetricBounds::new(&DURATION, COMPACT_DURATION, &ADVISED_DURATION));
        static FOR_SIZES: LazyLock<MetricBounds> =
            LazyLock::new(|| MetricBounds::new(&sizes(), COMPACT_SIZES, &sizes()));
        match metric.name.as_str() {
            names::TTFT => &FOR_TTFT,
            names::TPOT | names::INTER_TOKEN_LATENCY => &FOR_TPOT,
            _ if metric.unit == "s" => &FOR_DURATIONS,
            _ => &FOR_SIZES,
        }
    }

    fn new(explicit: &[f64], compact_range: [f64; 2], advised: &[f64]) -> Self {
        Self {
            explicit: explicit.into(),
            compact: in_even_ratios(explicit, compact_range),
            advised: advised.into(),
        }
    }
}

/// Divides the range in even ratios, and takes the nearest of `bounds` for each step. A quantile's relative error
/// is then about the same wherever it lies.
fn in_even_ratios(bounds: &[f64], [first, last]: [f64; 2]) -> Bounds {
    let nearest = |step: u32| {
        let ideal = first * (last / first).powf(f64::from(step) / f64::from(COMPACT_BOUNDS - 1));
        let distance = |bound: &f64| (bound / ideal).ln().abs();
        bounds.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b)))
    };
    let mut chosen: Vec<f64> = (0..COMPACT_BOUNDS).filter_map(nearest).collect();
    chosen.dedup();
    chosen.into()
}

/// Bounds for counts of tokens or bytes: ten a decade, from 1 to 8 million.
fn sizes() -> Vec<f64> {
    let decades = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6];
    let steps = [10.0, 12.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0, 80.0];
    decades.into_iter().flat_map(|decade| steps.map(|step| step * decade / 10.0)).collect()
}

/// The lower and upper bound of bucket `index`. The first starts at 0, and the last ends at infinity.
pub fn edges(bounds: &[f64], index: usize) -> (f64, f64) {
    let lower = index.checked_sub(1).and_then(|below| bounds.get(below).or(bounds.last()));
    (lower.copied().unwrap_or(0.0), bounds.get(index).copied().unwrap_or(f64::INFINITY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compact_bounds_are_at_most_32_of_the_explicit_ones() {
        for (name, unit) in [(names::TTFT, "s"), (names::TPOT, "s"), (names::DURATION, "s"), ("size", "By")] {
            let kind = crate::model::Kind::Histogram;
            let metric =
                Descriptor { name: name.into(), kind, unit: unit.into(), description: String::new() };
            let MetricBounds { explicit, compact, .. } = MetricBounds::of(&metric);
            assert!(compact.len() <= 32 && compact.is_sorted_by(|a, b| a < b), "{name}");
            assert!(compact.iter().all(|bound| explicit.contains(bound)), "{name}");
        }
    }

    #[test]
    fn explicit_bounds_ascend_and_include_the_advised_and_vllm_ones() {
        let vllm_ttft = [20.0, 40.0, 80.0, 160.0, 640.0, 2560.0];
        let vllm_tpot = [5.0, 7.5, 10.0, 20.0, 40.0, 80.0];
        let vllm_duration =
            [0.3, 0.5, 0.8, 1.0, 1.5, 2.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 40.0, 50.0, 60.0];
        let vllm_long = [120.0, 240.0, 480.0, 960.0, 1920.0, 7680.0];
        for (bounds, shared) in [
            (TTFT, [&ADVISED_TTFT[..], &vllm_ttft].concat()),
            (TPOT, [&ADVISED_TPOT[..], &vllm_tpot].concat()),
            (DURATION, [&vllm_duration[..], &vllm_long].concat()),
        ] {
            assert!(bounds.is_sorted_by(|a, b| a < b));
            assert!(shared.iter().all(|bound| bounds.contains(bound)));
        }
    }
}
