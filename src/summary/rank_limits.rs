//! The least and the most that each value of a histogram can be, given its buckets and its sum.

use super::stats::find_rank;
use crate::model::Histogram;

/// The values that a quantity can take.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Domain {
    Real,
    /// Whole numbers from this one up.
    Whole(f64),
}

/// A bucket that holds at least one value.
#[derive(Debug, Clone, Copy)]
struct Bucket {
    least: f64,
    most: f64,
    count: u64,
}

#[derive(Debug, Clone)]
pub struct RankLimits {
    buckets: Vec<Bucket>,
    sum: Option<f64>,
    is_whole: bool,
}

/// The sum of `count` such values, which is 0 for none even if the value is infinite.
fn times(value: f64, count: u64) -> f64 {
    if count == 0 { 0.0 } else { value * count as f64 }
}

impl RankLimits {
    pub fn of(histogram: &Histogram, domain: Domain) -> Self {
        let lowers = [None].into_iter().chain(histogram.bounds.iter().map(Some));
        let uppers = histogram.bounds.iter().copied().chain([f64::INFINITY]);
        let occupied = lowers.zip(uppers).zip(&histogram.counts).filter(|(_, count)| **count > 0);
        let bucket = |((lower, upper), &count): ((Option<&f64>, f64), &u64)| {
            let (least, most) = match (domain, lower) {
                (_, None) if upper < 0.0 => (f64::NEG_INFINITY, upper),
                (Domain::Real, _) => (lower.copied().unwrap_or(0.0), upper),
                // (10, 20] holds 11 to 20.
                (Domain::Whole(_), Some(lower)) => (lower.floor() + 1.0, upper.floor()),
                (Domain::Whole(least), None) => (least, upper.floor()),
            };
            Bucket { least: least.min(most), most, count }
        };
        let buckets: Vec<Bucket> = occupied.map(bucket).collect();
        let least: f64 = buckets.iter().map(|bucket| times(bucket.least, bucket.count)).sum();
        let most: f64 = buckets.iter().map(|bucket| times(bucket.most, bucket.count)).sum();
        // A sum that the buckets contradict comes from a page caught mid-update. It proves nothing, and
        // nor does one that is partly imputed.
        let is_proof = |sum: &f64| (least..=most).contains(sum) && histogram.totals.unsummed == 0;
        Self { buckets, sum: histogram.totals.sum().filter(is_proof), is_whole: domain != Domain::Real }
    }

    /// The limits of the value that is `rank` places above the smallest. Either may be infinite.
    ///
    /// It is greatest when those above it in its bucket equal it and all others are as small as they can be,
    /// and the reverse. Of two whole numbers in (10, 20] with a sum of 25, neither is over 25 - 11 = 14.
    pub fn at(&self, rank: u64) -> Option<(f64, f64)> {
        let (index, below) = find_rank(self.buckets.iter().map(|bucket| bucket.count).enumerate(), rank)?;
        let own = self.buckets.get(index)?;
        let Some(sum) = self.sum else { return Some((own.least, own.most)) };
        let above = own.count - below - 1;
        let in_other_buckets = |edge: fn(&Bucket) -> f64| -> f64 {
            let others = self.buckets.iter().enumerate().filter(|(other, _)| *other != index);
            others.map(|(_, bucket)| times(edge(bucket), bucket.count)).sum()
        };
        let least = (sum - in_other_buckets(|it| it.most) - times(own.most, above)) / (below + 1) as f64;
        let most = (sum - in_other_buckets(|it| it.least) - times(own.least, below)) / (above + 1) as f64;
        let (least, most) = if self.is_whole { (least.ceil(), most.floor()) } else { (least, most) };
        let most = most.min(own.most).max(own.least);
        Some((least.max(own.least).min(most), most))
    }
}
