//! Takes out of a TPOT histogram the requests that have no TPOT.

use std::mem::take;

use super::measured::Measured;
use crate::model::{Histogram, Totals};
use crate::state::record;

/// If the two families' counts still differ after this many scrapes without a request, neither is catching
/// up.
const MAX_QUIET_SCRAPES: u8 = 3;

/// Removes the requests beyond the top bound if the sum shows that infinities are among them.
/// Returns how many.
pub fn remove_infinite(interval: &mut Histogram) -> u64 {
    if interval.totals.sum().is_some() {
        return 0;
    }
    let removed = interval.counts.last_mut().map_or(0, take);
    if removed > 0 {
        interval.totals = Totals::new(interval.totals.count.saturating_sub(removed), None);
    }
    removed
}

/// Removes the 0 that a server records for each one-token request. The output-length histogram
/// says how many there were, but may say so a scrape earlier or later.
#[derive(Debug, Clone, Default)]
pub struct OneTokenZeros {
    /// One-token requests whose zeros may be yet to come.
    owed: u64,
    /// Zeros that were removed because the sum was 0, before the length histogram counted their requests.
    removed_early: u64,
    /// Values of the lowest bucket that wait until the two families are in step.
    withheld: u64,
    /// Scrapes in a row without a new TPOT value.
    quiet_scrapes: u8,
}

impl OneTokenZeros {
    /// `server_count` is the count that the server shows for the TPOT histogram.
    pub fn remove(&mut self, interval: &mut Histogram, server_count: u64, lengths: Option<Measured>) {
        let arrived = interval.totals.count;
        let sum = interval.totals.sum();
        let Some(lowest) = interval.counts.first_mut() else { return };
        let others = arrived.saturating_sub(*lowest);
        let lengths_count = lengths.map_or(server_count, |lengths| lengths.server_count);
        self.quiet_scrapes = if arrived == 0 { self.quiet_scrapes.saturating_add(1) } else { 0 };

        self.owed = self.owed.saturating_add(lengths.map_or(0, |lengths| lengths.one_token_requests()));
        if sum == Some(0.0) {
            self.removed_early = self.removed_early.saturating_add(take(lowest));
        }
        // With a sum above 0 and no other bucket in use, at least one value of the lowest is no zero.
        let not_zero = u64::from(others == 0 && sum.is_some_and(|sum| sum > 0.0)).min(*lowest);
        let mut possible_zeros = (*lowest - not_zero).saturating_add(take(&mut self.withheld));
        // Only the requests that one family has counted and the other has not can still be undecided.
        let lead = |count: u64, other| {
            if self.quiet_scrapes < MAX_QUIET_SCRAPES { count.saturating_sub(other) } else { 0 }
        };
        let ahead = lead(server_count, lengths_count);
        let behind = lead(lengths_count, server_count);
        let already_removed = self.owed.min(self.removed_early);
        self.removed_early = (self.removed_early - already_removed).min(ahead);
        // Zeros that cannot be still to come must be among these, and are removed.
        possible_zeros = possible_zeros.saturating_sub((self.owed - already_removed).saturating_sub(behind));
        self.owed = (self.owed - already_removed).min(behind);
        self.withheld = possible_zeros.min((ahead - self.removed_early).saturating_add(self.owed));

        *lowest = (possible_zeros - self.withheld).saturating_add(not_zero);
        interval.totals = Totals::new(lowest.saturating_add(others), sum);
    }
}

impl From<&OneTokenZeros> for record::OneTokenZeros {
    fn from(zeros: &OneTokenZeros) -> Self {
        Self {
            owed: zeros.owed,
            removed_early: zeros.removed_early,
            withheld: zeros.withheld,
            quiet_scrapes: zeros.quiet_scrapes.into(),
        }
    }
}

impl From<record::OneTokenZeros> for OneTokenZeros {
    fn from(stored: record::OneTokenZeros) -> Self {
        Self {
            owed: stored.owed,
            removed_early: stored.removed_early,
            withheld: stored.withheld,
            quiet_scrapes: record::saturating_u8(stored.quiet_scrapes),
        }
    }
}
