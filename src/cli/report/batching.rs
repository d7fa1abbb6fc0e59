//! What static batching would have cost: every request padded to the longest of its batch.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::Serialize;

use crate::model::Nanos;
use crate::summary::Distribution;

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

/// One request's token counts. They sort by arrival.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestLengths {
    pub arrived: Nanos,
    pub input: u64,
    pub output: u64,
}

/// Counts the padding of one kind of token, input or output.
#[derive(Debug, Clone, Default)]
struct PaddingCounter {
    longest_in_batch: u64,
    tokens: Padding,
}

impl PaddingCounter {
    fn add(&mut self, length: u64) {
        self.tokens.actual = self.tokens.actual.saturating_add(length);
        self.longest_in_batch = self.longest_in_batch.max(length);
    }

    fn close_batch(&mut self, requests: u64) {
        self.tokens.padded =
            self.tokens.padded.saturating_add(self.longest_in_batch.saturating_mul(requests));
        self.longest_in_batch = 0;
    }
}

/// Forms batches from spans, in the order in which the requests arrived.
#[derive(Debug, Clone, Default)]
pub struct Batches {
    size: u64,
    unsorted: BinaryHeap<Reverse<RequestLengths>>,
    requests: u64,
    in_batch: u64,
    input: PaddingCounter,
    output: PaddingCounter,
}

impl Batches {
    pub fn new(size: u64) -> Self {
        Self { size: size.max(1), ..Self::default() }
    }

    pub fn add(&mut self, request: RequestLengths) {
        self.unsorted.push(Reverse(request));
        self.batch_all_but(MAX_UNSORTED);
    }

    fn batch_all_but(&mut self, latest: usize) {
        while self.unsorted.len() > latest
            && let Some(Reverse(request)) = self.unsorted.pop()
        {
            self.input.add(request.input);
            self.output.add(request.output);
            self.requests += 1;
            self.in_batch += 1;
            if self.in_batch == self.size {
                self.close_batch();
            }
        }
    }

    fn close_batch(&mut self) {
        self.input.close_batch(self.in_batch);
        self.output.close_batch(self.in_batch);
        self.in_batch = 0;
    }

    /// From the spans if they cover every request, and otherwise from the histograms of lengths.
    pub fn finish(
        mut self,
        input: Option<&Distribution>,
        output: Option<&Distribution>,
    ) -> Option<StaticBatching> {
        self.batch_all_but(0);
        self.close_batch();
        let counted = output.map_or(0, Distribution::count);
        if self.requests >= counted.max(1) {
            return Some(StaticBatching {
                batch_size: self.size,
                method: "spans",
                requests: self.requests,
                input_tokens: self.input.tokens,
                output_tokens: self.output.tokens,
            });
        }
        Some(StaticBatching {
            batch_size: self.size,
            method: "estimate",
            requests: counted,
            input_tokens: estimate(input?, self.size)?,
            output_tokens: estimate(output?, self.size)?,
        })
    }
}

/// The mean padding over all orders in which the requests might have arrived.
fn estimate(lengths: &Distribution, size: u64) -> Option<Padding> {
    let count = lengths.count();
    if count == 0 {
        return None;
    }
    let actual = lengths.sum()?;
    let in_last = count % size;
    let padded = (count - in_last) as f64 * expected_longest(lengths, size.min(count))
        + in_last as f64 * expected_longest(lengths, in_last);
    // As a ratio, so that the refined values' small bias cancels and a batch of one has no padding.
    let ratio = padded / (count as f64 * expected_longest(lengths, 1));
    Some(Padding { actual: actual.round() as u64, padded: (actual * ratio.max(1.0)).round() as u64 })
}

/// The expected maximum of `drawn` requests, sampled without replacement.
///
/// The maximum is at most a given length if every draw is among the requests up to that length. That
/// chance is hypergeometric, and its rise from one length to the next is the chance of that maximum.
fn expected_longest(lengths: &Distribution, drawn: u64) -> f64 {
    let chance_all_among = |shortest: u64| -> f64 {
        (0..drawn)
            .map(|taken| shortest.saturating_sub(taken) as f64 / (lengths.count() - taken) as f64)
            .product()
    };
    let mut up_to_length = 0u64;
    let mut previous_chance = 0.0;
    let mut expected = 0.0;
    for (length, times) in lengths.values() {
        up_to_length = up_to_length.saturating_add(times);
        let chance = chance_all_among(up_to_length);
        expected += length * (chance - previous_chance);
        previous_chance = chance;
    }
    expected
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_batched_as_they_arrived_and_the_last_batch_is_short() {
        let mut batches = Batches::new(2);
        for (arrived, input, output) in [(3, 7, 1), (1, 10, 2), (2, 4, 9)] {
            batches.add(RequestLengths { arrived, input, output });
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
