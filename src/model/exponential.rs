//! Base-2 exponential histograms of values that are not negative.

use super::Totals;
use super::histogram::subtract;

/// Buckets 2.2% wide.
const FINEST_SCALE: i32 = 5;
/// Ten doublings at the finest scale; a wider range halves the resolution.
const MAX_BUCKETS: i64 = 320;
/// No float lies more doublings than this from 1.
const MAX_DOUBLINGS: i64 = 1075;
/// At this scale, `MAX_BUCKETS` hold every float.
const COARSEST_SCALE: i32 = -3;

/// Bucket `i` holds `(base^i, base^(i+1)]`, where `base` is `2^(2^-scale)`.
#[derive(Debug, Clone, PartialEq)]
pub struct Exponential {
    pub scale: i32,
    /// The index of `counts[0]`.
    pub offset: i32,
    pub counts: Vec<u64>,
    pub zeros: u64,
    pub totals: Totals,
}

impl Default for Exponential {
    fn default() -> Self {
        Self { scale: FINEST_SCALE, offset: 0, counts: Vec::new(), zeros: 0, totals: Totals::default() }
    }
}

impl Exponential {
    /// Whether its invariants hold. The arithmetic below relies on them not to overflow.
    pub fn is_sound(&self) -> bool {
        if !(COARSEST_SCALE..=FINEST_SCALE).contains(&self.scale) {
            return false;
        }
        let max_index = (MAX_DOUBLINGS << FINEST_SCALE >> (FINEST_SCALE - self.scale)) + 1;
        let length = self.counts.len() as i64;
        (-max_index..=max_index - length).contains(&i64::from(self.offset))
            && length <= MAX_BUCKETS
            && self.totals.covers(self.counts.iter().chain([&self.zeros]))
    }

    /// Counts a value in its bucket; the caller keeps `totals`.
    pub fn place(&mut self, value: f64, times: u64) {
        if value > 0.0 {
            let index = (value.min(f64::MAX).log2() * f64::from(1 << FINEST_SCALE)).ceil() as i32 - 1;
            self.count(index, FINEST_SCALE, times);
        } else {
            self.zeros = self.zeros.saturating_add(times);
        }
    }

    /// Counts in bucket `index` of a histogram at `scale`.
    fn count(&mut self, index: i32, scale: i32, times: u64) {
        while self.scale > scale {
            self.downscale();
        }
        let mut index = index >> (scale - self.scale).min(31);
        if self.counts.is_empty() {
            self.offset = index;
        }
        while i64::from(index.max(self.end() - 1)) - i64::from(index.min(self.offset)) >= MAX_BUCKETS {
            self.downscale();
            index >>= 1;
        }
        if index < self.offset {
            self.counts.splice(..0, (index..self.offset).map(|_| 0));
            self.offset = index;
        }
        let slot = (index - self.offset) as usize;
        if slot >= self.counts.len() {
            self.counts.resize(slot + 1, 0);
        }
        self.counts[slot] = self.counts[slot].saturating_add(times);
    }

    fn end(&self) -> i32 {
        self.offset + self.counts.len() as i32
    }

    /// Lowers the scale by one, which merges the buckets in pairs.
    fn downscale(&mut self) {
        let offset = self.offset >> 1;
        let mut merged: Vec<u64> = Vec::new();
        for (index, count) in (self.offset..).zip(&self.counts) {
            match merged.get_mut(((index >> 1) - offset) as usize) {
                Some(pair) => *pair = pair.saturating_add(*count),
                None => merged.push(*count),
            }
        }
        self.scale -= 1;
        self.offset = offset;
        self.counts = merged;
    }

    pub fn add(&mut self, other: &Self) {
        for (index, count) in (other.offset..).zip(&other.counts) {
            self.count(index, other.scale, *count);
        }
        self.zeros = self.zeros.saturating_add(other.zeros);
        self.totals.add(&other.totals);
    }

    /// What was added after `earlier`. `None` if the count has fallen or is saturated.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let totals = self.totals.since(&earlier.totals)?;
        // Adding an emptied copy of the other brings both to one scale and range.
        let blank = |other: &Self| Self { counts: vec![0; other.counts.len()], zeros: 0, ..other.clone() };
        let mut now = self.clone();
        let mut then = earlier.clone();
        now.add(&blank(earlier));
        then.add(&blank(&now));
        // The zeros take part in the subtraction as the lowest bucket.
        now.counts.insert(0, now.zeros);
        then.counts.insert(0, then.zeros);
        subtract(&mut now.counts, &then.counts);
        now.zeros = now.counts.remove(0);
        let unused = now.counts.iter().take_while(|count| **count == 0).count();
        now.counts.drain(..unused);
        now.offset += unused as i32;
        while now.counts.pop_if(|count| *count == 0).is_some() {}
        Some(Self { totals, ..now })
    }

    /// The occupied buckets as (lower, upper, count), ascending; zeros come first as (0, 0, count).
    pub fn buckets(&self) -> impl Iterator<Item = (f64, f64, u64)> {
        let edge = |index: i32| (f64::from(index) * f64::from(-self.scale).exp2()).exp2();
        let positive =
            (self.offset..).zip(&self.counts).map(move |(i, count)| (edge(i), edge(i + 1), *count));
        [(0.0, 0.0, self.zeros)].into_iter().chain(positive).filter(|(_, _, count)| *count > 0)
    }

    /// Quantile `q`, by linear interpolation within its bucket.
    pub fn quantile(&self, q: f64) -> Option<f64> {
        let rank = q * self.totals.count as f64;
        let mut below = 0.0;
        for (lower, upper, count) in self.buckets() {
            let share = (rank - below) / count as f64;
            if share <= 1.0 {
                return Some(lower + (upper - lower) * share);
            }
            below += count as f64;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[f64]) -> Exponential {
        let mut histogram = Exponential::default();
        for value in values {
            histogram.place(*value, 1);
        }
        histogram.totals = Totals::new(values.len() as u64, Some(values.iter().sum()));
        histogram
    }

    #[test]
    fn a_power_of_two_is_the_top_of_its_bucket() {
        assert_eq!(of(&[1.0]).offset, -1);
        assert_eq!(of(&[4.0]).offset, 63);
    }

    #[test]
    fn the_whole_range_of_floats_is_sound_and_nothing_beyond_it() {
        for values in [&[5e-324][..], &[f64::INFINITY], &[5e-324, 0.0, f64::MAX]] {
            assert!(of(values).is_sound(), "{values:?}");
        }
        assert!(!Exponential { offset: i32::MAX, ..of(&[1.0]) }.is_sound());
        assert!(!Exponential { scale: i32::MIN, ..of(&[1.0]) }.is_sound());
    }

    #[test]
    fn every_value_lies_in_its_bucket_whatever_the_range() {
        let mut random = fastrand::Rng::with_seed(1);
        for spread in [0.1, 10.0, 600.0] {
            let mut values: Vec<f64> = (0..200).map(|_| ((random.f64() - 0.5) * spread).exp()).collect();
            let (early, all) = (of(&values[..20]), of(&values));
            assert!(all.counts.len() as i64 <= MAX_BUCKETS);
            let late = all.since(&early).unwrap();
            values.drain(..20);
            for (lower, upper, count) in late.buckets() {
                let inside = values.iter().filter(|value| lower < **value && **value <= upper);
                assert_eq!(inside.count() as u64, count);
            }
            assert_eq!(late.counts.iter().sum::<u64>(), 180);
        }
    }
}
