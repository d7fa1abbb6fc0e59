//! Places one interval's requests within their buckets.
//!
//! A request is taken to come from a bell in log space ([`bell`]), bent by what the series has
//! shown of its own shape ([`shape`]). Each occupied bucket is cut into cells with those weights,
//! which the interval's exact sum then tilts and narrows ([`cells`]). The weights become whole
//! requests so that rounding never adds up ([`ledger`]).

mod bell;
mod cells;
mod ledger;
mod shape;
#[cfg(test)]
mod tests;

use std::cell::Cell;

use crate::state::record;
use bell::{Bell, Bells};
use cells::{Bucket, Lean};
use ledger::Ledger;
use shape::{Detail, Outline};

/// Steps an offset through 0 to 1 as evenly as any number can.
pub(super) const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
/// Bounds and means outside this range are no measurements, and would overflow.
const USABLE: std::ops::Range<f64> = 1e-30..1e30;
/// How far a sum may miss what its buckets allow, by rounding alone.
const ROUNDING: f64 = 1e-6;
/// Values whose variance is below this share of their square are all one; more than the top is not believed.
const DOUBTS: std::ops::Range<f64> = 1e-8..4.0;

thread_local! {
    /// Room to work in, shared by all series.
    static BUCKETS: Cell<Vec<Bucket>> = const { Cell::new(Vec::new()) };
}

/// What one series has taught us about its shape.
#[derive(Debug, Clone, Default)]
pub struct Placer {
    bells: Bells,
    outline: Outline,
    detail: Detail,
    ledger: Ledger,
}

impl Placer {
    /// Calls `emit(value, times)` so that bucket `j` gets exactly `counts[j]` values inside it.
    /// A sum that the buckets cannot have, as from a scrape caught mid-update, is ignored.
    pub fn place(
        &mut self,
        bounds: &[f64],
        counts: &[u64],
        mut sum: Option<f64>,
        emit: &mut impl FnMut(f64, u64),
    ) {
        let mut buckets = BUCKETS.take();
        buckets.clear();
        for (index, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            let (lower, upper) = edges(bounds, index);
            if upper > USABLE.start && lower < USABLE.end && lower < upper {
                buckets.push(Bucket::new(index, lower.max(0.0), upper, count));
            } else {
                let value = if upper.is_finite() { upper } else { lower.next_up().min(f64::MAX) };
                sum = sum.map(|sum| sum - value * count as f64);
                emit(value, count);
            }
        }
        match buckets.as_slice() {
            [] => {}
            [only] if only.lower == 0.0 && sum.is_some_and(|sum| sum == 0.0) => emit(0.0, only.count),
            _ => self.estimate(bounds, &mut buckets, sum, emit),
        }
        BUCKETS.set(buckets);
    }

    /// Hands out requests that no bucket confines. `doubt` is their variance, over the squared mean.
    pub fn spread(&mut self, mean: f64, doubt: f64, requests: u64, emit: &mut impl FnMut(f64, u64)) {
        if !(doubt >= DOUBTS.start && USABLE.contains(&mean)) {
            return emit(mean, requests);
        }
        let bell = Bell::around(mean.ln(), doubt.min(DOUBTS.end).ln_1p().sqrt());
        let mut bucket = Bucket::new(0, 0.0, f64::INFINITY, requests);
        bucket.cut_between(bell.reach());
        bucket.weigh(Lean::default(), |at| (bell.density(at), 0.0));
        self.ledger.hand_out(&bucket, emit);
    }

    fn estimate(
        &mut self,
        bounds: &[f64],
        buckets: &mut [Bucket],
        sum: Option<f64>,
        emit: &mut impl FnMut(f64, u64),
    ) {
        let requests = total(buckets, |_| 1.0);
        let (least, most) = (total(buckets, |it| it.lower), total(buckets, |it| it.upper));
        let possible = least * (1.0 - ROUNDING)..=most * (1.0 + ROUNDING);
        let sum = sum.filter(|sum| possible.contains(sum) && USABLE.contains(&(sum / requests)));
        let likely_sum = sum.unwrap_or_else(|| total(buckets, Bucket::middle));

        let bell = self.bells.fit(buckets, requests, likely_sum / requests, sum.is_some());
        self.outline.learn(bounds, buckets, &bell, requests);
        let is_compact = buckets.iter().all(|bucket| bell.reaches(bucket));
        for bucket in buckets.iter_mut() {
            bucket.cut((likely_sum - least).max(0.0), is_compact.then(|| bell.reach()));
            let lean = self.outline.lean(bucket.index);
            bucket.weigh(lean, |at| (bell.density(at), self.detail.at(at)));
        }
        if let Some(sum) = sum {
            cells::condition(buckets, sum, requests);
            self.detail.learn(buckets, bell.centre);
            cells::settle_top(buckets, sum);
        }
        if let ([only], Some(sum), true) = (&*buckets, sum, requests == 1.0) {
            return emit(only.inside(sum), 1);
        }
        buckets.iter().for_each(|bucket| self.ledger.hand_out(bucket, emit));
    }
}

/// The bounds of bucket `index`. The first starts at 0.
pub(super) fn edges(bounds: &[f64], index: usize) -> (f64, f64) {
    let lower = index.checked_sub(1).and_then(|below| bounds.get(below).or(bounds.last()));
    (lower.copied().unwrap_or(0.0), bounds.get(index).copied().unwrap_or(f64::INFINITY))
}

/// Adds up `each` over all requests.
fn total(buckets: &[Bucket], each: impl Fn(&Bucket) -> f64) -> f64 {
    buckets.iter().map(|bucket| bucket.count as f64 * each(bucket)).sum()
}

impl From<&Placer> for record::Placer {
    fn from(placer: &Placer) -> Self {
        Self {
            fit: (&placer.bells).into(),
            bucket_counts: placer.outline.buckets.as_slice().into(),
            first_bin: placer.detail.first,
            bins: placer.detail.bins.as_slice().into(),
            rounding_carry: placer.ledger.owed.iter().map(|owed| owed.cast_unsigned()).collect(),
        }
    }
}

impl From<record::Placer> for Placer {
    fn from(stored: record::Placer) -> Self {
        Self {
            bells: stored.fit.into(),
            outline: Outline { buckets: stored.bucket_counts.into() },
            detail: Detail { first: stored.first_bin, bins: stored.bins.into() },
            ledger: Ledger { owed: stored.rounding_carry.into_iter().map(u8::cast_signed).collect() },
        }
    }
}
