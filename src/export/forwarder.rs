//! Spans that wait for `spans.forward`. They are held in memory only.

use tracing::warn;

use super::attempt::{Attempt, Lane, Next, Route};
use super::queue::Queue;
use super::transport::{Outcome, Payload};
use crate::config::Destination;
use crate::model::Nanos;
use crate::model::drops::{DropCounts, DropReason};

const MAX_QUEUE_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Forwarder {
    pub destination: Option<Destination>,
    queue: Queue,
    next_sequence: u64,
    /// The latest attempt failed, and the log has said so.
    is_failing: bool,
}

impl Forwarder {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Queues a trace request that holds `spans` spans. A full queue drops old ones.
    pub fn push(&mut self, protobuf: &[u8], spans: u64, now: Nanos, dropped: &mut DropCounts) {
        let Some(destination) = &self.destination else { return };
        let payload = Payload::new(protobuf, destination.compression);
        self.queue.push_next(&mut self.next_sequence, now, spans, payload);
        for request in self.queue.drop_old_exports(MAX_QUEUE_BYTES) {
            if dropped.of(DropReason::SpanQueueFull) == 0 {
                warn!("spans.forward is behind, so old spans are dropped; check its backend");
            }
            dropped.add(DropReason::SpanQueueFull, request.items);
        }
    }

    pub fn next(&mut self, dropped: &mut DropCounts) -> Next {
        let Some(request) = self.queue.front() else { return Next::Idle };
        let Some(destination) = &self.destination else {
            self.report(Some("it is gone from the settings"));
            dropped.add(DropReason::SpanRejected, std::mem::take(&mut self.queue).items());
            return Next::Idle;
        };
        Next::Send(Box::new(Attempt {
            destination: destination.clone(),
            payload: request.payload.clone(),
            route: Route::Spans,
            lane: Lane::Main,
            sequence: request.sequence,
        }))
    }

    pub fn on_response(&mut self, attempt: &Attempt, outcome: &Outcome, dropped: &mut DropCounts) {
        self.report(match outcome {
            Outcome::Accepted => None,
            Outcome::Partial { message, .. } => Some(message),
            Outcome::Retry { cause, .. } | Outcome::Rejected { cause } => Some(cause),
        });
        if outcome.is_final()
            && let Some(request) = self.queue.pop(attempt.sequence)
        {
            dropped.add(DropReason::SpanRejected, outcome.rejected_of(request.items));
        }
    }

    /// Logs the first error of a run of them.
    fn report(&mut self, error: Option<&str>) {
        if let Some(error) = error
            && !self.is_failing
        {
            warn!("spans.forward: {error}");
        }
        self.is_failing = error.is_some();
    }
}
