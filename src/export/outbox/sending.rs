//! Chooses what to send, and acts on each answer.

use super::Outbox;
use super::backlog::is_oversized;
use crate::config::Protocol;
use crate::export::attempt::{Attempt, Lane, Next, Route};
use crate::export::queue::{History, Queue};
use crate::export::transport::{Outcome, Payload};
use crate::model::Nanos;
use crate::model::drops::{DropCounts, DropReason};
use crate::model::time::SECOND;

/// A server's export and the sidecar's own share one connection.
const FEW_REQUESTS: usize = 2;
/// About a minute of back-off. Then deltas are risked again, since a backend may fail on empty requests.
const MAX_PROBES: u32 = 16;
/// A limit on size that was learnt from a refusal may have been a passing fault.
const SIZE_LIMIT_LIFETIME: Nanos = 600 * SECOND;

/// What the backend's answers have shown that it can take.
#[derive(Default)]
pub struct Flow {
    /// How many requests may be in flight beyond the first. The method is slow start: each success doubles
    /// the whole, and any refusal leaves one.
    extra_requests: usize,
    /// After a failure that may have cost deltas, empty requests test the backend until it works again.
    probes_left: u32,
    is_probing: bool,
    size_limit: Option<SizeLimit>,
}

struct SizeLimit {
    bytes: usize,
    expires: Nanos,
}

impl Flow {
    /// Of uncompressed protobuf.
    pub fn max_request_bytes(&self) -> usize {
        self.size_limit.as_ref().map_or(usize::MAX, |limit| limit.bytes)
    }

    pub fn forget_backend(&mut self) {
        *self = Self { is_probing: self.is_probing, ..Self::default() };
    }

    fn on_response(&mut self, attempt: &Attempt, outcome: &Outcome, now: Nanos) {
        self.size_limit.take_if(|limit| now > limit.expires);
        self.extra_requests = match outcome {
            Outcome::Accepted | Outcome::Partial { .. } => {
                self.extra_requests.saturating_mul(2).saturating_add(1)
            }
            _ => 0,
        };
        if let Outcome::TooLarge { .. } = outcome
            && attempt.can_split
        {
            let bytes = self.max_request_bytes().min(attempt.payload.plain_len() / 2);
            self.size_limit = Some(SizeLimit { bytes, expires: now.saturating_add(SIZE_LIMIT_LIFETIME) });
        }
        if attempt.lane == Lane::Probe {
            self.is_probing = false;
            self.probes_left = match outcome {
                Outcome::Failed { .. } | Outcome::Retry { .. } | Outcome::Unconfirmed { .. } => {
                    self.probes_left.saturating_sub(1)
                }
                _ => 0,
            };
        }
    }
}

impl Outbox {
    pub(super) fn max_in_flight(&self) -> usize {
        match self.settings.destination.protocol {
            Protocol::Stdout => 1,
            _ => self.settings.max_concurrent_requests.max(1),
        }
    }

    pub(super) fn queue_mut(&mut self, lane: Lane) -> &mut Queue {
        if lane == Lane::Health { &mut self.health.queue } else { &mut self.queue }
    }

    /// The servers' metrics go first. Behind a backlog the lanes take turns, so neither starves the other.
    pub fn next(&mut self, dropped: &mut DropCounts) -> Next {
        self.remove_replaced();
        let in_flight = self.queue.in_flight() + self.health.queue.in_flight();
        let queued = self.queue.iter().len() + self.health.queue.iter().len();
        let is_window_full = in_flight > self.flow.extra_requests || in_flight >= self.max_in_flight();
        if self.flow.is_probing || is_window_full || (in_flight > 0 && queued <= FEW_REQUESTS) {
            return Next::Idle;
        }
        if self.flow.probes_left > 0 && !self.queue.is_empty() {
            self.flow.is_probing = true;
            let empty = Payload::new(&[], self.settings.destination.compression);
            return Next::Send(self.attempt(Lane::Probe, 0, empty));
        }
        let is_turn_of_health = self.queue.has_backlog() && !self.health.went_last;
        let lanes = if is_turn_of_health { [Lane::Health, Lane::Main] } else { [Lane::Main, Lane::Health] };
        let mut next = Next::Idle;
        for lane in lanes {
            match self.next_from(lane, dropped) {
                Next::Idle => {}
                Next::Send(attempt) => {
                    self.health.went_last = lane == Lane::Health;
                    return Next::Send(attempt);
                }
                // Health would take the one connection just before the servers' metrics need it.
                wait if in_flight == 0 && !self.queue.has_backlog() => return wait,
                wait => next = wait,
            }
        }
        next
    }

    fn next_from(&mut self, lane: Lane, dropped: &mut DropCounts) -> Next {
        let max_bytes = self.flow.max_request_bytes();
        while self.queue_mut(lane).next_to_send().is_some_and(|request| is_oversized(request, max_bytes)) {
            if self.open.is_some() {
                return Next::Idle;
            }
            self.split_oversized(lane, dropped);
        }
        let Some(sequence) = self.queue_mut(lane).next_to_send().map(|request| request.sequence) else {
            return Next::Idle;
        };
        if lane == Lane::Main && self.lists_refusals {
            if self.open.is_some() {
                return Next::Idle;
            }
            self.withdraw_refusals();
        }
        if lane == Lane::Main
            && let Some(wait) = self.wait_for_disk(sequence)
        {
            return wait;
        }
        let has_backlog = self.queue_mut(lane).has_backlog();
        let Some(request) = self.queue_mut(lane).sent(sequence) else { return Next::Idle };
        request.is_in_flight = true;
        let can_split = request.items > 1;
        let can_skip = has_backlog && !request.export.is_delta();
        let payload = request.payload.clone();
        let mut attempt = self.attempt(lane, sequence, payload);
        attempt.can_split = can_split;
        attempt.can_skip = can_skip;
        Next::Send(attempt)
    }

    fn attempt(&self, lane: Lane, sequence: u64, payload: Payload) -> Box<Attempt> {
        Attempt::new(&self.destination, Route::Metrics(self.slot), lane, sequence, payload)
    }

    /// For attempts whose answers will never be read.
    pub fn abandon_attempts(&mut self) {
        self.flow.is_probing = false;
        self.queue.abandon_attempts();
        self.health.queue.abandon_attempts();
    }

    /// Counts and logs the outcome. If it settles the request, that leaves its queue and the state folder.
    pub fn on_response(
        &mut self,
        attempt: &Attempt,
        outcome: &Outcome,
        now: Nanos,
        dropped: &mut DropCounts,
    ) {
        self.flow.on_response(attempt, outcome, now);
        if attempt.lane == Lane::Probe {
            return;
        }
        let history = match outcome {
            Outcome::Retry { .. } => Some(History::Refused),
            Outcome::TooLarge { .. } if attempt.can_split => Some(History::Refused),
            Outcome::Unconfirmed { .. } => Some(History::Unconfirmed),
            _ => None,
        };
        match history {
            Some(history) => {
                if let Some(request) = self.queue_mut(attempt.lane).sent(attempt.sequence) {
                    request.end_attempt(history);
                }
            }
            None => self.settle(attempt, outcome, now, dropped),
        }
        self.report(attempt, outcome);
        self.merge_aged_deltas(now, dropped);
        if attempt.lane == Lane::Main && matches!(outcome, Outcome::Retry { .. }) {
            self.save_refusals();
        }
    }

    fn settle(&mut self, attempt: &Attempt, outcome: &Outcome, now: Nanos, dropped: &mut DropCounts) {
        let Some(request) = self.queue_mut(attempt.lane).remove_sent(attempt.sequence) else { return };
        let rejected = outcome.rejected_of(request.items);
        dropped.add(DropReason::Rejected, rejected);
        if attempt.lane == Lane::Health {
            return;
        }
        self.remove_from_disk(request.sequence);
        let export = request.export;
        // A request from before the clock stepped back, and a restart, has a time that is yet to come.
        let time = export.time.min(self.state.exported);
        if rejected > 0 {
            self.last_refused = time;
        }
        match outcome {
            Outcome::Failed { .. } if export.is_delta() => self.flow.probes_left = MAX_PROBES,
            Outcome::Failed { .. } => self.incomplete_export = Some(export.number),
            _ => {}
        }
        let is_last = self.queue.front().is_none_or(|next| next.export.number != export.number);
        if is_last && self.incomplete_export != Some(export.number) {
            self.last_answered = time;
        }
        if self.queue.is_empty() && !self.is_behind {
            self.backlog_since = None;
        }
        match outcome {
            // It says nothing of the backend's pace.
            Outcome::Failed { .. } => return,
            Outcome::Rejected { .. } if !export.is_delta() => self.skip_older_half(dropped),
            _ => {}
        }
        self.catch_up.on_answer(attempt.took, now);
        self.keep_pace(export.number, dropped);
    }
}
