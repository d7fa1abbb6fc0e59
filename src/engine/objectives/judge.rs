//! Counts one model's requests against one objective.

use std::time::Duration;

use super::inbox::Inbox;
use super::pairing::{Interval, Pairing};
use super::verdicts::{Latencies, Latency, PerLatency, Verdicts, misses};
use crate::config::Objective;
use crate::engine::latency::Estimates;
use crate::model::Nanos;
use crate::model::time::{nanos, seconds};
use crate::state::record;

/// Further unmatched spans leave their requests to the estimate.
const MAX_UNMATCHED_SPANS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Criterion {
    One(Latency),
    All,
}

impl Criterion {
    const EACH: [Self; 4] =
        [Self::One(Latency::Ttft), Self::One(Latency::Tpot), Self::One(Latency::Duration), Self::All];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::One(Latency::Ttft) => "ttft",
            Self::One(Latency::Tpot) => "tpot",
            Self::One(Latency::Duration) => "duration",
            Self::All => "all",
        }
    }
}

/// The totals behind one series of `inference.slo.judged` and one of `inference.slo.met`.
#[derive(Debug)]
pub struct Counter {
    pub criterion: Criterion,
    /// Whether every verdict in it is the server's own.
    pub is_exact: bool,
    pub start: Nanos,
    pub verdicts: Verdicts,
}

#[derive(Debug, Default)]
pub struct Judge {
    pub name: String,
    pub target: f64,
    /// A criterion has one, or an exact one and after it the estimated one that took over.
    pub counters: Vec<Counter>,
    limits: Latencies,
    pairing: Pairing,
    /// Each stands in for the next finish that has no span, which is most likely its own. They are not stored.
    unmatched_spans: Vec<Latencies>,
    /// Finishes less TPOTs: how many requests may turn out to have no TPOT.
    tpots_owed: i64,
}

impl Judge {
    /// Takes the objective's present settings, keeping the totals.
    pub fn configure(&mut self, objective: &Objective) {
        // One division gives the same number as parsing the server's bound does.
        let in_seconds = |limit: Option<Duration>| limit.map(nanos).map(seconds);
        self.name.clone_from(&objective.name);
        self.target = objective.target;
        self.limits = Latencies {
            ttft: in_seconds(objective.ttft),
            tpot: in_seconds(objective.tpot),
            duration: in_seconds(objective.duration),
        };
        if self.limits.ttft.is_none() {
            self.pairing.forget_first_tokens();
        }
    }

    /// Whether the criterion depends on a limit on this latency.
    pub fn uses(&self, criterion: Criterion, latency: Latency) -> bool {
        criterion == Criterion::One(latency)
            || (criterion == Criterion::All && self.limits[latency].is_some())
    }

    /// Keeps a counter for each criterion that the server can tell. New ones begin at `start`.
    ///
    /// An estimate never goes into an exact counter, and an estimated counter never gives way to an exact one.
    /// So a criterion changes its series once at most, whatever reloads and upgrades do to limits and bounds.
    pub fn open_counters(&mut self, inboxes: &PerLatency<Inbox>, start: Nanos) {
        let limits = self.limits;
        let has_finishes = inboxes.duration.has_source() || inboxes.tpot.has_source();
        let lacks_source = |latency: Latency| limits[latency].is_some() && !inboxes[latency].has_source();
        for criterion in Criterion::EACH {
            let (is_known, is_exact) = match criterion {
                Criterion::One(latency) => (
                    limits[latency].is_some() && inboxes[latency].has_source(),
                    limits[latency].is_some_and(|limit| inboxes[latency].is_exact_at(limit)),
                ),
                Criterion::All => (has_finishes && !Latency::EACH.into_iter().any(lacks_source), false),
            };
            if !is_known {
                self.counters.retain(|counter| counter.criterion != criterion);
            } else if self.counter(criterion).is_none_or(|counter| counter.is_exact && !is_exact) {
                self.counters.push(Counter { criterion, is_exact, start, verdicts: Verdicts::default() });
            }
        }
    }

    /// Judges the requests that are known from their spans.
    pub fn judge_spans(&mut self, inboxes: &PerLatency<Inbox>) {
        let limits = self.limits;
        for latency in Latency::EACH {
            for request in &inboxes[latency].spans {
                let missed = misses(request, &limits, latency).into();
                self.count(Criterion::One(latency), Verdicts { requests: 1, missed });
            }
        }
        self.owe_tpots(0, inboxes.tpot.spans.len() as u64);
        for request in &inboxes[finishing_latency(inboxes)].spans {
            self.judge_finish(request);
        }
        let room = MAX_UNMATCHED_SPANS.saturating_sub(self.unmatched_spans.len());
        self.unmatched_spans.extend(inboxes.duration.unmatched_spans.iter().take(room));
    }

    fn judge_finish(&mut self, request: &Latencies) {
        let missed = Latency::EACH.into_iter().any(|latency| misses(request, &self.limits, latency)).into();
        self.count(Criterion::All, Verdicts { requests: 1, missed });
        if request.tpot.is_some() {
            self.owe_tpots(1, 0);
        } else {
            self.count(Criterion::One(Latency::Tpot), Verdicts { requests: 1, missed: 0 });
        }
    }

    /// Judges the other requests, interval by interval.
    pub fn judge_estimates(&mut self, inboxes: &PerLatency<Inbox>) {
        let mut taken = PerLatency::<usize>::default();
        loop {
            let next = |latency: Latency| inboxes[latency].estimates.get(taken[latency]);
            let heads = Latency::EACH.map(next);
            let Some(end) = heads.iter().flatten().map(|estimates| estimates.to).min() else { return };
            let mut interval = Interval::default();
            for (latency, head) in Latency::EACH.into_iter().zip(heads) {
                if let Some(estimates) = head
                    && estimates.to == end
                {
                    taken[latency] += 1;
                    interval[latency] = head;
                    self.count(
                        Criterion::One(latency),
                        Verdicts::of(&estimates.values, self.limits[latency]),
                    );
                }
            }
            self.pair(interval, interval[finishing_latency(inboxes)].map_or(0, Estimates::count));
        }
    }

    /// Takes an interval without requests.
    pub fn pass_quiet_interval(&mut self) {
        self.pair(Interval::default(), 0);
    }

    /// Settles the finishes that wait for another family.
    pub fn stop_waiting(&mut self) {
        while self.pairing.is_waiting() {
            self.pass_quiet_interval();
        }
    }

    fn pair(&mut self, interval: Interval, mut finished: u64) {
        while finished > 0
            && let Some(request) = self.unmatched_spans.pop()
        {
            self.judge_finish(&request);
            finished -= 1;
        }
        self.owe_tpots(finished, interval.tpot.map_or(0, Estimates::count));
        let settled = self.pairing.add(interval, finished, &self.limits);
        self.count(Criterion::All, settled.verdicts);
        // A finish may lack an estimated TPOT only because a span gave that one, which has been counted.
        let without_tpot = settled.without_tpot.min(self.tpots_owed.try_into().unwrap_or(0));
        self.owe_tpots(0, without_tpot);
        self.count(Criterion::One(Latency::Tpot), Verdicts { requests: without_tpot, missed: 0 });
    }

    fn owe_tpots(&mut self, finishes: u64, tpots: u64) {
        self.tpots_owed = self.tpots_owed.saturating_add_unsigned(finishes).saturating_sub_unsigned(tpots);
    }

    fn counter(&mut self, criterion: Criterion) -> Option<&mut Counter> {
        self.counters.iter_mut().rfind(|counter| counter.criterion == criterion)
    }

    fn count(&mut self, criterion: Criterion, verdicts: Verdicts) {
        if let Some(counter) = self.counter(criterion) {
            counter.verdicts += verdicts;
        }
    }
}

/// The latency that says how many requests finished. TPOT leaves out those of one token.
fn finishing_latency(inboxes: &PerLatency<Inbox>) -> Latency {
    if inboxes.duration.has_source() { Latency::Duration } else { Latency::Tpot }
}

impl From<&Judge> for record::Judge {
    fn from(judge: &Judge) -> Self {
        let counter = |counter: &Counter| record::CriterionCounter {
            criterion: counter.criterion.as_str().to_owned(),
            is_exact: counter.is_exact,
            start: counter.start,
            verdicts: counter.verdicts.into(),
        };
        Self {
            name: judge.name.clone(),
            target: judge.target,
            counters: judge.counters.iter().map(counter).collect(),
            pairing: (&judge.pairing).into(),
            tpots_owed: judge.tpots_owed,
        }
    }
}

/// It has no limits until it is configured. A criterion of a later release is left out.
impl From<record::Judge> for Judge {
    fn from(stored: record::Judge) -> Self {
        let counter = |stored: record::CriterionCounter| {
            Some(Counter {
                criterion: Criterion::EACH.into_iter().find(|known| known.as_str() == stored.criterion)?,
                is_exact: stored.is_exact,
                start: stored.start,
                verdicts: stored.verdicts.into(),
            })
        };
        Self {
            name: stored.name,
            target: if stored.target.is_finite() { stored.target } else { 1.0 },
            counters: stored.counters.into_iter().filter_map(counter).collect(),
            limits: Latencies::default(),
            pairing: stored.pairing.into(),
            unmatched_spans: Vec::new(),
            tpots_owed: stored.tpots_owed,
        }
    }
}
