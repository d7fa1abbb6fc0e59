//! What a histogram of token counts proves about its shortest and longest request.

use super::stats::{finite, mean_of};
use crate::model::Histogram;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LengthBounds {
    pub requests: u64,
    pub mean: Option<f64>,
    /// No request was shorter.
    pub min: f64,
    /// No request was longer. `None` if nothing limits it.
    pub max: Option<f64>,
}

/// A bucket that holds at least one request.
struct Bucket {
    shortest: f64,
    longest: f64,
    requests: f64,
}

impl LengthBounds {
    /// `None` without a request.
    pub fn of(histogram: &Histogram) -> Option<Self> {
        // Lengths are whole, so (10, 20] holds 11 to 20.
        let lowers = [0.0].into_iter().chain(histogram.bounds.iter().map(|bound| bound.floor() + 1.0));
        let uppers = histogram.bounds.iter().map(|bound| bound.floor()).chain([f64::INFINITY]);
        let buckets = lowers.zip(uppers).zip(&histogram.counts).filter(|(_, count)| **count > 0);
        let occupied: Vec<_> = buckets
            .map(|((shortest, longest), count)| Bucket { shortest, longest, requests: *count as f64 })
            .collect();
        let first = occupied.first()?;
        let last = occupied.last()?;
        let requests = histogram.totals.count;
        let mut min = first.shortest;
        let mut max = last.longest;
        let min_sum: f64 = occupied.iter().map(|bucket| bucket.shortest * bucket.requests).sum();
        let max_sum: f64 = occupied.iter().map(|bucket| bucket.longest * bucket.requests).sum();
        // A sum that the buckets contradict comes from a page caught mid-update, and proves nothing.
        if let Some(sum) = histogram.totals.sum().filter(|sum| (min_sum..=max_sum).contains(sum)) {
            // One request is longest when all others are as short as their buckets allow, and the reverse.
            // Of two requests in (10, 20] with a sum of 25, neither is longer than 25 - 11 = 14.
            max = max.min(sum - (min_sum - last.shortest));
            min = if requests == 1 { sum } else { min.max(first.longest.min(sum) - (max_sum - sum)) };
        }
        Some(Self { requests, mean: mean_of(&histogram.totals), min, max: finite(max) })
    }

    /// Whether the bounds meet, so that every request had that very length.
    pub fn is_exact(&self) -> bool {
        self.max == Some(self.min)
    }
}
