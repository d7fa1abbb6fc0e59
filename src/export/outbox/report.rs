//! What the log and `/status` say about an exporter.

use std::collections::BTreeMap;

use serde::Serialize;
use tracing::{info, warn};

use super::Outbox;
use crate::export::attempt::{Attempt, Lane};
use crate::export::queue::History;
use crate::export::transport::Outcome;
use crate::model::Nanos;
use crate::model::drops::{DropCounts, DropReason};
use crate::model::time::seconds;

const FALLING_BEHIND: &str = "the backend takes pushes more slowly than they are made, so time resolution is \
                              given up and totals are kept; raise max_concurrent_requests or export.interval";

/// An exporter's entry in `/status`.
#[derive(Debug, Default, Serialize)]
pub struct ExporterStatus {
    pub endpoint: String,
    pub error: Option<String>,
    /// Attempts, by outcome.
    pub requests: BTreeMap<&'static str, u64>,
    pub queued_requests: usize,
    pub queued_bytes: usize,
    pub queue_age_seconds: f64,
    /// Since the queue was last empty.
    pub backlog_seconds: f64,
}

impl Outbox {
    pub(super) fn report(&mut self, attempt: &Attempt, outcome: &Outcome) {
        let (name, error) = describe(attempt, outcome);
        *self.attempts.entry(name).or_default() += 1;
        // A success does not end the error of a request that was in flight beside it.
        let awaits_retry = self
            .queue_mut(attempt.lane)
            .first_export()
            .any(|request| request.history != History::Untried && request.sequence != attempt.sequence);
        if error.is_some() || !awaits_retry {
            self.set_error(attempt.lane, error);
        }
    }

    pub(super) fn errors(&self) -> impl Iterator<Item = &str> {
        self.error.iter().chain(&self.health.error).map(String::as_str)
    }

    /// Logs an error when it begins, changes or ends.
    fn set_error(&mut self, lane: Lane, error: Option<String>) {
        // Counts and times in a backend's message change with every request.
        let without_digits = |text: &str| text.replace(|character: char| character.is_ascii_digit(), "");
        if let Some(error) = &error
            && self.errors().all(|logged| without_digits(logged) != without_digits(error))
        {
            warn!("{}: {error}", self.label());
        }
        let was_failing = self.errors().next().is_some();
        if lane == Lane::Health {
            self.health.error = error;
        } else {
            self.error = error;
        }
        if was_failing && self.errors().next().is_none() {
            info!("{} delivers again", self.label());
        }
    }

    fn label(&self) -> String {
        format!("exporter {} ({})", self.state.index, self.settings.destination.shown())
    }

    pub(super) fn report_full(&self, reason: DropReason, count: u64, dropped: &mut DropCounts) {
        if dropped.of(reason) == 0 {
            warn!(
                "the queue of exporter {} is full, so time resolution is given up and totals are kept; \
                 raise max_queue_bytes to ride out longer outages",
                self.state.index
            );
        }
        dropped.add(reason, count);
    }

    /// Why the export at `time` has not arrived whole, if it has not.
    pub fn why_undelivered(&self, time: Nanos) -> Option<String> {
        if self.answered_until() >= time && self.last_refused < time {
            return None;
        }
        let waits_for_disk = self.queue.front().and_then(|request| self.wait_for_disk(request.sequence));
        let why = match self.errors().next() {
            Some(error) => error,
            None if waits_for_disk.is_some() => "state_dir is too slow; raise export.shutdown_timeout",
            None => "no answer in time; raise export.shutdown_timeout",
        };
        Some(format!("{} has not delivered: {why}", self.label()))
    }

    pub fn has_backlog_or_error(&self) -> bool {
        !self.queue.is_empty() || self.errors().next().is_some()
    }

    pub fn status(&self, now: Nanos) -> ExporterStatus {
        let oldest = self.queue.front().map_or(now, |request| request.export.time);
        let backlog = now.saturating_sub(self.backlog_since.unwrap_or(now));
        let is_falling_behind = !self.queue.is_empty() && backlog > self.interval.saturating_mul(2);
        let error = match self.errors().next() {
            None if is_falling_behind => Some(FALLING_BEHIND),
            error => error,
        };
        ExporterStatus {
            endpoint: self.settings.destination.shown(),
            error: error.map(str::to_owned),
            requests: self.attempts.clone(),
            queued_requests: self.queue.iter().len(),
            queued_bytes: self.queue.bytes(),
            queue_age_seconds: seconds(now.saturating_sub(oldest)),
            backlog_seconds: seconds(backlog),
        }
    }
}

/// The name under which the attempt is counted, and its error.
fn describe(attempt: &Attempt, outcome: &Outcome) -> (&'static str, Option<String>) {
    let (name, error) = match outcome {
        Outcome::Accepted => return ("accepted", None),
        Outcome::Partial { rejected: 0, message } => ("accepted", format!("the backend warns: {message}")),
        Outcome::Partial { rejected, message } => (
            "partial",
            format!("the backend rejected {rejected} points, which are not sent again: {message}"),
        ),
        Outcome::Retry { cause, .. } | Outcome::Unconfirmed { cause, .. } => {
            ("retry", format!("the push will be tried again: {cause}"))
        }
        Outcome::TooLarge { cause } if attempt.can_split => {
            ("retry", format!("the push will be split and tried again: {cause}"))
        }
        Outcome::Failed { cause } => {
            ("rejected", format!("the push failed and is not tried again, since it may be stored: {cause}"))
        }
        Outcome::TooLarge { cause } | Outcome::Rejected { cause } => {
            ("rejected", format!("the push is refused and not tried again: {cause}"))
        }
    };
    (name, Some(error))
}
