//! What spans add to a report.

use std::collections::BTreeMap;

use super::batching::{Batches, RequestLengths};
use super::objective::{Objective, SpanCounts};
use crate::engine::Engine;
use crate::model::time::SECOND;
use crate::model::{Nanos, RequestRecord};

/// If a span ends further than this from its arrival, its clock is taken to be wrong, and its arrival counts.
const MAX_CLOCK_GAP: Nanos = 120 * SECOND;

/// The optional figures that flags ask for.
#[derive(Debug, Clone, Default)]
pub struct Questions {
    pub batch_size: Option<u64>,
    pub objectives: Vec<Objective>,
}

/// What the spans of one model's requests add up to.
#[derive(Debug, Clone)]
pub struct Traced {
    pub batches: Option<Batches>,
    /// One for each objective.
    pub span_counts: Vec<SpanCounts>,
    /// For all the objectives together.
    pub joint: SpanCounts,
}

impl Traced {
    pub fn new(questions: &Questions) -> Self {
        let span_counts = vec![SpanCounts::default(); questions.objectives.len()];
        Self { batches: questions.batch_size.map(Batches::new), span_counts, joint: SpanCounts::default() }
    }

    fn add(&mut self, request: &RequestRecord, questions: &Questions) {
        if let (Some(batches), Some(input), Some(output)) =
            (&mut self.batches, request.input_tokens, request.output_tokens)
        {
            batches.add(RequestLengths { arrived: request.start, input, output });
        }
        self.joint.requests += 1;
        self.joint.met +=
            u64::from(questions.objectives.iter().all(|objective| objective.is_met_by(request)));
        for (span_counts, objective) in self.span_counts.iter_mut().zip(&questions.objectives) {
            if let Some(seconds) = (objective.latency.of_span)(request) {
                span_counts.requests += 1;
                span_counts.met += u64::from(seconds <= objective.seconds);
            }
        }
    }
}

/// Lets through the requests that ended between the first scrape and the last.
#[derive(Debug, Default)]
pub struct Requests {
    /// Requests with their end times, held until a scrape extends the window that far.
    held: Vec<(Nanos, RequestRecord)>,
    pub by_model: BTreeMap<Option<String>, Traced>,
    pub admitted: u64,
    pub dropped: u64,
}

impl Requests {
    pub fn hold(&mut self, requests: Vec<RequestRecord>, now: Nanos, max_held: usize) {
        for request in requests {
            let end = request.start.saturating_add((request.duration * SECOND as f64) as Nanos);
            if self.held.len() < max_held {
                self.held.push((if end.abs_diff(now) <= MAX_CLOCK_GAP { end } else { now }, request));
            } else {
                self.dropped += 1;
            }
        }
    }

    /// Gives the engine the held requests that ended in the window, and discards those from before it.
    pub fn admit(
        &mut self,
        (first, last): (Nanos, Nanos),
        engine: &mut Engine,
        questions: &Questions,
        now: Nanos,
    ) {
        for (end, request) in self.held.extract_if(.., |(end, _)| *end <= last) {
            if end >= first && engine.serves(&request) {
                engine.add_request(&request, now);
                let traced = self.by_model.entry(request.model.clone());
                traced.or_insert_with(|| Traced::new(questions)).add(&request, questions);
                self.admitted += 1;
            }
        }
    }
}
