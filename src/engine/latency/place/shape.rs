//! How a series differs from a bell: skew, humps and edges. Everything here is in natural logarithms.

use super::bell::Bell;
use super::cells::{Bucket, CELLS, Lean};
use super::{edges, total};

/// Requests that each bucket is credited with, both seen and expected, so that a few decide nothing.
const OUTLINE_CREDIT: f64 = 1.1;
const OUTLINE_MEMORY: f64 = 100.0;
const OUTLINE_GAIN: f64 = 1.4;
const MAX_LEAN: f64 = 8.0;
/// With more buckets than this, each is narrow enough to need no slope.
const MAX_OUTLINED: usize = 64;

const BINS: usize = 32;
/// Finer bins learn more noise than shape.
const BIN: f64 = 0.35;
/// Beyond any float's bin, and far from overflow.
const FURTHEST_BIN: i32 = 1_000_000;
/// Evidence that a bin starts with, and the most that it keeps.
const DETAIL_CREDIT: f64 = 1.5;
const DETAIL_MEMORY: f64 = 20.0;
const DETAIL_GAIN: f64 = 1.4;
/// The share of a lesson that goes to each neighbouring bin.
const DETAIL_BLUR: f64 = 0.25;
/// The share of a bend that is forgotten for each request's worth of evidence.
const DETAIL_FADE: f64 = 0.01;
const MAX_BEND: f64 = 4.0;

/// Where buckets hold more than the bells expect, their neighbours' values lean towards them.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    /// For each bucket: requests (seen, expected).
    pub(super) buckets: Vec<(f32, f32)>,
}

impl Outline {
    pub fn learn(&mut self, bounds: &[f64], occupied: &[Bucket], bell: &Bell, requests: f64) {
        let length = if bounds.len() < MAX_OUTLINED { bounds.len() + 1 } else { 0 };
        if self.buckets.len() != length {
            self.buckets = vec![(0.0, 0.0); length];
        }
        let (kept, mut below) = (1.0 - 1.0 / OUTLINE_MEMORY as f32, 0.0);
        for (index, (seen, expected)) in self.buckets.iter_mut().enumerate() {
            let upper = edges(bounds, index).1;
            let up_to = if below < 1.0 && upper > 0.0 { bell.below(upper.ln()).max(below) } else { below };
            (*seen, *expected) = (*seen * kept, *expected * kept + (requests * (up_to - below)) as f32);
            below = up_to;
        }
        for bucket in occupied {
            if let Some((seen, _)) = self.buckets.get_mut(bucket.index) {
                *seen += bucket.count as f32;
            }
        }
    }

    pub fn lean(&self, index: usize) -> Lean {
        let excess = |index: usize| {
            let (seen, expected) = self.buckets.get(index)?;
            Some(((f64::from(*seen) + OUTLINE_CREDIT) / (f64::from(*expected) + OUTLINE_CREDIT)).ln())
        };
        let own = excess(index).unwrap_or_default();
        let (lower, upper) =
            (index.checked_sub(1).and_then(excess).unwrap_or(own), excess(index + 1).unwrap_or(own));
        let gained = |difference: f64| (OUTLINE_GAIN * difference).clamp(-MAX_LEAN, MAX_LEAN);
        Lean { slope: gained((upper - lower) / 2.0), sag: gained(lower + upper - 2.0 * own) }
    }
}

/// Where within their buckets the sums have shown values to lie. It knows no bounds, so it
/// outlives a change of them.
#[derive(Debug, Clone, Default)]
pub struct Detail {
    /// Which bin `bins[0]` is; bin 0 is at the value 1.
    pub(super) first: i32,
    /// (the logarithm of a factor on the density, the evidence for it)
    pub(super) bins: Vec<(f32, f32)>,
}

impl Detail {
    pub fn at(&self, log_value: f64) -> f64 {
        let (bin, share) = locate(log_value, self.first);
        let bend = |bin: usize| self.bins.get(bin).map_or(0.0, |bin| f64::from(bin.0));
        bend(bin) * (1.0 - share) + bend(bin.wrapping_add(1)) * share
    }

    /// Moves each bin by how much more weight it had once the sum was known.
    pub fn learn(&mut self, buckets: &[Bucket], centre: f64) {
        let (Some(lowest), Some(highest)) = (buckets.first(), buckets.last()) else { return };
        self.cover(lowest.log_value(0), highest.log_value(CELLS - 1), centre);
        let mut lessons = [(0.0, 0.0); BINS];
        let all = total(buckets, |it| it.prior_variance);
        for bucket in buckets {
            let requests = bucket.count as f64;
            // The sum says most about the buckets that it depends on most.
            let told = requests * bucket.prior_variance / all;
            for (cell, (prior, weight)) in bucket.prior.iter().zip(&bucket.weights).enumerate() {
                let (bin, share) = locate(bucket.log_value(cell), self.first);
                for (bin, share) in [(bin, 1.0 - share), (bin.wrapping_add(1), share)] {
                    if let Some((surprise, evidence)) = lessons.get_mut(bin) {
                        *surprise += share * requests * (weight - prior);
                        *evidence += share * requests * prior * told;
                    }
                }
            }
        }
        for (index, (bend, known)) in self.bins.iter_mut().enumerate() {
            let lesson = |index: usize| lessons.get(index).copied().unwrap_or_default();
            let (left, own, right) = (lesson(index.wrapping_sub(1)), lesson(index), lesson(index + 1));
            let blurred = |left: f64, own: f64, right: f64| own + DETAIL_BLUR * (left + right - 2.0 * own);
            let evidence = blurred(left.1, own.1, right.1);
            let step = DETAIL_GAIN * blurred(left.0, own.0, right.0)
                / (DETAIL_CREDIT + f64::from(*known) + evidence);
            let faded = f64::from(*bend) / (1.0 + DETAIL_FADE * evidence.min(1.0));
            *bend = (faded + step.clamp(-1.0, 1.0)).clamp(-MAX_BEND, MAX_BEND) as f32;
            *known = (f64::from(*known) + evidence).min(DETAIL_MEMORY) as f32;
        }
    }

    /// Makes bins for this range, giving up those furthest from `centre` if they are too many.
    fn cover(&mut self, from: f64, to: f64, centre: f64) {
        let in_reach = |bin: i32| bin.clamp(-FURTHEST_BIN, FURTHEST_BIN);
        let [from, to, centre] = [from, to, centre].map(|at| in_reach((at / BIN).floor() as i32));
        self.first = if self.bins.is_empty() { from } else { in_reach(self.first) };
        let (had, room) = (self.first..self.first + self.bins.len() as i32, BINS as i32);
        let (mut first, mut end) = (had.start.min(from), had.end.max(to + 2));
        if end - first > room {
            let near = had.start.clamp(centre - room * 3 / 4, centre - room / 4);
            first = near.clamp(first, end - room);
            end = first + room;
        }
        if (first..end) != had {
            let mut moved = [(0.0, 0.0); BINS];
            for (bin, slot) in (first..end).zip(&mut moved) {
                *slot = self.bins.get((bin - self.first) as usize).copied().unwrap_or_default();
            }
            self.bins.clear();
            self.bins.extend(moved.iter().take((first..end).len()));
            self.first = first;
        }
    }
}

/// The bin at or below a value, which is out of range if before `first`, and the share of the way to the next.
fn locate(log_value: f64, first: i32) -> (usize, f64) {
    let at = (log_value / BIN - f64::from(first)).max(-2.0) + 2.0;
    let whole = at as u32;
    ((whole as usize).wrapping_sub(2), at - f64::from(whole))
}
