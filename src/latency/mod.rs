//! Request-level latency from coarse buckets. See `docs/latency.md`.

mod compose;
mod correct;
mod held;
mod ladder;
pub mod place;
mod refined;

pub use compose::{Composer, Measured};
pub use correct::{OneTokenZeros, remove_infinite};
pub use held::{Claim, Interval, Requests};
pub use refined::{Placed, Refined};

/// Values, each with how many requests had it.
pub type Runs = Vec<(f64, u64)>;

fn sum_of(runs: &[(f64, u64)]) -> f64 {
    runs.iter().map(|(value, times)| value * *times as f64).sum()
}

fn count_of(runs: &[(f64, u64)]) -> u64 {
    runs.iter().fold(0, |count, run| count.saturating_add(run.1))
}
