//! The baseline of a histogram's buckets and sum.

use super::evidence::{ResetEvidence, STALE_READ_SHARE};
use crate::model::{Bounds, Histogram, Totals, prefetch, same_bounds};
use crate::state::record;

/// A bucket that loses more than this share shows a restart, even if the count has caught up. With a
/// count of 100 both times, a first bucket of 80 and then of 39 is a reset; one of 40 is a stale read.
const RESTART_SHARE: f64 = 0.5;
/// A torn scrape can show one request in the wrong bucket, so a fall from 1 to 0 is no evidence.
const TOLERATED_LOSS: f64 = 1.0;

#[derive(Debug, Clone)]
pub struct Buckets {
    bounds: Bounds,
    /// One for each bound, then the count of all.
    cumulative: Vec<u64>,
    /// `None` for a histogram that shows none.
    sum: Option<f64>,
}

/// How a histogram's buckets compare with its last reading's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BucketChange {
    Consistent,
    /// A bucket lost some of its count.
    Dipped,
    /// A bucket lost most of its count, or the sum fell while the series was away.
    Fell,
    /// Lines are gone that will probably be back.
    LinesMissing,
}

impl Buckets {
    /// A baseline from which all of `reading` is gained.
    pub fn zero(reading: &Histogram) -> Self {
        Self { bounds: reading.bounds.clone(), cumulative: vec![0; reading.counts.len()], sum: Some(0.0) }
    }

    /// A baseline from which none of `reading` is gained.
    pub fn equal_to(reading: &Histogram, sum: Option<f64>) -> Self {
        Self { bounds: reading.bounds.clone(), cumulative: reading.counts.clone(), sum }
    }

    pub fn is_sound(&self) -> bool {
        self.cumulative.len() == self.bounds.len() + 1
    }

    pub fn prefetch(&self) {
        prefetch(&self.cumulative);
    }

    pub fn compare(&self, reading: &Histogram, sum: Option<f64>, evidence: &ResetEvidence) -> BucketChange {
        let lost_its_sum = self.sum.is_some() && (sum.is_none() || (evidence.may_be_cut && sum < self.sum));
        if lost_its_sum || (evidence.damaged && self.bounds.len() > reading.bounds.len()) {
            BucketChange::LinesMissing
        } else if evidence.interrupted && self.sum_fell(sum) {
            BucketChange::Fell
        } else if self.only_grew(reading) || !self.lost_share(reading, STALE_READ_SHARE) {
            BucketChange::Consistent
        } else if self.lost_share(reading, RESTART_SHARE) {
            BucketChange::Fell
        } else {
            BucketChange::Dipped
        }
    }

    fn sum_fell(&self, sum: Option<f64>) -> bool {
        let (Some(then), Some(now)) = (self.sum, sum) else { return false };
        let can_only_grow = self.bounds.first().is_some_and(|lowest| *lowest >= 0.0);
        can_only_grow && then.is_finite() && (0.0..then * (1.0 - STALE_READ_SHARE)).contains(&now)
    }

    /// The usual case, which is quick to check.
    fn only_grew(&self, reading: &Histogram) -> bool {
        same_bounds(&self.bounds, &reading.bounds)
            && self.cumulative.iter().zip(&reading.counts).all(|(then, now)| then <= now)
    }

    /// Whether any cumulative count lost more than this share.
    fn lost_share(&self, reading: &Histogram, share: f64) -> bool {
        self.at_common_bounds(reading)
            .any(|(then, now)| then.saturating_sub(now) as f64 > (then as f64 * share).max(TOLERATED_LOSS))
    }

    /// The baseline's count and the reading's, at each finite bound that both have.
    fn at_common_bounds<'a>(&'a self, reading: &'a Histogram) -> impl Iterator<Item = (u64, u64)> {
        self.bounds.iter().zip(&self.cumulative).enumerate().filter_map(|(index, (bound, then))| {
            let same_place = reading.bounds.get(index) == Some(bound);
            let at =
                if same_place { index } else { reading.bounds.iter().position(|other| other == bound)? };
            Some((*then, *reading.counts.get(at)?))
        })
    }

    /// Moves the baseline to the reading's bounds. A new bound is taken to have gained as much as the
    /// bound below it, so that none of its history counts as new.
    pub fn on_bounds_of(mut self, reading: &Histogram) -> Self {
        if !same_bounds(&self.bounds, &reading.bounds) {
            let mut moved = Vec::with_capacity(reading.counts.len());
            let mut gained = 0;
            for (index, now) in reading.counts.iter().enumerate() {
                let old_index = match reading.bounds.get(index) {
                    Some(upper) => self.bounds.iter().position(|old| old == upper),
                    None => Some(self.bounds.len()),
                };
                if let Some(then) = old_index.and_then(|at| self.cumulative.get(at)) {
                    gained = now.saturating_sub(*then);
                }
                moved.push(now.saturating_sub(gained));
            }
            self.cumulative = moved;
        }
        self.bounds = reading.bounds.clone();
        self
    }

    /// Replaces the cumulative counts in `reading` with each bucket's gain, and adds that to the baseline.
    pub fn advance(&mut self, reading: &mut Histogram, sum: Option<f64>) {
        // A torn scrape can show a request in a higher bucket than its own. No bucket may then
        // gain more than the one above it; what is held back comes with a later request.
        let mut ceiling = u64::MAX;
        for (now, then) in reading.counts.iter_mut().zip(&mut self.cumulative).rev() {
            ceiling = ceiling.min(now.saturating_sub(*then));
            *now = ceiling;
            *then = then.saturating_add(ceiling);
        }
        let mut count = 0;
        for gained in &mut reading.counts {
            let cumulative = *gained;
            *gained = cumulative.saturating_sub(count);
            count = cumulative;
        }
        // A sum that ran ahead of its count waits for it.
        let gained_sum = if count == 0 && self.sum.is_some_and(f64::is_finite) {
            Some(0.0)
        } else {
            std::mem::replace(&mut self.sum, sum).zip(sum).map(|(then, now)| now - then)
        };
        let may_fall = reading.bounds.first().is_some_and(|lowest| *lowest < 0.0);
        reading.totals = Totals::new(count, gained_sum.filter(|gained| may_fall || *gained >= 0.0));
    }
}

impl From<&Buckets> for record::Buckets {
    fn from(buckets: &Buckets) -> Self {
        Self { bounds: buckets.bounds.to_vec(), cumulative: buckets.cumulative.clone(), sum: buckets.sum }
    }
}

impl From<record::Buckets> for Buckets {
    fn from(stored: record::Buckets) -> Self {
        Self { bounds: stored.bounds.into(), cumulative: stored.cumulative, sum: stored.sum }
    }
}
