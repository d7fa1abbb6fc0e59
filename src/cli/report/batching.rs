//! What static batching would have cost: every request padded to the longest of its batch.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::Serialize;

use super::distribution::Distribution;
use crate::model::Nanos;

/// Spans come as requests end. This many are held to put them back in the order of arrival.
const MAX_UNSORTED: usize = 65_536;

#[derive(Debug, Serialize)]
pub struct StaticBatching {
    pub batch_size: u64,
    /// `spans` or `estimate`.
    pub method: &'static str,
    pub requests: u64,
    pub input_tokens: Padding,
    pub output_tokens: Padding,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Padding {
    pub actual: u64,
    pub padded: u64,
}

/// Forms batches from spans. Pairs are input, then output.
#[derive(Debug, Clone, Default)]
pub struct Batches {
    size: u64,
    unsorted: BinaryHeap<Reverse<(Nanos, [u64; 2])>>,
    requests: u64,
    in_batch: u64,
    longest: [u64; 2],
    tokens: [Padding; 2],
}

impl Batches {
    pub fn new(size: u64) -> Self {
        Self { size: size.max(1), ..Self::default() }
    }

    pub fn add(&mut self, arrived: Nanos, lengths: [u64; 2]) {
        self.unsorted.push(Reverse((arrived, lengths)));
        self.batch_until(MAX_UNSORTED);
    }

    fn batch_until(&mut self, left: usize) {
        while self.unsorted.len() > left
            && let Some(Reverse((_, lengths))) = self.unsorted.pop()
        {
            for ((tokens, longest), length) in self.tokens.iter_mut().zip(&mut self.longest).zip(lengths) {
                (tokens.actual, *longest) = (tokens.actual.saturating_add(length), length.max(*longest));
            }
            (self.requests, self.in_batch) = (self.requests + 1, self.in_batch + 1);
            if self.in_batch == self.size {
                self.close_batch();
            }
        }
    }

    fn close_batch(&mut self) {
        for (tokens, longest) in self.tokens.iter_mut().zip(self.longest) {
            tokens.padded = tokens.padded.saturating_add(longest.saturating_mul(self.in_batch));
        }
        (self.in_batch, self.longest) = (0, [0; 2]);
    }

    /// From the spans if they tell of every request, and otherwise from the histograms of lengths.
    pub fn finish(
        mut self,
        input: Option<&Distribution>,
        output: Option<&Distribution>,
    ) -> Option<StaticBatching> {
        self.batch_until(0);
        self.close_batch();
        let counted = output.map_or(0, Distribution::count);
        let (method, requests, [input_tokens, output_tokens]) = if self.requests >= counted.max(1) {
            ("spans", self.requests, self.tokens)
        } else {
            ("estimate", counted, [estimate(input?, self.size)?, estimate(output?, self.size)?])
        };
        Some(StaticBatching { batch_size: self.size, method, requests, input_tokens, output_tokens })
    }
}

/// The mean over all orders in which the requests might have arrived.
fn estimate(lengths: &Distribution, size: u64) -> Option<Padding> {
    let (count, actual) = (lengths.count(), lengths.sum().filter(|_| lengths.count() > 0)?);
    let in_last = count % size;
    let padded = (count - in_last) as f64 * expected_longest(lengths, size.min(count))
        + in_last as f64 * expected_longest(lengths, in_last);
    // As a ratio, so that the refined values' small bias cancels and a batch of one has no padding.
    let ratio = padded / (count as f64 * expected_longest(lengths, 1));
    Some(Padding { actual: actual.round() as u64, padded: (actual * ratio.max(1.0)).round() as u64 })
}

/// Of `drawn` requests, taken without putting any back.
fn expected_longest(lengths: &Distribution, drawn: u64) -> f64 {
    let all_among = |shortest: u64| -> f64 {
        (0..drawn)
            .map(|taken| shortest.saturating_sub(taken) as f64 / (lengths.count() - taken) as f64)
            .product()
    };
    let (mut shortest, mut chance, mut expected) = (0u64, 0.0, 0.0);
    for (length, times) in lengths.values() {
        shortest = shortest.saturating_add(times);
        let before = std::mem::replace(&mut chance, all_among(shortest));
        expected += length * (chance - before);
    }
    expected
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_batched_as_they_arrived_and_the_last_batch_is_short() {
        let mut batches = Batches::new(2);
        for (arrived, lengths) in [(3, [7, 1]), (1, [10, 2]), (2, [4, 9])] {
            batches.add(arrived, lengths);
        }
        let result = batches.finish(None, None).unwrap();
        assert_eq!(result.input_tokens, Padding { actual: 21, padded: 2 * 10 + 7 });
        assert_eq!(result.output_tokens, Padding { actual: 12, padded: 2 * 9 + 1 });
    }

    #[test]
    fn the_estimate_is_the_mean_over_all_orders() {
        let lengths = Distribution::of(&[3.0, 6.0, 12.0], &[5.0, 20.0], "{token}");
        let padded = |size| estimate(&lengths, size).unwrap().padded;
        // Each of the three is the one left over equally often.
        let in_pairs = ((2 * 12 + 3) + (2 * 12 + 6) + (2 * 6 + 12)) / 3;
        assert_eq!([padded(1), padded(2), padded(3), padded(64)], [21, in_pairs, 36, 36]);
    }
}
