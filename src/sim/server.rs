//! A simulated server: an engine, the statistics that it keeps, and the page that shows them.

use super::engine::{Engine, Event, Load, Request};
use super::stats::{Measure, Stats};
use super::truth::{History, Question, Truth};
use super::workload::{MODEL, Workload};
use super::{jetstream, triton, vllm};
use crate::model::time::{SECOND, seconds};
use crate::model::{Nanos, RequestRecord};

/// Requests that finish while this many wait to be taken are counted on the page only.
pub(super) const MAX_UNTAKEN: usize = 65_536;

/// The server to imitate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Flavor {
    Vllm,
    Triton,
    Jetstream,
}

/// What the page says. `requests` are the finished ones; Triton's core counts them on arrival.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    pub requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

pub struct Server {
    flavor: Flavor,
    engine: Engine,
    pub(super) stats: Stats,
    finished: Vec<RequestRecord>,
    history: Option<History>,
}

impl Server {
    pub fn new(flavor: Flavor, workload: Workload, seed: u64, started: Nanos) -> Self {
        let bounds = match flavor {
            Flavor::Vllm => vllm::bounds,
            Flavor::Triton => triton::bounds,
            Flavor::Jetstream => jetstream::bounds,
        };
        let engine = Engine::new(workload, seed, started);
        Self { flavor, engine, stats: Stats::new(started, bounds), finished: Vec::new(), history: None }
    }

    /// Keeps the history that [`Self::truth`] needs.
    pub fn keeping_history(self) -> Self {
        Self { history: Some(History::default()), ..self }
    }

    pub fn truth(&self, question: &Question) -> Option<Truth> {
        Some(self.history.as_ref()?.answer(question))
    }

    /// Runs until `now`. The outcome does not depend on how the time is divided between calls.
    pub fn advance_to(&mut self, now: Nanos) {
        while let Some(history) = &mut self.history
            && let load = self.engine.load()
            && load.now < now
        {
            let next_second = (load.now - load.now % SECOND).saturating_add(SECOND);
            let until = now.min(next_second).min(self.engine.next_event().unwrap_or(now));
            history.hold(&load, until);
            self.run_engine(until);
        }
        self.run_engine(now);
    }

    fn run_engine(&mut self, now: Nanos) {
        self.engine.advance_to(now, &mut |at, event| {
            self.stats.record(at, &event);
            if let Some(history) = &mut self.history {
                history.record(at, &event);
            }
            if let Event::Finished(request) = event
                && self.finished.len() < MAX_UNTAKEN
            {
                self.finished.push(record(self.flavor, request, at));
            }
        });
    }

    /// Takes no more requests, and runs until those that it has are done.
    pub fn drain(&mut self) {
        self.engine.close();
        while let Load { now, running, waiting, stalled: false, .. } = self.engine.load()
            && running + waiting > 0
        {
            self.advance_to(now.saturating_add(SECOND));
        }
    }

    /// The body of `/metrics`, as text 0.0.4.
    pub fn page(&self) -> String {
        let render = match self.flavor {
            Flavor::Vllm => vllm::page,
            Flavor::Triton => triton::page,
            Flavor::Jetstream => jetstream::page,
        };
        render(&self.stats, &self.engine.load())
    }

    /// The requests that finished since the last call, as their clients saw them.
    pub fn take_finished(&mut self) -> Vec<RequestRecord> {
        std::mem::take(&mut self.finished)
    }

    pub fn totals(&self) -> Totals {
        let output_tokens = match self.flavor {
            Flavor::Vllm | Flavor::Triton => self.stats.generated_tokens,
            // JetStream learns a request's length only when it ends.
            Flavor::Jetstream => self.stats.of(Measure::OutputTokens).sum as u64,
        };
        Totals { requests: self.stats.finished(), input_tokens: self.stats.prompt_tokens, output_tokens }
    }

    /// Hangs or frees the engine. Requests keep arriving, and the KV cache reads full.
    pub fn set_stalled(&mut self, stalled: bool) {
        self.engine.set_stalled(stalled);
    }

    /// Holds new calls off until the engine is idle, and hangs it then. Calls resume, and its gauges stay at 0.
    pub fn hang_once_idle(&mut self) {
        self.engine.hang_once_idle();
    }
}

fn record(flavor: Flavor, request: &Request, finished: Nanos) -> RequestRecord {
    let server = match flavor {
        Flavor::Vllm => "vllm",
        Flavor::Triton => "triton",
        Flavor::Jetstream => "jetstream",
    };
    RequestRecord {
        server: server.into(),
        model: Some(MODEL.into()),
        trace_id: request.trace_id.to_be_bytes(),
        span_id: request.span_id.to_be_bytes(),
        start: request.arrived,
        duration: seconds(finished - request.arrived),
        ttft: Some(seconds(request.first_token - request.arrived)),
        tpot: request.tpot(finished),
        input_tokens: Some(request.input_tokens),
        output_tokens: Some(request.output_tokens),
    }
}
