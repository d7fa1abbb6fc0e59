//! A server's histogram as the input of a recipe or a correction.

use crate::model::Histogram;

/// What one histogram gained in an interval.
#[derive(Debug, Clone, Copy)]
pub struct Measured<'a> {
    pub gained: &'a Histogram,
    /// The cumulative count on the page. Two families of the same requests are in step when theirs are equal.
    pub server_count: u64,
}

impl Measured<'_> {
    /// For a histogram of output lengths: how many requests are known to have had at most one token.
    pub(super) fn one_token_requests(&self) -> u64 {
        let Histogram { bounds, counts, totals } = self.gained;
        // Without a bucket for them, only a mean of one token or less shows such requests.
        if totals.sum().is_some_and(|tokens| tokens <= totals.count as f64) && bounds.first() != Some(&1.0) {
            return totals.count;
        }
        let short = bounds.iter().zip(counts).filter(|(bound, _)| **bound < 2.0);
        short.fold(0, |all, (_, count)| all.saturating_add(*count))
    }

    /// The interval's sum, or 0 if the server gave no usable one.
    pub(super) fn sum(&self) -> f64 {
        self.gained.totals.sum().unwrap_or_default()
    }
}
