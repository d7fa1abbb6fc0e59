//! What a simulated server is asked to do, and how fast it does it.

/// The model that every simulated server serves.
pub const MODEL: &str = "demo_model";

/// A log-normal number of tokens.
#[derive(Debug, Clone, Copy)]
pub struct Length {
    pub median: f64,
    /// The standard deviation of its logarithm; 0 fixes the length.
    pub spread: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Tenant {
    /// Its share of the requests, relative to the other tenants'.
    pub weight: f64,
    pub input: Length,
    pub output: Length,
}

/// Arrivals come only in the first `duty` (0 to 1) of every `period` seconds.
#[derive(Debug, Clone, Copy)]
pub struct Bursts {
    pub period: f64,
    pub duty: f64,
}

/// Why a call is answered with an error before the engine sees it.
#[derive(Debug, Clone, Copy)]
pub enum Refusal {
    Invalid,
    Rejected,
    ServerError,
}

/// The share of calls, from 0 to 1, that fails in each way.
#[derive(Debug, Clone, Copy, Default)]
pub struct Failures {
    pub invalid: f64,
    pub rejected: f64,
    pub server_errors: f64,
    /// Their clients leave halfway through the reply.
    pub hang_ups: f64,
}

impl Failures {
    pub fn total(&self) -> f64 {
        self.invalid + self.rejected + self.server_errors + self.hang_ups
    }

    /// What becomes of the call that drew `draw`, from 0 to 1. Refusals take the low end, and hang-ups the high.
    pub fn refusal(&self, draw: f64) -> Option<Refusal> {
        if draw < self.invalid {
            Some(Refusal::Invalid)
        } else if draw < self.invalid + self.rejected {
            Some(Refusal::Rejected)
        } else if draw < self.invalid + self.rejected + self.server_errors {
            Some(Refusal::ServerError)
        } else {
            None
        }
    }

    pub fn hangs_up(&self, draw: f64) -> bool {
        draw >= 1.0 - self.hang_ups
    }
}

#[derive(Debug, Clone)]
pub struct Workload {
    /// Mean arrivals a second.
    pub rate: f64,
    /// Arrivals stop after this many.
    pub requests: Option<u64>,
    /// Seconds without arrivals at the start.
    pub delay: f64,
    pub failures: Failures,
    pub bursts: Option<Bursts>,
    pub tenants: Vec<Tenant>,
    /// The share of requests that find most of their prompt in the prefix cache.
    pub cache_hits: f64,
    /// How many requests run at once.
    pub slots: usize,
    /// Seconds that any engine step takes.
    pub step_time: f64,
    /// Seconds that each running request adds to a step.
    pub time_per_sequence: f64,
    /// Seconds that each prompt token adds to the step that computes it.
    pub time_per_prompt_token: f64,
    /// The standard deviation of the logarithm of a step's time.
    pub jitter: f64,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            rate: 8.0,
            requests: None,
            delay: 0.0,
            failures: Failures::default(),
            bursts: None,
            tenants: vec![tenant(1.0, (300.0, 0.6), (24.0, 0.6))],
            cache_hits: 0.2,
            slots: 32,
            step_time: 0.014,
            time_per_sequence: 0.0005,
            time_per_prompt_token: 0.0001,
            jitter: 0.08,
        }
    }
}

/// Each length is (median, spread).
fn tenant(weight: f64, input: (f64, f64), output: (f64, f64)) -> Tenant {
    let length = |(median, spread)| Length { median, spread };
    Tenant { weight, input: length(input), output: length(output) }
}

impl Workload {
    /// The same requests, on an engine whose every step takes `factor` times as long.
    pub fn slowed(self, factor: f64) -> Self {
        Self {
            step_time: self.step_time * factor,
            time_per_sequence: self.time_per_sequence * factor,
            time_per_prompt_token: self.time_per_prompt_token * factor,
            ..self
        }
    }

    /// Named workloads that differ in every way that bears on a latency estimate.
    pub fn suite() -> Vec<(&'static str, Self)> {
        let load = |rate, input, output| Self {
            rate,
            tenants: vec![tenant(1.0, input, output)],
            cache_hits: 0.0,
            slots: 64,
            ..Self::default()
        };
        let chat = |rate| load(rate, (500.0, 0.8), (120.0, 0.7));
        let fast = |workload| Self {
            slots: 256,
            step_time: 0.005,
            time_per_sequence: 0.00004,
            time_per_prompt_token: 0.00001,
            ..workload
        };
        let two_tenants =
            vec![tenant(0.7, (80.0, 0.3), (15.0, 0.3)), tenant(0.3, (1800.0, 0.2), (200.0, 0.2))];
        vec![
            ("trickle", chat(0.2)),
            ("light", chat(1.5)),
            ("steady", chat(5.0)),
            ("busy", fast(chat(50.0))),
            ("flood", fast(load(200.0, (120.0, 0.6), (16.0, 0.6)))),
            ("bursts", Self { bursts: Some(Bursts { period: 20.0, duty: 0.2 }), ..chat(3.0) }),
            ("overload", Self { slots: 12, ..chat(4.0) }),
            ("fixed lengths", load(5.0, (512.0, 0.0), (128.0, 0.0))),
            ("two tenants", Self { tenants: two_tenants, ..chat(5.0) }),
            ("cache hits", Self { cache_hits: 0.6, ..load(3.0, (2000.0, 0.15), (60.0, 0.5)) }),
            // Latencies exceed Triton's and JetStream's top bounds at once, and vLLM's after some hours.
            (
                "beyond the top bucket",
                Self { step_time: 3.0, slots: 48, ..load(1.0, (500.0, 0.8), (20.0, 0.5)) },
            ),
            ("one token", load(10.0, (300.0, 0.6), (1.0, 0.0))),
        ]
    }
}
