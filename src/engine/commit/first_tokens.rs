//! Withholds the TTFT of a model that has no first token, such as a classifier or an embedding model. Servers
//! time its one answer as if it were a token.

use crate::engine::checkpoint::Checkpoint;
use crate::engine::plan::FirstTokenCheck;

/// A request that ends within this many seconds of its first response, on average, decoded nothing after it.
const LEAST_DECODE_SECONDS: f64 = 0.01;
/// The two means cover slightly different requests, so they may differ by this share besides.
const MEAN_TOLERANCE: f64 = 0.02;

impl Checkpoint {
    /// Judges by the server's own totals, and keeps the last verdict while those show nothing.
    pub(super) fn check_first_tokens(&mut self, check: &FirstTokenCheck) {
        let Some(has_first_tokens) = self.has_first_tokens(check) else { return };
        for id in &check.streams {
            if let Some(stream) = self.streams.get_mut(id) {
                stream.withheld = !has_first_tokens;
            }
        }
    }

    fn has_first_tokens(&self, check: &FirstTokenCheck) -> Option<bool> {
        let finished = self.level_of(&check.finished).filter(|count| *count > 0.0)?;
        if let Some(tokens) = self.level_of(&check.output_tokens) {
            return Some(tokens > 0.0);
        }
        let responses: f64 = self.each(&check.streams).map(|stream| stream.latest.server_count as f64).sum();
        let first_response = self.level_of(&check.streams)? / responses;
        let request = self.level_of(&check.request_time)? / finished;
        let after_first = request - first_response;
        let slack = MEAN_TOLERANCE * request;
        // A first response may also come long after the request's end, where a model answers asynchronously.
        let is_whole_answer = (-slack..=LEAST_DECODE_SECONDS + slack).contains(&after_first);
        if after_first.is_finite() { Some(!is_whole_answer) } else { None }
    }

    /// `None` if the page has none of these streams.
    fn level_of(&self, ids: &[u64]) -> Option<f64> {
        let fed = self.each(ids).filter(|stream| stream.latest.fed);
        fed.map(|stream| stream.latest.level).reduce(|a, b| a + b)
    }
}
