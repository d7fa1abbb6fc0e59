//! The counters and histograms that a server keeps about its engine.

use super::engine::Event;
use super::workload::Refusal;
use crate::model::Nanos;
use crate::model::time::seconds;

/// The convention's advised bounds, which all three servers start from.
pub const TTFT_BOUNDS: &[f64] =
    &[0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0];
pub const TPOT_BOUNDS: &[f64] = &[0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5];
/// vLLM's first bounds for whole requests, which Triton's backend and JetStream still use.
pub const DURATION_BOUNDS: &[f64] = &[1.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 40.0, 50.0, 60.0];
pub const TOKEN_BOUNDS: &[f64] = &[1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1e3, 2e3, 5e3];
pub const SEQUENCES_BOUNDS: &[f64] = &[1.0, 2.0, 5.0, 10.0, 20.0];

/// A quantity that some server keeps a histogram of. JetStream observes the `Early*` ones at a request's
/// first token, where vLLM observes the same quantities at its end.
#[derive(Debug, Clone, Copy)]
pub enum Measure {
    // On arrival.
    Render,
    // Each step.
    StepTokens,
    TokenGap,
    // At a request's first token.
    Ttft,
    EarlyQueue,
    EarlyPrefill,
    EarlyInputTokens,
    PrefillPerToken,
    // At its end.
    Duration,
    HttpCoarse,
    HttpFine,
    Queue,
    Inference,
    Prefill,
    Decode,
    Tpot,
    InputTokens,
    ComputedTokens,
    OutputTokens,
    Sequences,
    Preemptions,
}

/// The time, in seconds, that tokenising a request is reported to take.
const RENDER_TIME: f64 = 0.0004;
const MEASURES: usize = Measure::Preemptions as usize + 1;

#[derive(Debug, Clone, Default)]
pub struct Observed {
    pub bounds: &'static [f64],
    /// One for each bound, not cumulative. Only `count` includes the values beyond the last bound.
    pub counts: Vec<u64>,
    pub count: u64,
    pub sum: f64,
    /// When the first value was observed.
    pub first: Option<Nanos>,
}

impl Observed {
    fn new(bounds: &'static [f64]) -> Self {
        Self { bounds, counts: vec![0; bounds.len()], ..Self::default() }
    }

    fn observe(&mut self, at: Nanos, value: f64, times: u64) {
        if let Some(count) = self.counts.get_mut(self.bounds.partition_point(|bound| *bound < value)) {
            *count += times;
        }
        self.count += times;
        self.sum += value * times as f64;
        self.first.get_or_insert(at);
    }
}

/// The HTTP responses of one class of status.
#[derive(Default)]
pub struct Responses {
    pub count: u64,
    pub first: Option<Nanos>,
}

impl Responses {
    fn add(&mut self, at: Nanos) {
        self.count += 1;
        self.first.get_or_insert(at);
    }
}

pub struct Stats {
    pub started: Nanos,
    pub last_step: Option<Nanos>,
    pub accepted: u64,
    pub rejected: u64,
    /// A stream's status is sent before its client leaves, so hang-ups are among these.
    pub successes: Responses,
    pub client_errors: Responses,
    /// Rejections are among these.
    pub server_errors: Responses,
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    pub generated_tokens: u64,
    bounds: fn(Measure) -> &'static [f64],
    observed: [Option<Observed>; MEASURES],
}

impl Stats {
    pub fn new(started: Nanos, bounds: fn(Measure) -> &'static [f64]) -> Self {
        Self {
            started,
            last_step: None,
            accepted: 0,
            rejected: 0,
            successes: Responses::default(),
            client_errors: Responses::default(),
            server_errors: Responses::default(),
            prompt_tokens: 0,
            cached_tokens: 0,
            generated_tokens: 0,
            bounds,
            observed: Default::default(),
        }
    }

    pub fn of(&self, measure: Measure) -> Observed {
        self.observed[measure as usize].clone().unwrap_or_else(|| Observed::new((self.bounds)(measure)))
    }

    pub fn finished(&self) -> u64 {
        self.of(Measure::Duration).count
    }

    pub fn record(&mut self, at: Nanos, event: &Event) {
        let mut observe = |measure: Measure, value: f64, times: u64| {
            let slot = &mut self.observed[measure as usize];
            slot.get_or_insert_with(|| Observed::new((self.bounds)(measure))).observe(at, value, times);
        };
        match *event {
            Event::Accepted => {
                self.accepted += 1;
                observe(Measure::Render, RENDER_TIME, 1);
            }
            Event::Refused(Refusal::Invalid) => self.client_errors.add(at),
            Event::Refused(Refusal::Rejected) => {
                self.rejected += 1;
                self.server_errors.add(at);
            }
            Event::Refused(Refusal::ServerError) => self.server_errors.add(at),
            Event::HungUp => self.successes.add(at),
            Event::Step { batch, prefilled_tokens, decoded, gap } => {
                self.generated_tokens += batch;
                self.last_step = Some(at);
                observe(Measure::StepTokens, (batch + prefilled_tokens) as f64, 1);
                observe(Measure::TokenGap, seconds(gap), decoded);
            }
            Event::FirstToken(request) => {
                self.prompt_tokens += request.input_tokens;
                self.cached_tokens += request.cached_tokens;
                let prefill = seconds(at - request.scheduled);
                observe(Measure::Ttft, seconds(at - request.arrived), 1);
                observe(Measure::EarlyQueue, seconds(request.scheduled - request.arrived), 1);
                observe(Measure::EarlyPrefill, prefill, 1);
                observe(Measure::EarlyInputTokens, request.input_tokens as f64, 1);
                observe(Measure::PrefillPerToken, prefill / request.input_tokens as f64, 1);
            }
            Event::Finished(request) => {
                self.successes.add(at);
                for measure in [Measure::Duration, Measure::HttpCoarse, Measure::HttpFine] {
                    observe(measure, seconds(at - request.arrived), 1);
                }
                observe(Measure::Queue, seconds(request.scheduled - request.arrived), 1);
                observe(Measure::Inference, seconds(at - request.scheduled), 1);
                observe(Measure::Prefill, seconds(request.first_token - request.scheduled), 1);
                observe(Measure::Decode, seconds(at - request.first_token), 1);
                observe(Measure::Tpot, request.tpot(at).unwrap_or(0.0), 1);
                observe(Measure::InputTokens, request.input_tokens as f64, 1);
                observe(Measure::ComputedTokens, (request.input_tokens - request.cached_tokens) as f64, 1);
                observe(Measure::OutputTokens, request.output_tokens as f64, 1);
                observe(Measure::Sequences, 1.0, 1);
                observe(Measure::Preemptions, 0.0, 1);
            }
        }
    }
}
