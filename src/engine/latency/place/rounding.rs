//! Error-diffusion rounding: turns a bucket's expected counts into whole requests, and carries each bound's
//! remainder to the next interval.
//!
//! Rounding each interval to the nearest would leave the tails empty, and rounding at random would add as
//! much noise as the estimate has. With the carry, the totals stay close to the sum of all expected counts.

use super::cells::Bucket;

/// Cumulative counts are rounded at the finest bounds of the `exponential` layout, which are this far apart
/// in logarithms. Bound `i` is at `i * SPACING`.
const SPACING: f64 = std::f64::consts::LN_2 / 32.0;
/// The size of the ring of remainders. Bounds this many apart, a factor of 256 in value, share a slot.
const SLOTS: i64 = 256;
/// Remainders are kept in fixed point, in this fraction of a request.
const UNIT: f64 = 0.02;
/// A remainder counts in full only where at least this many requests are expected on both sides of its bound.
/// It fades out below that, so that it never moves a request to where the posterior rules one out.
const MIN_EXPECTED_FOR_FULL_CARRY: f64 = 0.1;

#[derive(Debug, Clone, Default)]
pub struct RoundingCarry {
    /// For each bound: how many more requests were expected below it than were put there.
    pub(super) remainders: Vec<i8>,
}

impl RoundingCarry {
    /// Emits all the bucket's requests, with at most one `emit(value, times)` between two bounds.
    pub fn allocate(&mut self, bucket: &Bucket, emit: &mut impl FnMut(f64, u64)) {
        self.remainders.resize(SLOTS as usize, 0);
        let requests = bucket.count as f64;
        let (from, to) = bucket.span();
        let cdf = bucket.cdf();
        let bounds = (from / SPACING).floor() as i64 + 1..(to / SPACING).ceil() as i64;
        let slot = |bound: i64| bound.rem_euclid(SLOTS) as usize;
        let expected = |bound: i64| requests * cdf(bound as f64 * SPACING);
        // The remainders can make the cumulative counts fall, which they must not.
        let pools = pool_adjacent_violators(bounds.clone().map(|bound| {
            let expected = expected(bound);
            let share = (expected.min(requests - expected) / MIN_EXPECTED_FOR_FULL_CARRY).min(1.0);
            expected + share * f64::from(self.remainders[slot(bound)]) * UNIT
        }));
        let targets = pools
            .into_iter()
            .flat_map(|pool| std::iter::repeat_n(pool.sum / pool.length as f64, pool.length));

        let mut cursor = Cursor { bucket, emitted: 0, at: from, target: 0.0 };
        for (bound, target) in bounds.zip(targets) {
            let rounded = ((target + 0.5) as u64).min(bucket.count);
            cursor.advance(bound as f64 * SPACING, target, rounded, emit);
            let error = expected(bound) - cursor.emitted as f64;
            let remainder = &mut self.remainders[slot(bound)];
            *remainder = remainder.saturating_add((error / UNIT).round() as i8);
        }
        cursor.advance(to, requests, bucket.count, emit);
    }
}

/// Walks up through a bucket, emitting its requests.
struct Cursor<'a> {
    bucket: &'a Bucket,
    emitted: u64,
    /// The logarithm reached so far, and the cumulative count that was wanted there before rounding.
    at: f64,
    target: f64,
}

impl Cursor<'_> {
    /// Moves up to the logarithm `at`, and emits as many requests as bring the cumulative count to `rounded`.
    /// Their value is the inverse CDF of their middle rank, kept clear of the two bounds.
    fn advance(&mut self, at: f64, target: f64, rounded: u64, emit: &mut impl FnMut(f64, u64)) {
        if rounded > self.emitted {
            let middle_rank = (self.emitted as f64 + rounded as f64) / 2.0;
            let within = ((middle_rank - self.target) / (target - self.target).max(1e-9)).clamp(0.01, 0.99);
            emit(self.bucket.clamp((self.at + within * (at - self.at)).exp()), rounded - self.emitted);
            self.emitted = rounded;
        }
        self.at = at;
        self.target = target;
    }
}

/// Adjacent values that share their mean.
struct Pool {
    sum: f64,
    length: usize,
}

/// Isotonic regression: the pools' means are the sequence nearest to `values` that never falls.
fn pool_adjacent_violators(values: impl Iterator<Item = f64>) -> Vec<Pool> {
    let mut pools: Vec<Pool> = Vec::with_capacity(values.size_hint().0);
    for value in values {
        let mut pool = Pool { sum: value, length: 1 };
        while let Some(higher) =
            pools.pop_if(|last| last.sum * pool.length as f64 > pool.sum * last.length as f64)
        {
            pool.sum += higher.sum;
            pool.length += higher.length;
        }
        pools.push(pool);
    }
    pools
}
