//! The latencies that an objective can limit, and counts of the requests that met a limit.

use std::ops::{AddAssign, Index, IndexMut};

use crate::model::{RequestRecord, names};
use crate::state::record;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Latency {
    Ttft,
    Tpot,
    Duration,
}

impl Latency {
    pub const EACH: [Self; 3] = [Self::Ttft, Self::Tpot, Self::Duration];

    pub fn of_metric(name: &str) -> Option<Self> {
        match name {
            names::TTFT => Some(Self::Ttft),
            names::TPOT => Some(Self::Tpot),
            names::DURATION => Some(Self::Duration),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct PerLatency<T> {
    pub ttft: T,
    pub tpot: T,
    pub duration: T,
}

impl<T> Index<Latency> for PerLatency<T> {
    type Output = T;

    fn index(&self, latency: Latency) -> &T {
        match latency {
            Latency::Ttft => &self.ttft,
            Latency::Tpot => &self.tpot,
            Latency::Duration => &self.duration,
        }
    }
}

impl<T> IndexMut<Latency> for PerLatency<T> {
    fn index_mut(&mut self, latency: Latency) -> &mut T {
        match latency {
            Latency::Ttft => &mut self.ttft,
            Latency::Tpot => &mut self.tpot,
            Latency::Duration => &mut self.duration,
        }
    }
}

/// One request's latencies, or an objective's limits on them, in seconds.
pub type Latencies = PerLatency<Option<f64>>;

impl From<&RequestRecord> for Latencies {
    fn from(request: &RequestRecord) -> Self {
        Self { ttft: request.ttft, tpot: request.tpot, duration: Some(request.duration) }
    }
}

/// Whether a request misses a limit. One without a TPOT meets that limit, and one without a TTFT gave its
/// first token with its last.
pub fn misses(request: &Latencies, limits: &Latencies, latency: Latency) -> bool {
    let value = if latency == Latency::Ttft { request.ttft.or(request.duration) } else { request[latency] };
    value.zip(limits[latency]).is_some_and(|(value, limit)| value > limit)
}

/// A number of requests, and how many of them missed a limit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Verdicts {
    pub requests: u64,
    pub missed: u64,
}

impl Verdicts {
    /// Judges run-length encoded values. Without a limit, none misses it.
    pub fn of(values: &[(f64, u64)], limit: Option<f64>) -> Self {
        let mut verdicts = Self::default();
        for &(value, times) in values {
            let missed = if limit.is_some_and(|limit| value > limit) { times } else { 0 };
            verdicts += Self { requests: times, missed };
        }
        verdicts
    }

    pub fn met(self) -> u64 {
        self.requests - self.missed
    }

    /// The share that missed, or 0 of no requests.
    pub fn missed_share(self) -> f64 {
        self.missed as f64 / self.requests.max(1) as f64
    }

    /// Removes up to `wanted` requests, with their proportion of the misses to the nearest whole one.
    pub fn take(&mut self, wanted: u64) -> Self {
        let requests = wanted.min(self.requests);
        let whole = u128::from(self.requests.max(1));
        let missed = ((u128::from(self.missed) * u128::from(requests) + whole / 2) / whole) as u64;
        self.requests -= requests;
        self.missed -= missed;
        Self { requests, missed }
    }
}

impl AddAssign for Verdicts {
    fn add_assign(&mut self, more: Self) {
        self.requests = self.requests.saturating_add(more.requests);
        self.missed = self.missed.saturating_add(more.missed);
    }
}

impl From<Verdicts> for record::Verdicts {
    fn from(Verdicts { requests, missed }: Verdicts) -> Self {
        Self { requests, missed }
    }
}

impl From<record::Verdicts> for Verdicts {
    fn from(stored: record::Verdicts) -> Self {
        Self { requests: stored.requests, missed: stored.missed.min(stored.requests) }
    }
}
