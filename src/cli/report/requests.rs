//! What spans add to a report.

use std::collections::BTreeMap;

use super::Questions;
use super::batching::Batches;
use super::objective::Tested;
use crate::engine::Engine;
use crate::model::time::SECOND;
use crate::model::{Nanos, RequestRecord};

/// A span that ends further than this from its arrival has a clock that cannot place it in the window.
const MAX_CLOCK_GAP: Nanos = 120 * SECOND;

/// One model's requests.
#[derive(Debug, Clone)]
pub struct Traced {
    pub batches: Option<Batches>,
    /// One for each objective.
    pub tested: Vec<Tested>,
}

impl Traced {
    pub fn new(questions: &Questions) -> Self {
        let tested = vec![Tested::default(); questions.objectives.len()];
        Self { batches: questions.batch_size.map(Batches::new), tested }
    }

    fn add(&mut self, request: &RequestRecord, questions: &Questions) {
        if let (Some(batches), Some(input), Some(output)) =
            (&mut self.batches, request.input_tokens, request.output_tokens)
        {
            batches.add(request.start, [input, output]);
        }
        for (tested, objective) in self.tested.iter_mut().zip(&questions.objectives) {
            if let Some(seconds) = (objective.latency.of_span)(request) {
                tested.requests += 1;
                tested.met += u64::from(seconds <= objective.seconds);
            }
        }
    }
}

/// Lets through the requests that ended between the first scrape and the last.
#[derive(Debug, Default)]
pub struct Requests {
    /// Each with when it ended, until a later scrape shows that the window reaches that far.
    early: Vec<(Nanos, RequestRecord)>,
    pub by_model: BTreeMap<Option<String>, Traced>,
    pub admitted: u64,
    pub dropped: u64,
}

impl Requests {
    pub fn hold(&mut self, requests: Vec<RequestRecord>, now: Nanos, max_held: usize) {
        for request in requests {
            let end = request.start.saturating_add((request.duration * SECOND as f64) as Nanos);
            if self.early.len() < max_held {
                self.early.push((if end.abs_diff(now) <= MAX_CLOCK_GAP { end } else { now }, request));
            } else {
                self.dropped += 1;
            }
        }
    }

    pub fn admit(
        &mut self,
        (first, last): (Nanos, Nanos),
        engine: &mut Engine,
        questions: &Questions,
        now: Nanos,
    ) {
        for (end, request) in self.early.extract_if(.., |(end, _)| *end <= last) {
            if end >= first && engine.serves(&request) {
                engine.add_request(&request, now);
                let traced = self.by_model.entry(request.model.clone());
                traced.or_insert_with(|| Traced::new(questions)).add(&request, questions);
                self.admitted += 1;
            }
        }
    }
}
