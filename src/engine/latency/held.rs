//! Intervals that wait for their spans. A span replaces the estimate of one counted request, so it can
//! change a request's value but never how many requests there are.

use std::collections::VecDeque;

use super::runs::{Runs, count_of};
use crate::model::time::{MILLISECOND, SECOND};
use crate::model::{Exemplar, Histogram, Nanos};
use crate::state::record;

/// A server may count a request this long after the time in its span.
pub const COUNTED_LATER: Nanos = 2 * SECOND;
/// Or this long before it.
const COUNTED_EARLIER: Nanos = 500 * MILLISECOND;
/// Further spans of one interval are not used.
const MAX_EXACT_VALUES: usize = 16_384;

/// The requests of one interval.
#[derive(Debug, Clone)]
pub enum Requests {
    /// As the server counted them.
    Counted(Histogram),
    /// As a recipe composed them.
    Composed(Runs),
}

/// The time between two scrapes, and the requests that were counted in it.
#[derive(Debug, Clone)]
pub struct Interval {
    pub from: Nanos,
    pub to: Nanos,
    /// The requests that no span has replaced. A histogram's totals still cover the whole interval.
    pub(super) rest: Requests,
    /// The values from spans.
    pub(super) exact: Vec<f64>,
}

/// One value of one request, from its span.
#[derive(Debug, Clone, Copy)]
pub struct SpanSample {
    pub exemplar: Exemplar,
    /// Whether the span's clock agrees with ours well enough to say which interval it is in.
    pub timed: bool,
}

impl SpanSample {
    /// Whether a scrape at `time` has certainly counted this request.
    pub fn counted_by(&self, time: Nanos) -> bool {
        self.timed && time > self.exemplar.time.saturating_add(COUNTED_LATER)
    }
}

impl Interval {
    pub fn new(from: Nanos, to: Nanos, requests: Requests) -> Self {
        Self { from, to, rest: requests, exact: Vec::new() }
    }

    pub(super) fn is_sound(&self) -> bool {
        let Requests::Counted(rest) = &self.rest else { return true };
        rest.has_sound_bounds() && rest.totals.covers(rest.counts.iter().chain([&(self.exact.len() as u64)]))
    }

    pub(super) fn is_fully_matched(&self) -> bool {
        match &self.rest {
            Requests::Counted(histogram) => histogram.counts.iter().all(|count| *count == 0),
            Requests::Composed(runs) => count_of(runs) == 0,
        }
    }

    /// Replaces a request in the bucket of `value`, or in the run nearest to it.
    fn match_span(&mut self, value: f64) -> bool {
        let unmatched = match &mut self.rest {
            Requests::Counted(histogram) => {
                let bucket = histogram.bucket_of(value);
                histogram.counts.get_mut(bucket)
            }
            Requests::Composed(runs) => {
                let left = runs.iter_mut().filter(|(_, times)| *times > 0);
                let nearest = left.min_by(|(a, _), (b, _)| (a - value).abs().total_cmp(&(b - value).abs()));
                nearest.map(|(_, times)| times)
            }
        };
        let Some(unmatched) = unmatched else { return false };
        if *unmatched == 0 || self.exact.len() >= MAX_EXACT_VALUES {
            return false;
        }
        *unmatched -= 1;
        self.exact.push(value);
        true
    }
}

/// Matches a span's value to a request of the interval that it happened in, or else of one close to that.
pub(super) fn match_span(held: &mut VecDeque<Interval>, sample: &SpanSample, last_scrape: Nanos) -> bool {
    let Exemplar { value, time, .. } = sample.exemplar;
    if !sample.timed {
        return held.iter_mut().any(|interval| interval.match_span(value));
    }
    let own = held.partition_point(|interval| interval.to < time);
    let mut later = held.range_mut(own..).take_while(|next| next.from <= time.saturating_add(COUNTED_LATER));
    if later.any(|interval| interval.match_span(value)) {
        return true;
    }
    // Earlier intervals are tried only once its own has been scraped. Before that, a match is another
    // request.
    let mut earlier =
        held.range_mut(..own).rev().take_while(|past| past.to.saturating_add(COUNTED_EARLIER) >= time);
    last_scrape >= time && earlier.any(|interval| interval.match_span(value))
}

impl From<&Interval> for record::Interval {
    fn from(interval: &Interval) -> Self {
        let mut stored =
            Self { from: interval.from, to: interval.to, exact: interval.exact.clone(), ..Self::default() };
        match &interval.rest {
            Requests::Counted(histogram) => stored.counted = Some(histogram.into()),
            Requests::Composed(runs) => {
                stored.composed =
                    runs.iter().map(|&(value, times)| record::Run { value, times, reported: 0 }).collect();
            }
        }
        stored
    }
}

impl From<record::Interval> for Interval {
    fn from(stored: record::Interval) -> Self {
        let rest = match stored.counted {
            Some(histogram) => Requests::Counted(histogram.into()),
            None => Requests::Composed(stored.composed.iter().map(|run| (run.value, run.times)).collect()),
        };
        Self { from: stored.from, to: stored.to, rest, exact: stored.exact }
    }
}
