//! Turns a server's spans into one record for each request.

mod measure;
mod recent;
#[cfg(test)]
mod tests;
mod waiting;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;

use crate::model::drops::{DropCounts, DropReason};
use crate::model::time::SECOND;
use crate::model::{Nanos, RequestRecord};
use crate::schema::spans::SpanRules;
use recent::Recent;
use waiting::{Half, Waiting};

/// A model's span can end as the request begins, so it waits as long as a request may last.
const MODEL_TIMEOUT: Nanos = 900 * SECOND;
/// A request's own span ends last, give or take a few of the sender's batches.
const REQUEST_TIMEOUT: Nanos = 30 * SECOND;

/// About what a waiting span takes, with its entries in the maps.
const WAITING_SPAN_BYTES: usize = 512;

/// A trace id and a span id, which is unique only within its trace.
type Id = ([u8; 16], [u8; 8]);

pub struct Assembler {
    rules: Vec<(String, SpanRules)>,
    tracker: Tracker,
}

impl Assembler {
    /// `rules` pairs each server's name with its rules. At most `max_held` spans wait for their partners.
    pub fn new(rules: Vec<(String, SpanRules)>, max_held: usize) -> Self {
        let waiting = Waiting::new(max_held);
        let seen = Recent::new(max_held);
        Self { rules, tracker: Tracker { waiting, seen, dropped: DropCounts::default() } }
    }

    /// The requests that these spans complete. Spans that no rule describes are ignored.
    pub fn push(&mut self, request: &ExportTraceServiceRequest, now: Nanos) -> Vec<RequestRecord> {
        let scopes = request.resource_spans.iter().flat_map(|resource| &resource.scope_spans);
        let mut records = Vec::new();
        for span in scopes.flat_map(|scope| &scope.spans) {
            let outcome = match part(&self.rules, span) {
                Some(part) => self.tracker.take(span, part, now),
                None => continue,
            };
            match outcome {
                Ok(record) => records.extend(record),
                Err(reason) => self.tracker.count_drop(reason),
            }
        }
        records
    }

    /// Gives up on missing partners. Returns the requests whose model never came, without one.
    pub fn expire(&mut self, now: Nanos) -> Vec<RequestRecord> {
        let overdue = self.tracker.waiting.remove_if(|half, since| {
            let timeout = if matches!(half, Half::Model(_)) { MODEL_TIMEOUT } else { REQUEST_TIMEOUT };
            // The absolute difference, since the clock may have been set back.
            now.abs_diff(since) >= timeout
        });
        let mut records = Vec::new();
        for half in overdue {
            match half {
                Half::Request(record) => records.push(*record),
                Half::Model(_) => self.tracker.count_drop(DropReason::SpanIncomplete),
            }
        }
        records
    }

    pub fn held_bytes(&self) -> usize {
        self.tracker.waiting.count() * WAITING_SPAN_BYTES
    }

    /// How many spans were dropped since the last call, by reason.
    pub fn take_dropped(&mut self) -> DropCounts {
        std::mem::take(&mut self.tracker.dropped)
    }
}

/// What a span says of a request, or the reason why it is of no use.
enum Part {
    Whole(Result<RequestRecord, DropReason>),
    /// All but the model.
    Root(Result<RequestRecord, DropReason>),
    /// The model of the request that is this span's parent.
    Model(String),
}

fn part(rules: &[(String, SpanRules)], span: &Span) -> Option<Part> {
    let mut parts = rules.iter().filter_map(|(server, rules)| match rules {
        SpanRules::Attributes(rules) if rules.span == span.name => {
            Some(Part::Whole(measure::by_attributes(server, rules, span)))
        }
        SpanRules::Attributes(_) => None,
        SpanRules::Events(rules) if rules.span == span.name => {
            Some(Part::Root(measure::by_events(server, rules, span)))
        }
        SpanRules::Events(rules) => measure::model(span, &rules.model).map(Part::Model),
    });
    // Several versions of a server may share a span's name but not its attributes.
    let fits = |part: &Part| !matches!(part, Part::Whole(Err(_)) | Part::Root(Err(_)));
    let first = parts.next()?;
    Some(if fits(&first) { first } else { parts.find(fits).unwrap_or(first) })
}

struct Tracker {
    /// By the id of the request's own span.
    waiting: Waiting,
    seen: Recent,
    dropped: DropCounts,
}

impl Tracker {
    fn take(&mut self, span: &Span, part: Part, now: Nanos) -> Result<Option<RequestRecord>, DropReason> {
        let id = id(&span.trace_id, &span.span_id).ok_or(DropReason::SpanInvalid)?;
        if !self.seen.insert(id) {
            return Err(DropReason::SpanDuplicate);
        }
        // An ensemble's steps name their models too. Their parent is a model's span, not a request's, so
        // they are discarded when that parent comes.
        let child = self.waiting.remove_model(id);
        let identified = |record| RequestRecord { trace_id: id.0, span_id: id.1, ..record };
        match (part, child) {
            (Part::Whole(record), _) => Ok(Some(identified(record?))),
            (Part::Root(record), model @ Some(_)) => Ok(Some(RequestRecord { model, ..identified(record?) })),
            (Part::Root(record), None) => self.hold(id, Half::Request(Box::new(identified(record?))), now),
            (Part::Model(model), _) => {
                let parent = self::id(&span.trace_id, &span.parent_span_id).ok_or(DropReason::SpanInvalid)?;
                match self.waiting.remove_request(parent) {
                    Some(record) => Ok(Some(RequestRecord { model: Some(model), ..record })),
                    None if self.seen.contains(parent) => Ok(None),
                    None => self.hold(parent, Half::Model(model), now),
                }
            }
        }
    }

    fn hold(&mut self, id: Id, half: Half, now: Nanos) -> Result<Option<RequestRecord>, DropReason> {
        if self.waiting.insert(id, half, now) { Ok(None) } else { Err(DropReason::TooManySpans) }
    }

    fn count_drop(&mut self, reason: DropReason) {
        self.dropped.add(reason, 1);
    }
}

fn id(trace: &[u8], span: &[u8]) -> Option<Id> {
    let id: Id = (trace.try_into().ok()?, span.try_into().ok()?);
    // OTLP reserves all-zero ids for "invalid".
    if id.0 == [0; 16] || id.1 == [0; 8] { None } else { Some(id) }
}
