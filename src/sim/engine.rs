//! Continuous batching: each step gives every running request one token and prefills newcomers.

use std::collections::VecDeque;

use fastrand::Rng;

use super::workload::{Length, Refusal, Workload};
use crate::model::Nanos;
use crate::model::time::{SECOND, seconds};

/// With this many waiting, further arrivals are rejected.
pub const MAX_WAITING: usize = 10_000;
/// A step stops admitting requests once it has this many prompt tokens to compute.
const PREFILL_BUDGET: u64 = 4096;
const MAX_TOKENS: f64 = 8192.0;
/// The KV cache has room for this many tokens a slot.
pub const KV_TOKENS_PER_SLOT: u64 = 1024;

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub trace_id: u128,
    pub span_id: u64,
    pub arrived: Nanos,
    pub scheduled: Nanos,
    pub first_token: Nanos,
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    generated: u64,
    /// Its client leaves after this many tokens.
    hangs_up_after: Option<u64>,
}

impl Request {
    pub fn tpot(&self, finished: Nanos) -> Option<f64> {
        (self.output_tokens > 1)
            .then(|| seconds(finished - self.first_token) / (self.output_tokens - 1) as f64)
    }
}

pub enum Event<'a> {
    Accepted,
    Refused(Refusal),
    HungUp,
    FirstToken(&'a Request),
    Finished(&'a Request),
    /// A step ended. Of the `batch` requests in it, `decoded` were past their first token, and waited `gap`
    /// for this one.
    Step {
        batch: u64,
        prefilled_tokens: u64,
        decoded: u64,
        gap: Nanos,
    },
}

/// The engine at one moment.
pub struct Load {
    pub now: Nanos,
    pub running: usize,
    pub waiting: usize,
    pub slots: usize,
    pub stalled: bool,
    /// From 0 to 1.
    pub kv_usage: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    Working,
    /// Hung under load, with a full KV cache.
    Stalled,
    /// No call arrives until it is idle, and then it hangs.
    Emptying,
    /// Its gauges are those of its last step, so they show no request.
    HungIdle,
}

pub struct Engine {
    workload: Workload,
    random: Rng,
    /// Failures are drawn apart, so that a seed gives the same calls whatever share of them fails.
    failure_random: Rng,
    started: Nanos,
    now: Nanos,
    arrivals: u64,
    /// The time of the next arrival, in seconds, on a clock that stands still between bursts.
    arrival_clock: f64,
    next_arrival: Option<Nanos>,
    waiting: VecDeque<Request>,
    running: Vec<Request>,
    /// The start and end of the step under way.
    step: Option<(Nanos, Nanos)>,
    health: Health,
}

impl Engine {
    pub fn new(workload: Workload, seed: u64, started: Nanos) -> Self {
        let mut engine = Self {
            workload,
            random: Rng::with_seed(seed),
            failure_random: Rng::with_seed(!seed),
            started,
            now: started,
            arrivals: 0,
            arrival_clock: 0.0,
            next_arrival: None,
            waiting: VecDeque::new(),
            running: Vec::new(),
            step: None,
            health: Health::Working,
        };
        engine.plan_arrival();
        engine
    }

    pub fn set_stalled(&mut self, stalled: bool) {
        self.health = if stalled { Health::Stalled } else { Health::Working };
    }

    pub fn hang_once_idle(&mut self) {
        self.health = Health::Emptying;
    }

    fn is_hung(&self) -> bool {
        matches!(self.health, Health::Stalled | Health::HungIdle)
    }

    pub fn close(&mut self) {
        self.next_arrival = None;
    }

    pub fn load(&self) -> Load {
        let slots = self.workload.slots.max(1);
        let held: u64 = self.running.iter().map(|request| request.input_tokens + request.generated).sum();
        let share = held as f64 / (slots as f64 * KV_TOKENS_PER_SLOT as f64);
        let kv_usage = if self.health == Health::Stalled { 1.0 } else { share.min(1.0) };
        Load {
            now: self.now,
            running: self.running.len(),
            waiting: if self.health == Health::HungIdle { 0 } else { self.waiting.len() },
            slots,
            stalled: self.is_hung(),
            kv_usage,
        }
    }

    /// A step that fell due during a stall ends when the stall does.
    fn step_end(&self) -> Option<Nanos> {
        if self.is_hung() { None } else { self.step.map(|(_, end)| end.max(self.now)) }
    }

    /// When the load next changes.
    pub fn next_event(&self) -> Option<Nanos> {
        self.step_end().into_iter().chain(self.next_arrival).min()
    }

    pub fn advance_to(&mut self, until: Nanos, report: &mut impl FnMut(Nanos, Event)) {
        loop {
            if self.step.is_none() && !self.is_hung() {
                self.begin_step();
            }
            if self.step.is_none() && self.health == Health::Emptying {
                self.health = Health::HungIdle;
            }
            let Some(at) = self.next_event().filter(|at| *at <= until && *at < Nanos::MAX) else { break };
            self.now = at;
            if self.step_end() == Some(at) {
                self.end_step(report);
            } else if self.health == Health::Emptying {
                self.plan_arrival();
            } else {
                self.arrive(report);
            }
        }
        self.now = self.now.max(until);
    }

    /// Draws the next arrival of a Poisson process, which runs only during bursts if the workload has them.
    fn plan_arrival(&mut self) {
        let Workload { rate, requests, delay, bursts, .. } = self.workload;
        let (period, duty) = bursts.map_or((1.0, 1.0), |bursts| (bursts.period, bursts.duty));
        self.arrival_clock -= (1.0 - self.random.f64()).ln() * duty / rate;
        let burst_length = period * duty;
        let offset = (self.arrival_clock / burst_length).floor() * period + self.arrival_clock % burst_length;
        let more = offset.is_finite() && offset >= 0.0 && requests.is_none_or(|limit| self.arrivals < limit);
        self.next_arrival = more.then(|| after(self.started, delay + offset).max(self.now.saturating_add(1)));
    }

    fn arrive(&mut self, report: &mut impl FnMut(Nanos, Event)) {
        let Self { workload, random, .. } = self;
        let mut pick = random.f64() * workload.tenants.iter().map(|tenant| tenant.weight).sum::<f64>();
        let tenant = workload.tenants.iter().find(|tenant| {
            pick -= tenant.weight;
            pick <= 0.0
        });
        let (input_tokens, output_tokens) =
            tenant.map_or((1, 1), |tenant| (tokens(random, tenant.input), tokens(random, tenant.output)));
        let mut request = Request {
            trace_id: random.u128(1..),
            span_id: random.u64(1..),
            arrived: self.now,
            input_tokens,
            cached_tokens: if random.f64() < workload.cache_hits { input_tokens * 15 / 16 } else { 0 },
            output_tokens,
            ..Request::default()
        };
        let draw = self.failure_random.f64();
        if workload.failures.hangs_up(draw) {
            request.output_tokens = output_tokens.max(2);
            request.hangs_up_after = Some(request.output_tokens / 2);
        }
        if let Some(refusal) = workload.failures.refusal(draw) {
            report(self.now, Event::Refused(refusal));
        } else if self.waiting.len() < MAX_WAITING {
            self.waiting.push_back(request);
            report(self.now, Event::Accepted);
        } else {
            report(self.now, Event::Refused(Refusal::Rejected));
        }
        self.arrivals += 1;
        self.plan_arrival();
    }

    fn begin_step(&mut self) {
        let workload = &self.workload;
        let mut prefill = 0;
        while self.running.len() < workload.slots.max(1)
            && prefill < PREFILL_BUDGET
            && let Some(request) = self.waiting.pop_front()
        {
            prefill += request.input_tokens - request.cached_tokens;
            self.running.push(Request { scheduled: self.now, ..request });
        }
        if !self.running.is_empty() {
            let time = workload.step_time
                + workload.time_per_sequence * self.running.len() as f64
                + workload.time_per_prompt_token * prefill as f64;
            let end = after(self.now, time * log_normal(&mut self.random, workload.jitter));
            self.step = Some((self.now, end));
        }
    }

    fn end_step(&mut self, report: &mut impl FnMut(Nanos, Event)) {
        let now = self.now;
        let gap = self.step.take().map_or(0, |(start, _)| now - start);
        let batch = self.running.len() as u64;
        let mut prefilled_tokens = 0;
        let mut decoded = batch;
        self.running.retain_mut(|request| {
            request.generated += 1;
            if request.generated == 1 {
                request.first_token = now;
                prefilled_tokens += request.input_tokens - request.cached_tokens;
                decoded -= 1;
                report(now, Event::FirstToken(request));
            }
            if request.hangs_up_after == Some(request.generated) {
                report(now, Event::HungUp);
                return false;
            }
            if request.generated == request.output_tokens {
                report(now, Event::Finished(request));
            }
            request.generated < request.output_tokens
        });
        report(now, Event::Step { batch, prefilled_tokens, decoded, gap });
    }
}

fn after(time: Nanos, seconds: f64) -> Nanos {
    time.saturating_add((seconds * SECOND as f64) as Nanos)
}

/// A factor whose median is 1, by Box and Muller's method.
fn log_normal(random: &mut Rng, spread: f64) -> f64 {
    let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
    (spread * radius * (std::f64::consts::TAU * random.f64()).cos()).exp()
}

fn tokens(random: &mut Rng, length: Length) -> u64 {
    ((length.median * log_normal(random, length.spread)).round().min(MAX_TOKENS) as u64).max(1)
}
