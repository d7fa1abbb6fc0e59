use crate::model::Nanos;
use crate::model::time::seconds;

pub const TOKENS_PER_REQUEST: u64 = 7;

/// A vLLM server that knows what it has served.
pub struct Server {
    pub model: String,
    started: Nanos,
    /// Since it started.
    counters: Served,
    /// Since the test began, through restarts.
    pub truth: Served,
}

#[derive(Default)]
pub struct Served {
    pub requests: u64,
    /// The sum of their durations.
    pub seconds: f64,
}

impl Server {
    /// One that has long been busy, which must not be counted.
    pub fn new(model: String, started: Nanos) -> Self {
        Self { model, started, counters: Served { requests: 1000, seconds: 500.0 }, truth: Served::default() }
    }

    pub fn serve(&mut self, requests: u64) {
        for _ in 0..requests {
            // Durations differ, so that a sum cannot be right merely because its count is.
            let duration = (self.truth.requests % 7 + 1) as f64 / 8.0;
            for served in [&mut self.counters, &mut self.truth] {
                served.requests += 1;
                served.seconds += duration;
            }
        }
    }

    pub fn restart(&mut self, now: Nanos) {
        self.started = now;
        self.counters = Served::default();
    }

    /// Another replica answers from now on, with a history that must not be counted.
    pub fn replace_with_replica(&mut self, started: Nanos, requests: u64) {
        self.started = started;
        self.counters = Served { requests, seconds: requests as f64 / 2.0 };
    }

    pub fn page(&self) -> String {
        let Served { requests, seconds: sum } = self.counters;
        let model = format!("model_name=\"{}\"", self.model);
        format!(
            "process_start_time_seconds {}\n\
             vllm:generation_tokens_total{{{model}}} {}\n\
             vllm:request_success_total{{{model},finished_reason=\"stop\"}} {requests}\n\
             vllm:e2e_request_latency_seconds_bucket{{{model},le=\"1\"}} {requests}\n\
             vllm:e2e_request_latency_seconds_bucket{{{model},le=\"+Inf\"}} {requests}\n\
             vllm:e2e_request_latency_seconds_count{{{model}}} {requests}\n\
             vllm:e2e_request_latency_seconds_sum{{{model}}} {sum}\n",
            seconds(self.started),
            requests * TOKENS_PER_REQUEST,
        )
    }
}
