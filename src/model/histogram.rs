//! Histograms with explicit bounds.

use std::sync::Arc;

use super::{Nanos, prefetch};

/// Finite upper bounds, ascending.
pub type Bounds = Arc<[f64]>;

/// Most comparisons are between clones, which need no look at the numbers.
pub fn same_bounds(a: &[f64], b: &[f64]) -> bool {
    std::ptr::eq(a, b) || a == b
}

/// One request's value, with the IDs that link it to its trace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Exemplar {
    pub value: f64,
    pub time: Nanos,
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
}

/// A histogram's count and sum.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub count: u64,
    pub(crate) known_sum: f64,
    /// How many values came with an unusable sum, such as NaN. Counting them lets later deltas have a sum
    /// again.
    pub(crate) unsummed: u64,
    /// How many of those have an estimate, and its sum. Once sums are usable again, they are imputed at the
    /// mean of the other values.
    pub(crate) estimated_count: u64,
    pub(crate) estimated_sum: f64,
}

impl Totals {
    pub fn new(count: u64, sum: Option<f64>) -> Self {
        match sum.filter(|sum| sum.is_finite()) {
            Some(known_sum) => Self { count, known_sum, ..Self::default() },
            None => Self { count, unsummed: count, ..Self::default() },
        }
    }

    /// `None` while some values have neither a sum nor an estimate.
    pub fn sum(&self) -> Option<f64> {
        let sum = self.known_sum + self.estimated_sum;
        (self.unsummed == self.estimated_count && sum.is_finite()).then_some(sum)
    }

    pub fn add(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.known_sum += other.known_sum;
        self.unsummed = self.unsummed.saturating_add(other.unsummed);
        self.estimated_count = self.estimated_count.saturating_add(other.estimated_count);
        self.estimated_sum += other.estimated_sum;
        if self.unsummed > self.estimated_count && other.count > other.unsummed && other.sum().is_some() {
            let mean = self.known_sum / self.count.saturating_sub(self.unsummed).max(1) as f64;
            self.estimated_sum += mean * (self.unsummed - self.estimated_count) as f64;
            self.estimated_count = self.unsummed;
        }
    }

    /// Whether these counts add up to `count`.
    pub fn covers<'a>(&self, counts: impl IntoIterator<Item = &'a u64>) -> bool {
        counts.into_iter().fold(0, |all: u64, count| all.saturating_add(*count)) == self.count
    }

    pub(super) fn since(&self, earlier: &Self) -> Option<Self> {
        // A saturated count no longer equals the sum of its buckets.
        if self.count == u64::MAX {
            return None;
        }
        Some(Self {
            count: self.count.checked_sub(earlier.count)?,
            known_sum: self.known_sum - earlier.known_sum,
            unsummed: self.unsummed.saturating_sub(earlier.unsummed),
            estimated_count: 0,
            estimated_sum: 0.0,
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Histogram {
    pub bounds: Bounds,
    /// One for each bound, then one for what lies beyond the last. Not cumulative.
    pub counts: Vec<u64>,
    pub totals: Totals,
}

impl Histogram {
    pub fn empty(bounds: Bounds) -> Self {
        Self { counts: vec![0; bounds.len() + 1], bounds, totals: Totals::default() }
    }

    /// Whether its invariants hold. A histogram from the state folder is checked with this.
    pub fn is_sound(&self) -> bool {
        self.has_sound_bounds() && self.totals.covers(&self.counts)
    }

    pub fn has_sound_bounds(&self) -> bool {
        self.counts.len() == self.bounds.len() + 1
            && self.bounds.iter().all(|bound| bound.is_finite())
            && self.bounds.is_sorted_by(|lower, upper| lower < upper)
    }

    pub fn prefetch(&self) {
        prefetch(&self.bounds);
        prefetch(&self.counts);
    }

    pub fn bucket_of(&self, value: f64) -> usize {
        self.bounds.partition_point(|bound| *bound < value)
    }

    /// Counts a value in its bucket; the caller keeps `totals`.
    pub fn place(&mut self, value: f64, times: u64) {
        let bucket = self.bucket_of(value);
        if let Some(count) = self.counts.get_mut(bucket) {
            *count = count.saturating_add(times);
        }
    }

    /// Adds `other`. Where bounds differ, each of its buckets goes under the first bound known
    /// to hold all of it, so no count at a bound is overstated.
    pub fn add(&mut self, other: &Self) {
        self.add_counts(&other.bounds, &other.counts, &other.totals);
    }

    pub fn add_counts(&mut self, bounds: &[f64], counts: &[u64], totals: &Totals) {
        if same_bounds(&self.bounds, bounds) {
            for (count, more) in self.counts.iter_mut().zip(counts) {
                *count = count.saturating_add(*more);
            }
        } else {
            for (upper, count) in bounds.iter().chain(&[f64::INFINITY]).zip(counts) {
                self.place(*upper, *count);
            }
        }
        self.totals.add(totals);
    }

    pub fn with_bounds(&self, bounds: &Bounds) -> Self {
        let mut moved = Self::empty(bounds.clone());
        moved.add(self);
        moved
    }

    pub fn clear(&mut self) {
        self.counts.fill(0);
        self.totals = Totals::default();
    }

    /// What was added after `earlier`. `None` if the count has fallen or is saturated.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let totals = self.totals.since(&earlier.totals)?;
        let mut counts = self.counts.clone();
        subtract(&mut counts, &earlier.with_bounds(&self.bounds).counts);
        Some(Self { bounds: self.bounds.clone(), counts, totals })
    }

    /// The bucket that holds quantile `q`, as (lower, upper, share of the way through it).
    fn locate(&self, q: f64) -> Option<(f64, f64, f64)> {
        let rank = q * self.totals.count as f64;
        let mut below = 0.0;
        let mut lower = 0.0;
        for (upper, count) in self.bounds.iter().chain(&[f64::INFINITY]).zip(&self.counts) {
            let count = *count as f64;
            if count > 0.0 && below + count >= rank {
                return Some((lower, *upper, (rank - below) / count));
            }
            below += count;
            lower = *upper;
        }
        None
    }

    /// Quantile `q` as Prometheus reads it: linear interpolation within the bucket, and the top
    /// bound for anything beyond.
    pub fn quantile(&self, q: f64) -> Option<f64> {
        let (lower, upper, share) = self.locate(q)?;
        Some(if upper.is_finite() { lower + (upper - lower) * share } else { lower })
    }

    /// The bounds that quantile `q` provably lies between. The upper one may be infinite.
    pub fn quantile_bounds(&self, q: f64) -> Option<(f64, f64)> {
        self.locate(q).map(|(lower, upper, _)| (lower, upper))
    }
}

/// Takes `earlier` from `counts`, bucket by bucket. What a bucket lacks is taken from those above it, and
/// then from those below, so the difference always adds up to the difference of the totals.
pub(super) fn subtract(counts: &mut [u64], earlier: &[u64]) {
    let mut shortfall = 0u64;
    let mut take_from = |count: &mut u64, more: u64| {
        shortfall = shortfall.saturating_add(more);
        let taken = shortfall.min(*count);
        *count -= taken;
        shortfall -= taken;
    };
    for (count, then) in counts.iter_mut().zip(earlier) {
        take_from(count, *then);
    }
    for count in counts.iter_mut().rev() {
        take_from(count, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn histogram(bounds: &[f64], counts: &[u64], sum: Option<f64>) -> Histogram {
        let totals = Totals::new(counts.iter().sum(), sum);
        Histogram { bounds: bounds.into(), counts: counts.to_vec(), totals }
    }

    #[test]
    fn new_bounds_never_overstate_a_count() {
        let old = histogram(&[1.0, 2.5], &[3, 4, 5], Some(60.0));
        assert_eq!(old.with_bounds(&[0.3, 1.0, 2.0, 5.0].into()).counts, [0, 3, 0, 4, 5]);
    }

    #[test]
    fn a_difference_adds_up_even_when_a_bucket_shrank() {
        let now = histogram(&[1.0, 2.0], &[6, 2, 0], Some(9.0));
        let difference = now.since(&histogram(&[1.0, 2.0], &[1, 2, 1], Some(7.0))).unwrap();
        assert_eq!(difference, histogram(&[1.0, 2.0], &[4, 0, 0], Some(2.0)));
    }

    #[test]
    fn a_saturated_count_gives_no_difference() {
        let earlier = histogram(&[1.0], &[10, 0], None);
        let mut now = earlier.clone();
        now.add(&histogram(&[1.0], &[0, u64::MAX], None));
        assert_eq!(now.since(&earlier), None);
    }

    #[test]
    fn later_differences_have_a_sum_again_after_an_unusable_one() {
        let without_sum = histogram(&[1.0], &[1, 1], None);
        let mut now = without_sum.clone();
        now.add(&histogram(&[1.0], &[0, 0], Some(0.0)));
        assert_eq!(now.totals.sum(), None);
        now.add(&histogram(&[1.0], &[2, 0], Some(0.5)));
        assert_eq!(now.totals.sum(), Some(1.0), "the two without a sum count at the others' mean");
        assert_eq!(now.since(&without_sum).unwrap().totals.sum(), Some(0.5));
    }

    #[test]
    fn quantiles_follow_prometheus() {
        let fast = histogram(&[0.3], &[100, 0], Some(2.0));
        assert!((fast.quantile(0.99).unwrap() - 0.297).abs() < 1e-12);
        let slow = histogram(&[60.0], &[1, 9], None);
        assert_eq!(slow.quantile(0.5), Some(60.0));
        assert_eq!(slow.quantile_bounds(0.5), Some((60.0, f64::INFINITY)));
    }
}
