//! Request-level latency from coarse buckets. See `docs/latency.md`.

mod compose;
mod correct;
mod gaps;
mod held;
mod ladder;
mod place;
mod refined;
mod stages;

pub use compose::{Composer, Measured};
pub use correct::{OneTokenZeros, remove_infinite};
pub use gaps::Size;
pub use held::{COUNTED_LATER, Claim, Interval, Requests};
pub use refined::{Placed, Refined};

/// Values, each with how many requests had it.
pub type Runs = Vec<(f64, u64)>;

fn sum_of(runs: &[(f64, u64)]) -> f64 {
    runs.iter().map(|(value, times)| value * *times as f64).sum()
}

fn count_of(runs: &[(f64, u64)]) -> u64 {
    runs.iter().fold(0, |count, run| count.saturating_add(run.1))
}

fn scaled_to(mut runs: Runs, sum: f64) -> Runs {
    let factor = sum / sum_of(&runs);
    if factor.is_finite() && factor >= 0.0 {
        runs.iter_mut().for_each(|run| run.0 *= factor);
    }
    runs
}
