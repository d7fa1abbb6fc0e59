//! One latency histogram, kept in every layout.

use std::collections::VecDeque;

use super::bounds::MetricBounds;
use super::held::{self, Interval, Requests, SpanSample};
use super::place::Placer;
use super::runs::{Runs, count_of, sum_of};
use crate::config::Layout;
use crate::model::{Bounds, Descriptor, Exemplar, Exponential, Histogram, Nanos, Totals, Value, same_bounds};
use crate::state::record;

/// Beyond this many, the oldest intervals are released before their spans are due.
const MAX_HELD_INTERVALS: usize = 2048;

/// How many values came from spans, and how many from the estimator.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Placed {
    pub exactly: u64,
    pub by_estimate: u64,
}

/// The values that one interval's requests were given, apart from those that came from spans.
#[derive(Debug)]
pub struct Estimates {
    pub from: Nanos,
    pub to: Nanos,
    pub values: Runs,
}

impl Estimates {
    pub fn count(&self) -> u64 {
        count_of(&self.values)
    }

    pub fn mean(&self) -> f64 {
        sum_of(&self.values) / self.count() as f64
    }
}

/// The cumulative totals of one series, and the intervals that are not in them yet.
#[derive(Debug, Clone)]
pub struct Refined {
    server: Histogram,
    explicit: Histogram,
    exponential: Exponential,
    placer: Placer,
    held: VecDeque<Interval>,
    /// The newest exemplar in each bucket of the `explicit` layout.
    exemplars: Vec<Exemplar>,
    /// Whether an interval without a usable sum counts the sum of its estimates instead.
    pub repairs_sum: bool,
}

impl Refined {
    pub fn new(metric: &Descriptor) -> Self {
        let bounds = MetricBounds::of(metric);
        Self {
            server: Histogram::empty(bounds.advised.clone()),
            explicit: Histogram::empty(bounds.explicit.clone()),
            exponential: Exponential::default(),
            placer: Placer::default(),
            held: VecDeque::new(),
            exemplars: Vec::new(),
            repairs_sum: false,
        }
    }

    pub fn is_sound(&self) -> bool {
        self.server.is_sound()
            && self.explicit.is_sound()
            && self.exponential.is_sound()
            && self.held.iter().all(Interval::is_sound)
            && self.exemplars.iter().all(|exemplar| exemplar.value.is_finite())
    }

    pub fn prefetch_totals(&self) {
        self.server.prefetch();
        self.explicit.prefetch();
    }

    pub fn prefetch_estimator(&self) {
        self.placer.prefetch();
    }

    /// `compact` must be some of the explicit bounds.
    pub fn value(&self, layout: Layout, compact: &Bounds) -> Value {
        match layout {
            Layout::Explicit => Value::Histogram(self.explicit.clone()),
            Layout::Compact => Value::Histogram(self.explicit.with_bounds(compact)),
            Layout::Exponential => Value::Exponential(self.exponential.clone()),
            Layout::Server => Value::Histogram(self.server.clone()),
        }
    }

    pub fn into_server_layout(mut self) -> Histogram {
        self.release(Nanos::MAX, &mut Placed::default(), None);
        self.server
    }

    pub fn server_bounds(&self) -> &Bounds {
        &self.server.bounds
    }

    pub fn server_layout(&self) -> &Histogram {
        &self.server
    }

    pub fn explicit_bounds(&self) -> &Bounds {
        &self.explicit.bounds
    }

    /// Counts in these bounds from now on. What it has counted stays the same at each bound that remains.
    pub fn set_explicit_bounds(&mut self, bounds: &Bounds) {
        if self.explicit.bounds != *bounds {
            self.explicit = self.explicit.with_bounds(bounds);
        }
    }

    pub fn add_totals_of(&mut self, other: &Self) {
        self.server.add(&other.server);
        self.explicit.add(&other.explicit);
        self.exponential.add(&other.exponential);
        for exemplar in &other.exemplars {
            self.remember(*exemplar);
        }
    }

    /// Keeps the held intervals, and what it has learnt of the distribution.
    pub fn clear_totals(&mut self) {
        self.server.clear();
        self.explicit.clear();
        self.exponential = Exponential::default();
        self.exemplars.clear();
    }

    pub fn exemplars(&self) -> &[Exemplar] {
        &self.exemplars
    }

    pub fn forget_exemplars(&mut self) {
        self.exemplars.clear();
    }

    /// Moves the `server` layout to the server's present bounds.
    pub fn follow_bounds(&mut self, bounds: &Bounds) {
        if !same_bounds(&self.server.bounds, bounds) {
            self.server = self.server.with_bounds(bounds);
        }
    }

    /// Takes an interval's requests; they show in the totals once released.
    pub fn hold(&mut self, interval: Interval) {
        self.held.push_back(interval);
    }

    /// Replaces one held request's estimate with a span's value. Returns false if no held request fits.
    pub fn match_span(&mut self, sample: &SpanSample, last_scrape: Nanos) -> bool {
        let matched = held::match_span(&mut self.held, sample, last_scrape);
        if matched {
            self.remember(sample.exemplar);
        }
        matched
    }

    /// Counts a request from its span alone, for a metric that the server has no histogram of.
    pub fn add_uncounted(&mut self, exemplar: Exemplar, placed: &mut Placed) {
        let mut interval = Interval::new(exemplar.time, exemplar.time, Requests::Composed(Vec::new()));
        interval.exact.push(exemplar.value);
        self.add(interval, placed, |_, _| ());
        self.remember(exemplar);
    }

    /// Adds to the totals each interval that ended by `deadline` or that needs no more spans. What was
    /// estimated for it is appended to `estimates`, if given.
    pub fn release(
        &mut self,
        deadline: Nanos,
        placed: &mut Placed,
        mut estimates: Option<&mut Vec<Estimates>>,
    ) {
        for waiting in (0..self.held.len()).rev() {
            let Some(interval) = self.held.pop_front() else { break };
            if interval.to <= deadline || waiting >= MAX_HELD_INTERVALS || interval.is_fully_matched() {
                let mut own = Estimates { from: interval.from, to: interval.to, values: Runs::new() };
                self.add(interval, placed, |value, times| {
                    if estimates.is_some() {
                        own.values.push((value, times));
                    }
                });
                if let Some(estimates) = &mut estimates
                    && !own.values.is_empty()
                {
                    estimates.push(own);
                }
            } else {
                self.held.push_back(interval);
            }
        }
    }

    /// Estimates the requests that no span replaced, and adds the whole interval to each layout.
    fn add(&mut self, interval: Interval, placed: &mut Placed, mut on_estimate: impl FnMut(f64, u64)) {
        let Self { server, explicit, exponential, placer, .. } = self;
        let mut sum = 0.0;
        let mut put = |value: f64, times: u64| {
            explicit.place(value, times);
            exponential.place(value, times);
            sum += value * times as f64;
        };
        for value in &interval.exact {
            put(*value, 1);
        }
        let mut put_estimate = |value: f64, times: u64| {
            put(value, times);
            on_estimate(value, times);
        };
        let exact_sum: f64 = interval.exact.iter().sum();
        let exactly = interval.exact.len() as u64;
        let totals = match interval.rest {
            Requests::Counted(mut rest) => {
                if rest.totals.count > exactly {
                    placer.place(
                        &rest.bounds,
                        &rest.counts,
                        rest.totals.sum().map(|all| all - exact_sum),
                        &mut put_estimate,
                    );
                }
                if self.repairs_sum && rest.totals.sum().is_none() {
                    rest.totals = Totals::new(rest.totals.count, Some(sum));
                }
                for value in &interval.exact {
                    rest.place(*value, 1);
                }
                server.add(&rest);
                rest.totals
            }
            Requests::Composed(runs) => {
                for &(value, times) in &runs {
                    if times > 0 {
                        put_estimate(value, times);
                        server.place(value, times);
                    }
                }
                for value in &interval.exact {
                    server.place(*value, 1);
                }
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

    /// Keeps this as its bucket's exemplar.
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
            repairs_sum: refined.repairs_sum,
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
            repairs_sum: stored.repairs_sum,
        }
    }
}
