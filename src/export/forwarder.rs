//! Spans that wait for `spans.forward`. They are held in memory only.

use tracing::warn;

use super::attempt::{Attempt, Lane, Next, Route};
use super::queue::{Export, History, Queue};
use super::split::Part;
use super::transport::{Outcome, Payload};
use crate::config::{Destination, Temporality};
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

    pub fn queued_bytes(&self) -> usize {
        self.queue.bytes()
    }

    /// For attempts whose answers will never be read.
    pub fn abandon_attempts(&mut self) {
        self.queue.abandon_attempts();
    }

    /// Queues a trace request that holds `spans` spans. A queue beyond its cap or `room` drops old ones.
    pub fn push(&mut self, protobuf: &[u8], spans: u64, now: Nanos, room: usize, dropped: &mut DropCounts) {
        let Some(destination) = &self.destination else { return };
        let payload = Payload::new(protobuf, destination.compression);
        let export =
            Export { number: self.next_sequence, time: now, timestamp: now, temporality: Temporality::Delta };
        self.queue.push(
            &mut self.next_sequence,
            export,
            vec![Part { payload, items: spans }],
            History::Untried,
        );
        for request in self.queue.drop_old_exports(MAX_QUEUE_BYTES.min(room), |_| true) {
            if dropped.of(DropReason::SpanQueueFull) == 0 {
                warn!("spans.forward is behind, so old spans are dropped; check its backend");
            }
            dropped.add(DropReason::SpanQueueFull, request.items);
        }
    }

    pub fn next(&mut self, dropped: &mut DropCounts) -> Next {
        let Some(request) = self.queue.next_to_send() else { return Next::Idle };
        let Some(destination) = &self.destination else {
            self.report(Some("it is gone from the settings"));
            dropped.add(DropReason::SpanRejected, std::mem::take(&mut self.queue).items());
            return Next::Idle;
        };
        request.is_in_flight = true;
        Next::Send(Attempt::new(
            destination,
            Route::Spans,
            Lane::Main,
            request.sequence,
            request.payload.clone(),
        ))
    }

    pub fn on_response(&mut self, attempt: &Attempt, outcome: &Outcome, dropped: &mut DropCounts) {
        self.report(outcome.message());
        if matches!(outcome, Outcome::Retry { .. } | Outcome::Unconfirmed { .. }) {
            self.queue.abandon_attempts();
        } else if let Some(request) = self.queue.remove_sent(attempt.sequence) {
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
