//! Matches requests known from spans with requests counted by scrapes.
//!
//! Scrapes say how many requests there were. A span replaces the estimate for one of them with its
//! exact value, so sampled, late or resent spans never change a count.

use super::checkpoint::Checkpoint;
use super::class::Class;
use super::objectives::Latencies;
use super::options::{Identity, Policy};
use super::plan::Plan;
use super::planning::{Origin, Planner};
use crate::engine::latency::{COUNTED_LATER, Placed, SpanSample};
use crate::model::drops::{DropCounts, DropReason};
use crate::model::time::SECOND;
use crate::model::{Attributes, Exemplar, Nanos, RequestRecord, names};
use crate::schema::Recognition;

/// A span that ends further than this from its arrival has a clock that we cannot use.
const MAX_CLOCK_GAP: Nanos = 120 * SECOND;

/// One latency of one request, from its span, that is yet to be matched.
#[derive(Debug)]
pub struct PendingValue {
    metric: &'static str,
    model: Option<String>,
    sample: SpanSample,
    request: Latencies,
    received: Nanos,
    /// The request had one response at most, as a classifier's has.
    is_whole_answer: bool,
}

/// Queues the request's TTFT, TPOT and duration, unless that would exceed `limits.max_held_spans`.
pub fn enqueue(
    pending: &mut Vec<PendingValue>,
    request: &RequestRecord,
    policy: &Policy,
    drops: &mut DropCounts,
    now: Nanos,
) {
    let after = |seconds: f64| request.start.saturating_add((seconds * SECOND as f64) as Nanos);
    let end = after(request.duration);
    let values = [
        (names::TTFT, request.ttft, request.ttft.map_or(end, after)),
        (names::TPOT, request.tpot, end),
        (names::DURATION, Some(request.duration), end),
    ];
    if pending.len() >= policy.limits.max_held_spans.saturating_mul(values.len()) {
        drops.add(DropReason::TooManySpans, 1);
        return;
    }
    let is_whole_answer = request.output_tokens.is_some_and(|tokens| tokens <= 1);
    for (metric, value, time) in values {
        let Some(value) = value else { continue };
        let exemplar = Exemplar { value, time, trace_id: request.trace_id, span_id: request.span_id };
        let sample = SpanSample { exemplar, timed: end.abs_diff(now) <= MAX_CLOCK_GAP };
        pending.push(PendingValue {
            metric,
            model: request.model.clone(),
            sample,
            request: request.into(),
            received: now,
            is_whole_answer,
        });
    }
}

pub struct SpanMatcher<'a> {
    pub policy: &'a Policy,
    pub identity: &'a Identity,
    pub recognition: &'a Recognition,
    pub plan: &'a Plan,
    pub checkpoint: &'a mut Checkpoint,
    pub drops: &'a mut DropCounts,
    pub placed: &'a mut Placed,
}

impl SpanMatcher<'_> {
    /// Matches the pending values that it can, then releases the intervals that ended by `deadline`.
    pub fn run(mut self, pending: &mut Vec<PendingValue>, deadline: Nanos) {
        self.checkpoint.objectives.begin_round(&self.policy.objectives);
        if let Some(last_scrape) = self.checkpoint.last_good_scrape
            && !pending.is_empty()
        {
            let counted = self.counted_latencies();
            pending.retain(|span| !self.resolve(span, &counted, last_scrape, deadline));
        }
        let Checkpoint { streams, objectives, last_good_scrape, watching_since, .. } = self.checkpoint;
        for (id, stream) in streams {
            let estimates = objectives.estimates_of(*id, stream);
            if let Some(refined) = stream.refined() {
                refined.release(deadline, self.placed, estimates);
            }
        }
        objectives.end_round(*last_good_scrape, *watching_since);
    }

    /// The request latencies whose counts come from scrapes.
    fn counted_latencies(&self) -> Vec<u64> {
        let fed = self.plan.feeds.iter().map(|feed| feed.stream);
        let mut ids: Vec<u64> =
            fed.chain(self.plan.derivations.iter().map(|derivation| derivation.stream)).collect();
        ids.sort_unstable();
        ids.dedup();
        ids.retain(|id| {
            self.checkpoint
                .streams
                .get(id)
                .is_some_and(|stream| names::REQUEST_LATENCIES.contains(&&*stream.metric.name))
        });
        ids
    }

    /// Tries to match one value. Returns whether it can leave the queue.
    fn resolve(&mut self, span: &PendingValue, counted: &[u64], last_scrape: Nanos, deadline: Nanos) -> bool {
        let mut candidates = 0;
        let mut last_candidate = None;
        for id in counted {
            let Some(stream) = self.checkpoint.streams.get_mut(id) else { continue };
            let is_its_model =
                span.model.is_none() || span.model.as_deref() == stream.attributes.get(names::MODEL);
            if stream.metric.name == span.metric && is_its_model {
                candidates += 1;
                last_candidate = Some(id);
                if stream.refined().is_some_and(|refined| refined.match_span(&span.sample, last_scrape)) {
                    self.checkpoint.objectives.add_span(stream, span.request);
                    return true;
                }
            }
        }
        // Only a scrape from well after the request shows that the server did not count it.
        let is_overdue = span.sample.counted_by(last_scrape)
            || (candidates == 0 && last_scrape > span.received.saturating_add(COUNTED_LATER));
        if span.received > deadline && !is_overdue {
            return false;
        }
        if candidates == 0 {
            self.add_uncounted(span);
            return true;
        }
        self.drops.add(DropReason::UnmatchedSpan, 1);
        // It still gives an exemplar: the slowest requests are the likeliest to come too late.
        if candidates == 1
            && let Some(stream) = last_candidate.and_then(|id| self.checkpoint.streams.get_mut(id))
            && let Some(refined) = stream.refined()
        {
            refined.remember(span.sample.exemplar);
            self.checkpoint.objectives.add_unmatched_span(stream, span.request);
        }
        true
    }

    /// For a latency that the server has no histogram of, so that spans are its only source.
    fn add_uncounted(&mut self, span: &PendingValue) {
        let Self { policy, identity, recognition, checkpoint, plan, placed, .. } = self;
        let mut rules = recognition.rules();
        let Some(rule) =
            rules.find(|rule| rule.metric.name == span.metric && policy.wants(span.metric, &rule.group))
        else {
            return;
        };
        let is_its_model =
            |scope: &&Attributes| span.model.is_none() || scope.get(names::MODEL) == span.model.as_deref();
        let Some(scope) = plan.scopes.iter().find(is_its_model) else {
            self.drops.add(DropReason::UnmatchedSpan, 1);
            return;
        };
        let mut planner = Planner { policy, identity, recognition, checkpoint, now: span.received };
        // Until a model has streamed an answer or counted tokens, it is not known to be a chat model.
        let (id, stream) = if !span.is_whole_answer || has_first_tokens(planner.checkpoint, scope) {
            planner.rule_stream(rule, scope, &[], Origin::Derived)
        } else if span.metric == names::DURATION {
            let attributes = scope.iter().chain([(names::SOURCE, "derived")]).collect();
            planner.stream(&rule.metric, attributes, Class::Mapped, Origin::Derived)
        } else {
            return;
        };
        if let Some(refined) = stream.refined() {
            refined.add_uncounted(span.sample.exemplar, placed);
        }
        if let Some(stream) = checkpoint.streams.get(&id) {
            checkpoint.objectives.add_span(stream, span.request);
        }
    }
}

/// Whether the model has had a TTFT, or the server has counted output tokens for it.
fn has_first_tokens(checkpoint: &Checkpoint, scope: &Attributes) -> bool {
    let streams = checkpoint.streams.values();
    let mut of_model =
        streams.filter(|stream| stream.attributes.get(names::MODEL) == scope.get(names::MODEL));
    of_model.any(|stream| match stream.metric.name.as_str() {
        names::TTFT => !stream.withheld,
        names::TOKENS => {
            stream.attributes.get(names::TOKEN_TYPE) == Some("output") && stream.latest.level > 0.0
        }
        _ => false,
    })
}
