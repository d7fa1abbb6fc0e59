//! Takes out of a TPOT histogram the requests that have no TPOT.

use std::mem::take;

use super::Measured;
use crate::model::{Histogram, Totals};
use crate::state::record;

/// After this many scrapes with no news, two families that disagree are not just a scrape apart.
const PATIENCE: u8 = 3;

/// Removes the requests beyond the top bound if the sum shows that infinities are among them.
/// Returns how many.
pub fn remove_infinite(interval: &mut Histogram) -> u64 {
    let spoiled = interval.totals.sum().is_none();
    let removed = interval.counts.last_mut().filter(|_| spoiled).map_or(0, take);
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
    /// Zeros that a sum of 0 gave away before their lengths came.
    removed_early: u64,
    /// Values of the lowest bucket that wait until the two families are in step.
    withheld: u64,
    quiet_scrapes: u8,
}

impl OneTokenZeros {
    /// `server_count` is the count that the server shows for the TPOT histogram.
    pub fn remove(&mut self, interval: &mut Histogram, server_count: u64, lengths: Option<Measured>) {
        let (arrived, sum) = (interval.totals.count, interval.totals.sum());
        let Some(lowest) = interval.counts.first_mut() else { return };
        let others = arrived.saturating_sub(*lowest);
        let lengths_count = lengths.map_or(server_count, |lengths| lengths.server_count);
        self.quiet_scrapes = if arrived == 0 { self.quiet_scrapes.saturating_add(1) } else { 0 };

        self.owed = self.owed.saturating_add(lengths.map_or(0, |lengths| lengths.one_token_requests()));
        if sum == Some(0.0) {
            self.removed_early = self.removed_early.saturating_add(take(lowest));
        }
        // A sum above 0 is some real value's.
        let real = u64::from(others == 0 && sum.is_some_and(|sum| sum > 0.0)).min(*lowest);
        let mut suspects = (*lowest - real).saturating_add(take(&mut self.withheld));
        // Only requests that one family has and the other lacks can still be open.
        let open =
            |more: u64, fewer| if self.quiet_scrapes < PATIENCE { more.saturating_sub(fewer) } else { 0 };
        let (ahead, behind) = (open(server_count, lengths_count), open(lengths_count, server_count));
        let settled = self.owed.min(self.removed_early);
        self.removed_early = (self.removed_early - settled).min(ahead);
        suspects = suspects.saturating_sub((self.owed - settled).saturating_sub(behind));
        self.owed = (self.owed - settled).min(behind);
        self.withheld = suspects.min((ahead - self.removed_early).saturating_add(self.owed));

        *lowest = (suspects - self.withheld).saturating_add(real);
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
