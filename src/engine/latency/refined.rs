//! One latency histogram, kept in all three layouts.

use std::collections::VecDeque;

use super::held::{self, Claim, Interval, Requests};
use super::ladder::ladder;
use super::place::Placer;
use super::{count_of, sum_of};
use crate::config::Layout;
use crate::model::{Bounds, Descriptor, Exemplar, Exponential, Histogram, Nanos, Totals, Value};
use crate::state::record;

const MAX_HELD_INTERVALS: usize = 2048;

/// How many requests have been put where they are, by which means.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Placed {
    pub exactly: u64,
    pub by_estimate: u64,
}

#[derive(Debug, Clone)]
pub struct Refined {
    server: Histogram,
    explicit: Histogram,
    exponential: Exponential,
    placer: Placer,
    held: VecDeque<Interval>,
    /// The newest in each bucket of the ladder.
    exemplars: Vec<Exemplar>,
    /// Whether a spoiled sum is replaced by the sum of the estimates.
    pub mends_sum: bool,
}

impl Refined {
    pub fn new(metric: &Descriptor) -> Self {
        let ladder = ladder(metric);
        Self {
            server: Histogram::empty(ladder.advised.clone()),
            explicit: Histogram::empty(ladder.explicit.clone()),
            exponential: Exponential::default(),
            placer: Placer::default(),
            held: VecDeque::new(),
            exemplars: Vec::new(),
            mends_sum: false,
        }
    }

    pub fn is_sound(&self) -> bool {
        self.server.is_sound()
            && self.explicit.is_sound()
            && self.exponential.is_sound()
            && self.held.iter().all(Interval::is_sound)
            && self.exemplars.iter().all(|exemplar| exemplar.value.is_finite())
    }

    pub fn value(&self, layout: Layout) -> Value {
        match layout {
            Layout::Explicit => Value::Histogram(self.explicit.clone()),
            Layout::Exponential => Value::Exponential(self.exponential.clone()),
            Layout::Server => Value::Histogram(self.server.clone()),
        }
    }

    pub fn into_server_layout(mut self) -> Histogram {
        self.release(Nanos::MAX, &mut Placed::default());
        self.server
    }

    pub fn exemplars(&self) -> &[Exemplar] {
        &self.exemplars
    }

    pub fn forget_exemplars(&mut self) {
        self.exemplars.clear();
    }

    pub fn follow_bounds(&mut self, bounds: &Bounds) {
        if self.server.bounds != *bounds {
            self.server = self.server.with_bounds(bounds);
        }
    }

    /// Takes an interval's requests; they show in the totals once released.
    pub fn hold(&mut self, interval: Interval) {
        self.held.push_back(interval);
    }

    pub fn claim(&mut self, claim: &Claim, last_scrape: Nanos) -> bool {
        let claimed = held::claim(&mut self.held, claim, last_scrape);
        if claimed {
            self.remember(claim.exemplar);
        }
        claimed
    }

    /// Counts a request that only its span tells of.
    pub fn add_uncounted(&mut self, exemplar: Exemplar, placed: &mut Placed) {
        let mut interval = Interval::new(exemplar.time, exemplar.time, Requests::Composed(Vec::new()));
        interval.exact.push(exemplar.value);
        self.add(interval, placed);
        self.remember(exemplar);
    }

    /// Adds to the totals each interval that ended by `deadline` or that needs no more spans.
    pub fn release(&mut self, deadline: Nanos, placed: &mut Placed) {
        for waiting in (0..self.held.len()).rev() {
            let Some(interval) = self.held.pop_front() else { break };
            if interval.to <= deadline || waiting >= MAX_HELD_INTERVALS || interval.is_fully_claimed() {
                self.add(interval, placed);
            } else {
                self.held.push_back(interval);
            }
        }
    }

    fn add(&mut self, interval: Interval, placed: &mut Placed) {
        let Self { server, explicit, exponential, placer, .. } = self;
        let mut sum = 0.0;
        let mut put = |value: f64, times: u64| {
            explicit.place(value, times);
            exponential.place(value, times);
            sum += value * times as f64;
        };
        interval.exact.iter().for_each(|value| put(*value, 1));
        let exact_sum: f64 = interval.exact.iter().sum();
        let exactly = interval.exact.len() as u64;
        let totals = match interval.rest {
            Requests::Counted(mut rest) => {
                if rest.totals.count > exactly {
                    placer.place(
                        &rest.bounds,
                        &rest.counts,
                        rest.totals.sum().map(|all| all - exact_sum),
                        &mut put,
                    );
                }
                if self.mends_sum && rest.totals.sum().is_none() {
                    rest.totals = Totals::new(rest.totals.count, Some(sum));
                }
                interval.exact.iter().for_each(|value| rest.place(*value, 1));
                server.add(&rest);
                rest.totals
            }
            Requests::Composed(runs) => {
                runs.iter().filter(|run| run.1 > 0).for_each(|(value, times)| put(*value, *times));
                runs.iter().for_each(|(value, times)| server.place(*value, *times));
                interval.exact.iter().for_each(|value| server.place(*value, 1));
                let totals =
                    Totals::new(count_of(&runs).saturating_add(exactly), Some(sum_of(&runs) + exact_sum));
                server.totals.add(&totals);
                totals
            }
        };
        explicit.totals.add(&totals);
        exponential.totals.add(&totals);
        placed.exactly = placed.exactly.saturating_add(exactly);
        placed.by_estimate = placed.by_estimate.saturating_add(totals.count.saturating_sub(exactly));
    }

    pub fn remember(&mut self, exemplar: Exemplar) {
        let bucket = self.explicit.bucket_of(exemplar.value);
        self.exemplars.retain(|older| self.explicit.bucket_of(older.value) != bucket);
        self.exemplars.push(exemplar);
    }
}

impl From<&Refined> for record::Refined {
    fn from(refined: &Refined) -> Self {
        Self {
            server: (&refined.server).into(),
            explicit: (&refined.explicit).into(),
            exponential: (&refined.exponential).into(),
            placer: (&refined.placer).into(),
            held: refined.held.iter().map(Into::into).collect(),
            exemplars: refined.exemplars.iter().map(Into::into).collect(),
            repairs_sum: refined.mends_sum,
        }
    }
}

impl From<record::Refined> for Refined {
    fn from(stored: record::Refined) -> Self {
        Self {
            server: stored.server.into(),
            explicit: stored.explicit.into(),
            exponential: stored.exponential.into(),
            placer: stored.placer.into(),
            held: stored.held.into_iter().map(Into::into).collect(),
            exemplars: stored.exemplars.into_iter().map(Into::into).collect(),
            mends_sum: stored.repairs_sum,
        }
    }
}
