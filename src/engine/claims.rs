//! Matches requests known from spans with requests counted by scrapes.

use super::Engine;
use super::planner::Planner;
use crate::engine::latency::{COUNTED_LATER, Claim};
use crate::model::drops::DropReason;
use crate::model::time::SECOND;
use crate::model::{Attributes, Exemplar, Nanos, RequestRecord, names};

/// A span that ends further than this from its arrival has a clock that we cannot use.
const MAX_CLOCK_GAP: Nanos = 120 * SECOND;

#[derive(Debug)]
pub struct Waiting {
    metric: &'static str,
    model: Option<String>,
    claim: Claim,
    received: Nanos,
}

impl Engine {
    /// Whether a request's spans can be this target's.
    pub fn serves(&self, request: &RequestRecord) -> bool {
        let has_model =
            |model: &str| self.plan.scopes.iter().any(|scope| scope.get(names::MODEL) == Some(model));
        self.memory.server.as_deref() == Some(&request.server)
            && request.model.as_deref().is_none_or(has_model)
    }

    /// Takes a finished request from its spans. It is placed at the next scrape or export.
    pub fn add_request(&mut self, request: &RequestRecord, now: Nanos) {
        let after = |seconds: f64| request.start.saturating_add((seconds * SECOND as f64) as Nanos);
        let end = after(request.duration);
        let values = [
            (names::TTFT, request.ttft, request.ttft.map_or(end, after)),
            (names::TPOT, request.tpot, end),
            (names::DURATION, Some(request.duration), end),
        ];
        if self.waiting.len() >= self.policy.limits.max_held_spans.saturating_mul(values.len()) {
            return self.drops.add(DropReason::TooManySpans, 1);
        }
        for (metric, value, time) in values {
            let Some(value) = value else { continue };
            let exemplar = Exemplar { value, time, trace_id: request.trace_id, span_id: request.span_id };
            let claim = Claim { exemplar, timed: end.abs_diff(now) <= MAX_CLOCK_GAP };
            self.waiting.push(Waiting { metric, model: request.model.clone(), claim, received: now });
        }
    }

    /// Lets waiting spans claim their places, then releases the intervals that ended by `deadline`.
    pub(super) fn place(&mut self, deadline: Nanos) {
        if let Some(last_scrape) = self.memory.last_good_scrape.filter(|_| !self.waiting.is_empty()) {
            let counted = self.counted_latencies();
            let mut waiting = std::mem::take(&mut self.waiting);
            waiting.retain(|span| !self.resolve(span, &counted, last_scrape, deadline));
            self.waiting = waiting;
        }
        for stream in self.memory.streams.values_mut() {
            if let Some(refined) = stream.refined() {
                refined.release(deadline, &mut self.placed);
            }
        }
    }

    /// The request latencies whose counts come from scrapes.
    fn counted_latencies(&self) -> Vec<u64> {
        let fed = self.plan.feeds.iter().map(|feed| feed.stream);
        let mut ids: Vec<u64> =
            fed.chain(self.plan.derivations.iter().map(|derivation| derivation.stream)).collect();
        ids.sort_unstable();
        ids.dedup();
        ids.retain(|id| {
            self.memory
                .streams
                .get(id)
                .is_some_and(|stream| names::REQUEST_LATENCIES.contains(&&*stream.metric.name))
        });
        ids
    }

    /// Returns whether the span is done with.
    fn resolve(&mut self, span: &Waiting, counted: &[u64], last_scrape: Nanos, deadline: Nanos) -> bool {
        let (mut candidates, mut latest) = (0, None);
        for id in counted {
            let Some(stream) = self.memory.streams.get_mut(id) else { continue };
            let is_its_model =
                span.model.is_none() || span.model.as_deref() == stream.attributes.get(names::MODEL);
            if stream.metric.name == span.metric && is_its_model {
                (candidates, latest) = (candidates + 1, Some(id));
                if stream.refined().is_some_and(|refined| refined.claim(&span.claim, last_scrape)) {
                    return true;
                }
            }
        }
        // Only a scrape from well after the request shows that it has no place, or no histogram.
        let is_overdue = span.claim.counted_by(last_scrape)
            || (candidates == 0 && last_scrape > span.received.saturating_add(COUNTED_LATER));
        if span.received > deadline && !is_overdue {
            return false;
        }
        if candidates == 0 {
            self.add_uncounted(span);
            return true;
        }
        self.drops.add(DropReason::UnmatchedSpan, 1);
        // The slowest requests are the likeliest to come too late, and the most worth a link.
        let only = latest.filter(|_| candidates == 1).and_then(|id| self.memory.streams.get_mut(id));
        if let Some(refined) = only.and_then(|stream| stream.refined()) {
            refined.remember(span.claim.exemplar);
        }
        true
    }

    fn add_uncounted(&mut self, span: &Waiting) {
        let Self { policy, identity, recognition, memory, plan, placed, .. } = self;
        let mut rules = recognition.schema.iter().flat_map(|schema| &schema.metrics);
        let Some(rule) =
            rules.find(|rule| rule.metric.name == span.metric && policy.wants(span.metric, &rule.group))
        else {
            return;
        };
        let is_its_model =
            |scope: &&Attributes| span.model.is_none() || scope.get(names::MODEL) == span.model.as_deref();
        let Some(scope) = plan.scopes.iter().find(is_its_model) else {
            return self.drops.add(DropReason::UnmatchedSpan, 1);
        };
        let mut planner = Planner { policy, identity, recognition, memory, now: span.received };
        if let Some(refined) = planner.rule_stream(rule, scope, &[], true).1.refined() {
            refined.add_uncounted(span.claim.exemplar, placed);
        }
    }
}
