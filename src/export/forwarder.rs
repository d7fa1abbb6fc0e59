//! Encoded spans or events that wait for a backend. They are held in memory only.

use std::rc::Rc;

use tracing::warn;

use super::attempt::{Attempt, Lane, Next, Route};
use super::queue::{Export, History, Queue};
use super::split::Part;
use super::transport::{Outcome, Payload};
use crate::config::{Destination, Temporality};
use crate::model::Nanos;
use crate::model::drops::{DropCounts, DropReason};

const MAX_QUEUE_BYTES: usize = 8 << 20;

pub struct Forwarder {
    route: Route,
    /// The setting to name in the log.
    setting: &'static str,
    queue_full: DropReason,
    rejected: DropReason,
    pub destination: Rc<Destination>,
    queue: Queue,
    next_sequence: u64,
    /// The latest attempt failed, and the log has said so.
    is_failing: bool,
}

impl Forwarder {
    pub fn new(route: Route, destination: Rc<Destination>) -> Self {
        let (setting, queue_full, rejected) = match route {
            Route::Spans => ("spans.forward", DropReason::SpanQueueFull, DropReason::SpanRejected),
            _ => ("an exporter's events", DropReason::EventQueueFull, DropReason::EventRejected),
        };
        Self {
            route,
            setting,
            queue_full,
            rejected,
            destination,
            queue: Queue::default(),
            next_sequence: 0,
            is_failing: false,
        }
    }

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

    /// Queues a request that holds `items` spans or events. A queue beyond its cap or `room` drops old ones.
    pub fn push(&mut self, protobuf: &[u8], items: u64, now: Nanos, room: usize, dropped: &mut DropCounts) {
        let payload = Payload::new(protobuf, self.destination.compression);
        let export =
            Export { number: self.next_sequence, time: now, timestamp: now, temporality: Temporality::Delta };
        self.queue.push(&mut self.next_sequence, export, vec![Part { payload, items }], History::Untried);
        for request in self.queue.drop_old_exports(MAX_QUEUE_BYTES.min(room), |_| true) {
            if dropped.of(self.queue_full) == 0 {
                warn!("{}: the queue is full, so the oldest are dropped; check the backend", self.setting);
            }
            dropped.add(self.queue_full, request.items);
        }
    }

    /// For one that has left the settings.
    pub fn discard(mut self, dropped: &mut DropCounts) {
        if !self.is_empty() {
            self.report(Some("it is gone from the settings"));
            dropped.add(self.rejected, self.queue.items());
        }
    }

    pub fn next(&mut self) -> Next {
        let Some(request) = self.queue.next_to_send() else { return Next::Idle };
        request.is_in_flight = true;
        Next::Send(Attempt::new(
            &self.destination,
            self.route,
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
            dropped.add(self.rejected, outcome.rejected_of(request.items));
        }
    }

    /// Logs the first error of a run of them.
    fn report(&mut self, error: Option<&str>) {
        if let Some(error) = error
            && !self.is_failing
        {
            warn!("{}: {error}", self.setting);
        }
        self.is_failing = error.is_some();
    }
}
