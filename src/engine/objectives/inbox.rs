//! What one latency histogram has for the objectives since they last judged.

use super::verdicts::Latencies;
use crate::engine::latency::Estimates;
use crate::engine::stream::{Stream, Total};
use crate::model::{Bounds, Nanos, names};

#[derive(Debug, Default)]
pub struct Inbox {
    /// `None` if the server gives no such latency.
    pub histogram: Option<SourceHistogram>,
    /// The requests whose value of this latency came from their spans.
    pub spans: Vec<Latencies>,
    /// Those whose span fitted no counted request, as when the server's value lies just across a bound.
    pub unmatched_spans: Vec<Latencies>,
    /// The other requests' values, for each interval in turn.
    pub estimates: Vec<Estimates>,
}

#[derive(Debug)]
pub struct SourceHistogram {
    pub stream: u64,
    last_seen: Nanos,
    /// `None` for a derived histogram, whose counts are exact at no bound.
    server_bounds: Option<Bounds>,
}

impl Inbox {
    /// Notes a stream of this latency. After an upgrade there may be two, and the one on the page is the source.
    pub fn add_stream(&mut self, id: u64, stream: &Stream) {
        if self.histogram.as_ref().is_some_and(|other| other.last_seen > stream.last_seen) {
            return;
        }
        let server_bounds = match &stream.total {
            Total::Refined(refined) if stream.attributes.get(names::SOURCE) == Some("server") => {
                Some(refined.server_bounds().clone())
            }
            _ => None,
        };
        self.histogram = Some(SourceHistogram { stream: id, last_seen: stream.last_seen, server_bounds });
    }

    pub fn has_source(&self) -> bool {
        self.histogram.is_some()
    }

    /// Whether the server itself counts the requests that meet this limit.
    pub fn is_exact_at(&self, limit: f64) -> bool {
        let bounds = self.histogram.as_ref().and_then(|histogram| histogram.server_bounds.as_ref());
        bounds.is_some_and(|bounds| bounds.contains(&limit))
    }
}
