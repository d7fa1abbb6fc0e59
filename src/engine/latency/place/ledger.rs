//! Turns a bucket's weights into whole requests.
//!
//! Rounding each interval alone would either starve the tails or add as much noise as the estimate
//! has. So what rounding left over is carried on, and the totals stay close to the sum of all weights.

use super::cells::Bucket;

/// The distance between marks, in logarithms. They are the finest bounds of the `exponential` layout.
const SPACING: f64 = std::f64::consts::LN_2 / 32.0;
/// Marks this many apart, a factor of 256, share an entry.
const MARKS: i64 = 256;
/// An entry counts in this fraction of a request.
const UNIT: f64 = 0.02;
/// Where fewer requests than this lie beyond a mark, a debt draws less: none goes where it cannot be.
const PLAUSIBLE: f64 = 0.1;

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    /// For each mark: how many more requests were expected below it than were put there.
    pub(super) owed: Vec<i8>,
}

impl Ledger {
    /// Calls `emit(value, times)` at most once between two marks.
    pub fn hand_out(&mut self, bucket: &Bucket, emit: &mut impl FnMut(f64, u64)) {
        self.owed.resize(MARKS as usize, 0);
        let (requests, (from, to), share_below) = (bucket.count as f64, bucket.span(), bucket.cumulative());
        let marks = (from / SPACING).floor() as i64 + 1..(to / SPACING).ceil() as i64;
        let entry = |mark: i64| mark.rem_euclid(MARKS) as usize;
        let expected = |mark: i64| requests * share_below(mark as f64 * SPACING);
        let stretches = ascending(marks.clone().map(|mark| {
            let expected = expected(mark);
            let heed = (expected.min(requests - expected) / PLAUSIBLE).min(1.0);
            expected + heed * f64::from(self.owed[entry(mark)]) * UNIT
        }));
        let wanted =
            stretches.into_iter().flat_map(|(sum, length)| std::iter::repeat_n(sum / length as f64, length));

        let (mut given, mut last) = (0, (from, 0.0));
        let mut give_up_to = |due: u64, at: f64, wanted: f64| {
            if due > given {
                let middle_rank = (given as f64 + due as f64) / 2.0;
                let within = ((middle_rank - last.1) / (wanted - last.1).max(1e-9)).clamp(0.01, 0.99);
                emit(bucket.inside((last.0 + within * (at - last.0)).exp()), due - given);
            }
            (given, last) = (given.max(due), (at, wanted));
            given as f64
        };
        for (mark, wanted) in marks.zip(wanted) {
            let given = give_up_to(((wanted + 0.5) as u64).min(bucket.count), mark as f64 * SPACING, wanted);
            let owed = &mut self.owed[entry(mark)];
            *owed = owed.saturating_add(((expected(mark) - given) / UNIT).round() as i8);
        }
        give_up_to(bucket.count, to, requests);
    }
}

/// Cuts `values` into stretches, as (sum, length), whose means are the nearest sequence that never falls.
fn ascending(values: impl Iterator<Item = f64>) -> Vec<(f64, usize)> {
    let mut stretches: Vec<(f64, usize)> = Vec::with_capacity(values.size_hint().0);
    for value in values {
        let (mut sum, mut length) = (value, 1);
        while let Some(before) = stretches.pop_if(|it| it.0 * length as f64 > sum * it.1 as f64) {
            (sum, length) = (sum + before.0, length + before.1);
        }
        stretches.push((sum, length));
    }
    stretches
}
