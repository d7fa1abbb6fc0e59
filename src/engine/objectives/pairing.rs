//! Estimates how many finished requests met every limit, from histograms that each show one latency.
//!
//! A server counts a request's TTFT at its first token, and its TPOT and duration when it finishes. Slow first
//! tokens and slow decoding come together in time, so the product of the overall shares is too low. Instead,
//! first tokens wait in a queue, and each interval's finishes take the oldest that can be theirs. Only among
//! the requests of one interval are the limits taken to be independent.

use std::collections::VecDeque;

use super::verdicts::{Latencies, PerLatency, Verdicts};
use crate::engine::latency::Estimates;
use crate::model::Nanos;
use crate::model::time::SECOND;
use crate::state::record;

/// Beyond this many, the two oldest batches of first tokens are merged.
const MAX_BATCHES: usize = 256;
/// How long finishes wait for a first token or a TPOT. A page that is written while a request is counted shows
/// one family ahead of another, and a busy server can do so on several pages in a row.
const MAX_WAIT_INTERVALS: u32 = 3;

#[derive(Debug, Default)]
pub struct Pairing {
    /// Those of the requests that have not finished, the oldest first. An aborted request's stays for good.
    first_tokens: VecDeque<FirstTokens>,
    /// The latest interval's. They stand in for first tokens that came before we watched.
    latest_first_tokens: Verdicts,
    /// TPOTs that a page showed ahead of their finishes.
    early_tpots: Verdicts,
    /// Finishes that lack a first token or a TPOT, the oldest first.
    waiting: Vec<Finishes>,
    /// Error diffusion: how many more requests were expected to meet every limit than were counted so.
    rounding_carry: f64,
}

/// The first tokens of one interval.
#[derive(Debug)]
struct FirstTokens {
    verdicts: Verdicts,
    /// About when their requests arrived.
    arrived: Nanos,
}

/// The requests that finished in one interval.
#[derive(Debug)]
struct Finishes {
    durations: Verdicts,
    /// Of those among them that have a TPOT.
    tpots: Verdicts,
    /// Of those among them that have been paired with a first token.
    ttfts: Verdicts,
    /// When the longest of them can have arrived.
    earliest_arrival: Nanos,
    /// In intervals.
    waited: u32,
}

impl Finishes {
    fn without_tpot(&self) -> u64 {
        self.durations.requests.saturating_sub(self.tpots.requests)
    }

    fn without_ttft(&self) -> u64 {
        self.durations.requests.saturating_sub(self.ttfts.requests)
    }

    fn should_wait(&self, limits: &Latencies) -> bool {
        let lacks_tpots = limits.tpot.is_some() && self.without_tpot() > 0;
        let lacks_ttfts = limits.ttft.is_some() && self.without_ttft() > 0;
        (lacks_tpots || lacks_ttfts) && self.waited < MAX_WAIT_INTERVALS
    }
}

/// The finishes whose verdicts are final.
#[derive(Debug, Default)]
pub struct Settled {
    /// On every limit together.
    pub verdicts: Verdicts,
    pub without_tpot: u64,
}

/// One interval's estimated values, of each latency that has any.
pub type Interval<'a> = PerLatency<Option<&'a Estimates>>;

impl Pairing {
    /// Takes the next interval, in which `finished` requests ended.
    pub fn add(&mut self, interval: Interval, finished: u64, limits: &Latencies) -> Settled {
        if let Some(estimates) = interval.ttft
            && limits.ttft.is_some()
        {
            self.queue_first_tokens(estimates, limits);
        }
        let new_tpots = Verdicts::of(values_of(interval.tpot), limits.tpot);
        let mut tpots = new_tpots;
        tpots += self.early_tpots;
        let too_long = Verdicts::of(values_of(interval.duration), limits.duration).take(finished).missed;
        let mut finishes = Finishes {
            durations: Verdicts { requests: finished, missed: too_long },
            tpots: tpots.take(finished),
            ttfts: Verdicts::default(),
            earliest_arrival: interval.duration.map_or(0, earliest_arrival),
            waited: 0,
        };
        self.take_first_tokens(&mut finishes);

        // Earlier finishes get only what this interval's own leave over, since most have no TPOT to come.
        let mut waiting = std::mem::take(&mut self.waiting);
        for earlier in &mut waiting {
            let late_tpots = tpots.take(earlier.without_tpot());
            earlier.tpots += late_tpots;
            self.take_first_tokens(earlier);
            earlier.waited = earlier.waited.saturating_add(1);
        }
        self.early_tpots = tpots.take(new_tpots.requests);
        let mut settled = Settled::default();
        for finishes in waiting.into_iter().chain([finishes]) {
            if finishes.should_wait(limits) {
                self.waiting.push(finishes);
            } else {
                self.settle(&finishes, limits, &mut settled);
            }
        }
        settled
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// For when the limit on TTFT is removed.
    pub fn forget_first_tokens(&mut self) {
        self.first_tokens.clear();
        self.latest_first_tokens = Verdicts::default();
    }

    fn queue_first_tokens(&mut self, estimates: &Estimates, limits: &Latencies) {
        let verdicts = Verdicts::of(&estimates.values, limits.ttft);
        self.latest_first_tokens = verdicts;
        self.first_tokens
            .push_back(FirstTokens { verdicts, arrived: before(estimates.to, estimates.mean()) });
        if self.first_tokens.len() > MAX_BATCHES
            && let Some(oldest) = self.first_tokens.pop_front()
            && let Some(next) = self.first_tokens.front_mut()
        {
            next.verdicts += oldest.verdicts;
        }
    }

    /// Takes the oldest first tokens that can belong to these finishes, and then the newest of those that seem
    /// too old. Passing over the old ones keeps aborted requests from shifting the pairing ever further.
    fn take_first_tokens(&mut self, finishes: &mut Finishes) {
        while finishes.without_ttft() > 0 && !self.first_tokens.is_empty() {
            let fitting =
                self.first_tokens.iter().position(|batch| batch.arrived >= finishes.earliest_arrival);
            let index = fitting.unwrap_or(self.first_tokens.len() - 1);
            let batch = &mut self.first_tokens[index].verdicts;
            let taken = batch.take(finishes.without_ttft());
            finishes.ttfts += taken;
            if batch.requests == 0 {
                self.first_tokens.remove(index);
            }
        }
    }

    fn settle(&mut self, finishes: &Finishes, limits: &Latencies, settled: &mut Settled) {
        let requests = finishes.durations.requests;
        settled.without_tpot = settled.without_tpot.saturating_add(finishes.without_tpot());
        let knows_no_ttft = limits.ttft.is_some() && self.latest_first_tokens.requests == 0;
        if requests == 0 || knows_no_ttft {
            return;
        }
        let unseen_misses = finishes.without_ttft() as f64 * self.latest_first_tokens.missed_share();
        let late = finishes.ttfts.missed.saturating_add(unseen_misses.round() as u64);
        let misses = [late, finishes.tpots.missed, finishes.durations.missed];
        let share: f64 = misses.iter().map(|missed| 1.0 - *missed as f64 / requests as f64).product();
        let expected = share * requests as f64 + self.rounding_carry;
        // The Fréchet bounds: the misses of different limits fall on different requests, or on the same ones.
        let least = misses.iter().fold(requests, |left, missed| left.saturating_sub(*missed));
        let most = requests.saturating_sub(misses.into_iter().max().unwrap_or(0));
        let met = (expected.round() as u64).clamp(least, most);
        self.rounding_carry = (expected - met as f64).clamp(-1.0, 1.0);
        settled.verdicts += Verdicts { requests, missed: requests - met };
    }
}

fn values_of(estimates: Option<&Estimates>) -> &[(f64, u64)] {
    estimates.map_or(&[], |estimates| &estimates.values)
}

fn earliest_arrival(durations: &Estimates) -> Nanos {
    before(durations.from, durations.values.iter().map(|(value, _)| *value).fold(0.0, f64::max))
}

fn before(time: Nanos, seconds: f64) -> Nanos {
    time.saturating_sub((seconds * SECOND as f64) as Nanos)
}

impl From<&Pairing> for record::Pairing {
    fn from(pairing: &Pairing) -> Self {
        let batch = |batch: &FirstTokens| record::FirstTokens {
            verdicts: batch.verdicts.into(),
            arrived: batch.arrived,
        };
        Self {
            first_tokens: pairing.first_tokens.iter().map(batch).collect(),
            latest_first_tokens: pairing.latest_first_tokens.into(),
            early_tpots: pairing.early_tpots.into(),
            waiting: pairing
                .waiting
                .iter()
                .map(|finishes| record::Finishes {
                    durations: finishes.durations.into(),
                    tpots: finishes.tpots.into(),
                    ttfts: finishes.ttfts.into(),
                    earliest_arrival: finishes.earliest_arrival,
                    waited: finishes.waited,
                })
                .collect(),
            rounding_carry: pairing.rounding_carry,
        }
    }
}

impl From<record::Pairing> for Pairing {
    fn from(stored: record::Pairing) -> Self {
        let batch = |batch: record::FirstTokens| FirstTokens {
            verdicts: batch.verdicts.into(),
            arrived: batch.arrived,
        };
        Self {
            first_tokens: stored.first_tokens.into_iter().map(batch).collect(),
            latest_first_tokens: stored.latest_first_tokens.into(),
            early_tpots: stored.early_tpots.into(),
            waiting: stored
                .waiting
                .into_iter()
                .map(|finishes| Finishes {
                    durations: finishes.durations.into(),
                    tpots: finishes.tpots.into(),
                    ttfts: finishes.ttfts.into(),
                    earliest_arrival: finishes.earliest_arrival,
                    waited: finishes.waited,
                })
                .collect(),
            rounding_carry: if stored.rounding_carry.is_finite() { stored.rounding_carry } else { 0.0 },
        }
    }
}
