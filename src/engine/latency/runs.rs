//! Run-length encoded values, which keep the work independent of the number of requests.

/// Values, each with how many requests had it.
pub type Runs = Vec<(f64, u64)>;

pub fn sum_of(runs: &[(f64, u64)]) -> f64 {
    runs.iter().map(|(value, times)| value * *times as f64).sum()
}

pub fn count_of(runs: &[(f64, u64)]) -> u64 {
    runs.iter().fold(0, |count, (_, times)| count.saturating_add(*times))
}

/// Multiplies the values by one factor so that they add up to `sum`, if there is such a factor.
pub fn scaled_to(mut runs: Runs, sum: f64) -> Runs {
    let factor = sum / sum_of(&runs);
    if factor.is_finite() && factor >= 0.0 {
        for (value, _) in &mut runs {
            *value *= factor;
        }
    }
    runs
}

/// The next term of the golden-ratio low-discrepancy sequence, from 0 to 1. It takes the place of a random
/// number in sampling from runs: it covers the range more evenly, and the same scrapes always give the same
/// result.
pub fn next_phase(phase: f64) -> f64 {
    const GOLDEN_RATIO_CONJUGATE: f64 = 0.618_033_988_749_895;
    (phase + GOLDEN_RATIO_CONJUGATE).fract()
}
