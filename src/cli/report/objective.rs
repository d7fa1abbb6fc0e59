//! The share of requests that were fast enough.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cli::support::{InvalidDuration, parse_duration};
use crate::config;
use crate::model::{RequestRecord, names};
use crate::summary::Distribution;

#[derive(Debug, Clone, Copy)]
pub struct Latency {
    pub key: &'static str,
    pub title: &'static str,
    pub metric: &'static str,
    pub of_span: fn(&RequestRecord) -> Option<f64>,
}

pub const LATENCIES: [Latency; 3] = [
    Latency { key: "ttft", title: "TTFT", metric: names::TTFT, of_span: |request| request.ttft },
    Latency { key: "tpot", title: "TPOT", metric: names::TPOT, of_span: |request| request.tpot },
    Latency {
        key: "request_latency",
        title: "Request latency",
        metric: names::DURATION,
        of_span: |request| Some(request.duration),
    },
];

/// The `inference.slo.name` of every `--slo` together.
pub(super) const JOINT_NAME: &str = "--slo";

/// A limit on one latency, as given with `--slo`.
#[derive(Debug, Clone, Copy)]
pub struct Objective {
    pub(super) latency: Latency,
    pub(super) seconds: f64,
    limit: Duration,
}

/// How many spans had the latency, and how many of those met the objective.
#[derive(Debug, Clone, Copy, Default)]
pub struct SpanCounts {
    pub requests: u64,
    pub met: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Attainment {
    pub latency: String,
    pub threshold_seconds: f64,
    pub requests: u64,
    pub share: Option<f64>,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
    pub exact: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidObjective {
    #[error("write ttft, tpot or request_latency, then = and a time, such as ttft=500ms")]
    Syntax,
    #[error("{0} has no unit; write {0}ms or {0}s")]
    NoUnit(String),
    #[error(transparent)]
    Limit(#[from] InvalidDuration),
}

impl FromStr for Objective {
    type Err = InvalidObjective;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, limit) = text.split_once('=').ok_or(InvalidObjective::Syntax)?;
        if limit.trim().parse::<f64>().is_ok() {
            return Err(InvalidObjective::NoUnit(limit.to_owned()));
        }
        Self::new(name, parse_duration(limit.trim())?).ok_or(InvalidObjective::Syntax)
    }
}

impl Objective {
    pub fn new(name: &str, limit: Duration) -> Option<Self> {
        let name = name.trim().to_lowercase();
        let key = if matches!(&*name, "e2e" | "duration") { "request_latency" } else { &name };
        // One division gives the very number that a server's `le="0.3"` parses to.
        let seconds = limit.as_nanos() as f64 / 1e9;
        LATENCIES.into_iter().find(|latency| latency.key == key).map(|latency| Self {
            latency,
            seconds,
            limit,
        })
    }

    /// The tightest of the limits on each latency.
    pub(super) fn tightest(objectives: &[Self]) -> [Option<Self>; 3] {
        LATENCIES.map(|latency| {
            objectives.iter().copied().filter(|it| it.latency.key == latency.key).min_by_key(|it| it.limit)
        })
    }

    /// All the limits as one objective, for the engine to judge. `None` without a limit.
    pub(super) fn joint(objectives: &[Self]) -> Option<config::Objective> {
        let [ttft, tpot, duration] = Self::tightest(objectives).map(|objective| Some(objective?.limit));
        let joint = config::Objective {
            name: JOINT_NAME.into(),
            models: Vec::new(),
            ttft,
            tpot,
            duration,
            target: 1.0,
        };
        (!objectives.is_empty()).then_some(joint)
    }

    /// A request without a TPOT meets that limit, and one without a TTFT gave its first token with its last.
    pub(super) fn is_met_by(&self, request: &RequestRecord) -> bool {
        let otherwise = if self.latency.metric == names::TTFT { request.duration } else { 0.0 };
        (self.latency.of_span)(request).unwrap_or(otherwise) <= self.seconds
    }

    /// The share is exact if every request has a span. Otherwise it is estimated from the refined values,
    /// and clamped to the range that the server's buckets prove.
    pub(super) fn attainment(&self, values: Option<&Distribution>, spans: SpanCounts) -> Attainment {
        let values = values.filter(|values| values.count() > 0);
        let requests = values.map_or(0, Distribution::count);
        let by_buckets = values.and_then(|values| values.proven_within(self.seconds));
        let fits_buckets = by_buckets.is_none_or(|(least, most)| (least..=most).contains(&spans.met));
        let spans_cover_all = requests > 0 && spans.requests == requests && fits_buckets;
        let proven = if spans_cover_all { Some((spans.met, spans.met)) } else { by_buckets };
        let (least, most) = proven.unwrap_or((0, requests));
        let met =
            values.map(|values| values.estimated_within(self.seconds).max(least as f64).min(most as f64));
        let share = |count: f64| count / requests as f64;
        Attainment {
            latency: self.latency.key.to_owned(),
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

    fn attained(milliseconds: u64, spans: SpanCounts) -> Attainment {
        let values = Distribution::of(&[0.1, 0.25, 0.4, 0.9, 3.0], &[0.3, 1.0], "s");
        Objective::new("TTFT", Duration::from_millis(milliseconds)).unwrap().attainment(Some(&values), spans)
    }

    #[test]
    fn a_bucket_edge_is_exact() {
        let at_edge = attained(300, SpanCounts::default());
        assert_eq!((at_edge.share, at_edge.at_most, at_edge.exact), (Some(0.4), Some(0.4), true));
    }

    #[test]
    fn between_edges_the_buckets_give_a_range_until_every_request_has_a_span() {
        let sampled = attained(500, SpanCounts { requests: 4, met: 2 });
        assert_eq!([sampled.at_least, sampled.share, sampled.at_most], [Some(0.4), Some(0.6), Some(0.8)]);
        assert!(!sampled.exact && attained(500, SpanCounts { requests: 5, met: 3 }).exact);
        assert_eq!(attained(5000, SpanCounts::default()).at_most, Some(1.0));
    }
}
