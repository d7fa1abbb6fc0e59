//! Counts known requests into vLLM's three latency histograms, as the pages that it would have served.

use super::trial::vllm_bounds;
use crate::model::names::{DURATION, TPOT, TTFT};
use crate::model::time::SECOND;
use crate::model::{Histogram, Nanos, RequestRecord};

const FAMILIES: [(&str, &str); 3] = [
    (TTFT, "vllm:time_to_first_token_seconds"),
    (TPOT, "vllm:request_time_per_output_token_seconds"),
    (DURATION, "vllm:e2e_request_latency_seconds"),
];

pub fn nanos_of(seconds: f64) -> Nanos {
    (seconds * SECOND as f64) as Nanos
}

/// A request's value of `metric`, and when a server counts it: TTFT at the first token, the others at the last.
pub fn observation(request: &RequestRecord, metric: &str) -> Option<(Nanos, f64)> {
    let (after, value) = match metric {
        TTFT => (request.ttft?, request.ttft?),
        TPOT => (request.duration, request.tpot?),
        _ => (request.duration, request.duration),
    };
    Some((request.start.saturating_add(nanos_of(after)), value))
}

pub struct Recount {
    families: [Family; 3],
}

struct Family {
    name: &'static str,
    /// The observations that are still to come, the latest first.
    ahead: Vec<(Nanos, f64)>,
    histogram: Histogram,
    sum: f64,
}

impl Recount {
    pub fn new(requests: &[RequestRecord]) -> Self {
        let family = |(metric, name)| {
            let mut ahead: Vec<_> =
                requests.iter().filter_map(|request| observation(request, metric)).collect();
            ahead.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
            Family { name, ahead, histogram: Histogram::empty(vllm_bounds(metric).into()), sum: 0.0 }
        };
        Self { families: FAMILIES.map(family) }
    }

    /// Whether a page has shown every request.
    pub fn is_done(&self) -> bool {
        self.families.iter().all(|family| family.ahead.is_empty())
    }

    /// The page at `now`, which must be no earlier than for the page before.
    pub fn page_at(&mut self, now: Nanos) -> String {
        let mut page = String::new();
        for Family { name, ahead, histogram, sum } in &mut self.families {
            while let Some((_, value)) = ahead.pop_if(|(time, _)| *time <= now) {
                histogram.place(value, 1);
                *sum += value;
            }
            page += &format!("# TYPE {name} histogram\n");
            let bounds = histogram.bounds.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
            let mut below = 0;
            for (bound, count) in bounds.zip(&histogram.counts) {
                below += count;
                page += &format!("{name}_bucket{{model_name=\"m\",le=\"{bound}\"}} {below}\n");
            }
            page += &format!("{name}_sum{{model_name=\"m\"}} {sum}\n");
        }
        page
    }
}
