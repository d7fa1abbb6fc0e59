//! What a histogram of token counts proves about its shortest and longest request.

use crate::model::Histogram;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lengths {
    pub requests: u64,
    pub mean: Option<f64>,
    /// No request was shorter.
    pub least: f64,
    /// No request was longer. `None` if nothing limits it.
    pub greatest: Option<f64>,
}

impl Lengths {
    /// `None` without a request.
    pub fn of(histogram: &Histogram) -> Option<Self> {
        // Lengths are whole, so (10, 20] holds 11 to 20.
        let lowers = [0.0].into_iter().chain(histogram.bounds.iter().map(|bound| bound.floor() + 1.0));
        let uppers = histogram.bounds.iter().map(|bound| bound.floor()).chain([f64::INFINITY]);
        let buckets = lowers.zip(uppers).zip(&histogram.counts).filter(|(_, count)| **count > 0);
        let occupied: Vec<_> = buckets.map(|((lower, upper), count)| (lower, upper, *count as f64)).collect();
        let (first, last) = (occupied.first()?, occupied.last()?);
        let (mut least, mut greatest) = (first.0, last.1);
        let (requests, sum) = (histogram.totals.count, histogram.totals.sum());
        let floor: f64 = occupied.iter().map(|(lower, _, count)| lower * count).sum();
        let ceiling: f64 = occupied.iter().map(|(_, upper, count)| upper * count).sum();
        // A sum that the buckets contradict comes from a page caught mid-update, and proves nothing.
        if let Some(sum) = sum.filter(|sum| (floor..=ceiling).contains(sum)) {
            // A request has what is left when all others are as short, or as long, as they can be.
            greatest = greatest.min(sum - (floor - last.0));
            least = if requests == 1 { sum } else { least.max(first.1.min(sum) - (ceiling - sum)) };
        }
        let mean = sum.map(|sum| sum / requests as f64).filter(|mean| mean.is_finite());
        Some(Self { requests, mean, least, greatest: greatest.is_finite().then_some(greatest) })
    }

    /// Whether the two limits are lengths that requests had.
    pub fn is_exact(&self) -> bool {
        self.greatest == Some(self.least)
    }
}
