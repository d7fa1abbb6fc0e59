//! Counts the requests that met the user's latency objectives. `docs/objectives.md` says what users get.
//!
//! The verdicts are on the very values that go into the refined histograms, so the two agree, and a count at a
//! server's bound is the server's own. Each round of span matching fills an `inbox` for each latency of each
//! `scope`. A `judge` for each objective then counts those values against its limits. A span shows whether its
//! request met them all; for the other requests, `pairing` estimates that.
//!
//! The counters live as long as the histograms that they come from.

mod inbox;
mod judge;
mod pairing;
mod scope;
mod verdicts;

use std::collections::BTreeMap;

use inbox::Inbox;
use scope::Scope;
pub use scope::applies_to;
pub use verdicts::Latencies;
use verdicts::{Latency, Verdicts};

use super::latency::Estimates;
use super::stream::Stream;
use crate::config::Objective;
use crate::model::{Attributes, Nanos, Point, StableHash, names};
use crate::state::record;

#[derive(Debug, Default)]
pub struct Objectives {
    /// The settings that the judges have. `None` after a restore, when they have none.
    settings: Option<Vec<Objective>>,
    /// By [`scope_key`].
    scopes: BTreeMap<u64, Scope>,
    /// The last good scrape, as of the last round.
    last_scrape: Option<Nanos>,
}

impl Objectives {
    pub fn begin_round(&mut self, settings: &[Objective]) {
        if self.settings.as_deref() != Some(settings) {
            self.settings = Some(settings.to_vec());
            for scope in self.scopes.values_mut() {
                scope.configure(settings);
            }
        }
        for scope in self.scopes.values_mut() {
            for latency in Latency::EACH {
                scope.inboxes[latency].histogram = None;
            }
        }
    }

    /// Takes a request whose span has given `stream` a value.
    pub fn add_span(&mut self, stream: &Stream, request: Latencies) {
        if let Some(inbox) = self.inbox_of(stream) {
            inbox.spans.push(request);
        }
    }

    /// Takes a request whose span has fitted none that `stream` counted.
    pub fn add_unmatched_span(&mut self, stream: &Stream, request: Latencies) {
        if let Some(inbox) = self.inbox_of(stream) {
            inbox.unmatched_spans.push(request);
        }
    }

    /// Where the stream's estimates go, if it is judged. Each round must call this for every stream.
    pub fn estimates_of(&mut self, id: u64, stream: &Stream) -> Option<&mut Vec<Estimates>> {
        let inbox = self.inbox_of(stream)?;
        inbox.add_stream(id, stream);
        Some(&mut inbox.estimates)
    }

    fn inbox_of(&mut self, stream: &Stream) -> Option<&mut Inbox> {
        let settings = self.settings.as_deref().unwrap_or_default();
        if settings.is_empty() || !stream.exported || stream.is_sum() {
            return None;
        }
        let latency = Latency::of_metric(&stream.metric.name)?;
        let new_scope = || Scope::new(scope_of(&stream.attributes).collect(), settings);
        let scope = self.scopes.entry(scope_key(&stream.attributes)).or_insert_with(new_scope);
        Some(&mut scope.inboxes[latency])
    }

    /// Judges what the round brought.
    pub fn end_round(&mut self, last_scrape: Option<Nanos>, watching_since: Nanos) {
        let previous_scrape = std::mem::replace(&mut self.last_scrape, last_scrape);
        self.scopes.retain(|_, scope| scope.has_source());
        for scope in self.scopes.values_mut() {
            let was_quiet = last_scrape != previous_scrape && !scope.has_estimates();
            scope.judge(previous_scrape.unwrap_or(watching_since));
            if was_quiet {
                for judge in &mut scope.judges {
                    judge.pass_quiet_interval();
                }
            }
        }
    }

    /// Gives a verdict on every request that has been counted.
    pub fn stop_waiting(&mut self) {
        for judge in self.scopes.values_mut().flat_map(|scope| &mut scope.judges) {
            judge.stop_waiting();
        }
    }

    /// Leaves out each criterion that rests on a stream for which `is_meaningless` holds.
    pub fn points(&self, is_meaningless: impl Fn(u64) -> bool) -> Vec<Point> {
        let mut points = Vec::new();
        for scope in self.scopes.values() {
            scope.add_points(&mut points, &is_meaningless);
        }
        points
    }

    /// Has every counter begin again from 0 at the last scrape, once its total has been moved elsewhere.
    pub fn restart_counters(&mut self) {
        let judges = self.scopes.values_mut().flat_map(|scope| &mut scope.judges);
        for counter in judges.flat_map(|judge| &mut judge.counters) {
            counter.verdicts = Verdicts::default();
            counter.start = counter.start.max(self.last_scrape.unwrap_or_default());
        }
    }

    pub fn judge_count(&self) -> usize {
        self.scopes.values().map(|scope| scope.judges.len()).sum()
    }

    pub fn to_record(&self) -> Vec<record::ObjectiveScope> {
        self.scopes.values().map(Into::into).collect()
    }

    pub fn from_record(stored: Vec<record::ObjectiveScope>, last_scrape: Option<Nanos>) -> Self {
        let scopes = stored.into_iter().map(Scope::from).map(|scope| (scope_key(&scope.attributes), scope));
        Self { settings: None, scopes: scopes.collect(), last_scrape }
    }
}

/// The attributes of a latency's stream that say which model and engine it is about.
fn scope_of(attributes: &Attributes) -> impl Iterator<Item = (&str, &str)> {
    attributes.iter().filter(|(key, _)| ![names::OPERATION, names::SOURCE].contains(key))
}

fn scope_key(attributes: &Attributes) -> u64 {
    StableHash::of("").and_pairs(scope_of(attributes)).finish()
}
