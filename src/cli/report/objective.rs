//! The share of requests that were fast enough.

use std::time::Duration;

use serde::Serialize;

use super::distribution::Distribution;
use crate::model::{RequestRecord, names};

#[derive(Debug, Clone, Copy)]
pub struct Latency {
    pub key: &'static str,
    pub metric: &'static str,
    pub of_span: fn(&RequestRecord) -> Option<f64>,
}

pub const LATENCIES: [Latency; 3] = [
    Latency { key: "ttft", metric: names::TTFT, of_span: |request| request.ttft },
    Latency { key: "tpot", metric: names::TPOT, of_span: |request| request.tpot },
    Latency { key: "request_latency", metric: names::DURATION, of_span: |request| Some(request.duration) },
];

#[derive(Debug, Clone, Copy)]
pub struct Objective {
    pub(super) latency: Latency,
    pub(super) seconds: f64,
}

/// How many spans had the latency, and how many of those met the objective.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tested {
    pub requests: u64,
    pub met: u64,
}

#[derive(Debug, Serialize)]
pub struct Attainment {
    pub latency: &'static str,
    pub threshold_seconds: f64,
    pub requests: u64,
    pub share: Option<f64>,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
    pub exact: bool,
}

impl Objective {
    pub fn new(name: &str, limit: Duration) -> Option<Self> {
        let name = name.trim().to_lowercase();
        let key = if matches!(&*name, "e2e" | "duration") { "request_latency" } else { &name };
        // One division gives the very number that a server's `le="0.3"` parses to.
        let seconds = limit.as_nanos() as f64 / 1e9;
        LATENCIES.into_iter().find(|latency| latency.key == key).map(|latency| Self { latency, seconds })
    }

    pub(super) fn judge(&self, values: Option<&Distribution>, spans: Tested) -> Attainment {
        let values = values.filter(|values| values.count() > 0);
        let requests = values.map_or(0, Distribution::count);
        let by_buckets = values.and_then(|values| values.proven_within(self.seconds));
        let fits_buckets = by_buckets.is_none_or(|(least, most)| (least..=most).contains(&spans.met));
        let spans_tell_all = requests > 0 && spans.requests == requests && fits_buckets;
        let proven = if spans_tell_all { Some((spans.met, spans.met)) } else { by_buckets };
        let (least, most) = proven.unwrap_or((0, requests));
        let met = values.map(|it| it.estimated_within(self.seconds).max(least as f64).min(most as f64));
        let share = |count: f64| count / requests as f64;
        Attainment {
            latency: self.latency.key,
            threshold_seconds: self.seconds,
            requests,
            share: met.map(share),
            at_least: proven.map(|_| share(least as f64)),
            at_most: proven.map(|_| share(most as f64)),
            exact: proven.is_some() && least == most,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(milliseconds: u64, spans: Tested) -> Attainment {
        let values = Distribution::of(&[0.1, 0.25, 0.4, 0.9, 3.0], &[0.3, 1.0], "s");
        Objective::new("TTFT", Duration::from_millis(milliseconds)).unwrap().judge(Some(&values), spans)
    }

    #[test]
    fn a_bucket_edge_is_exact() {
        let at_edge = judged(300, Tested::default());
        assert_eq!((at_edge.share, at_edge.at_most, at_edge.exact), (Some(0.4), Some(0.4), true));
    }

    #[test]
    fn between_edges_the_buckets_give_a_range_until_every_request_has_a_span() {
        let sampled = judged(500, Tested { requests: 4, met: 2 });
        assert_eq!([sampled.at_least, sampled.share, sampled.at_most], [Some(0.4), Some(0.6), Some(0.8)]);
        assert!(!sampled.exact && judged(500, Tested { requests: 5, met: 3 }).exact);
        assert_eq!(judged(5000, Tested::default()).at_most, Some(1.0));
    }
}
