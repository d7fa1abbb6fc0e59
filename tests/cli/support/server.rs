//! A small vLLM whose traffic a test dictates.

use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};

use super::eventually;
use super::mock::{Answer, Mock};

/// Every request has this many output tokens, and takes `SECONDS`.
pub const TOKENS: u64 = 7;
pub const SECONDS: f64 = 0.5;

#[derive(Default)]
pub struct State {
    pub finished: u64,
    pub running: u64,
    /// Seconds since the epoch.
    pub started: Option<f64>,
    /// Without one, `/version` is not found.
    pub version: Option<&'static str>,
    /// Served in place of the metrics.
    pub other_page: Option<String>,
    /// A scrape gets no answer until this is cleared.
    pub hangs: bool,
}

pub struct Server {
    pub mock: Mock,
    state: Arc<Mutex<State>>,
}

impl Server {
    /// One that has served 1,000 requests, and is at work on another.
    pub fn busy() -> Self {
        Self::on(
            TcpListener::bind("127.0.0.1:0").unwrap(),
            State { finished: 1000, running: 1, ..State::default() },
        )
    }

    pub fn on(listener: TcpListener, state: State) -> Self {
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let mock = Mock::on(listener, move |request| {
            while shared.lock().unwrap().hangs {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            let state = shared.lock().unwrap();
            match (request.path.split('?').next(), state.version) {
                (Some("/metrics"), _) => {
                    Answer::new(200, state.other_page.clone().unwrap_or_else(|| page(&state)))
                }
                (Some("/version"), Some(version)) => {
                    Answer::new(200, format!(r#"{{"version":"{version}"}}"#))
                }
                _ => Answer::new(404, "not found"),
            }
        });
        Self { mock, state }
    }

    pub fn url(&self) -> String {
        format!("{}/metrics", self.mock.url())
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn serve(&self, requests: u64) {
        self.state().finished += requests;
    }

    pub fn scrapes(&self) -> usize {
        self.mock.count("/metrics")
    }

    /// Waits for so many more scrapes. Tests use it in place of a sleep, to show that something does not happen.
    pub fn await_scrapes(&self, more: usize) {
        let enough = self.scrapes() + more;
        eventually("more scrapes", || self.scrapes() >= enough);
    }
}

fn page(State { finished, running, started, .. }: &State) -> String {
    let started = started.map(|time| format!("process_start_time_seconds {time}\n")).unwrap_or_default();
    let (tokens, seconds) = (finished * TOKENS, *finished as f64 * SECONDS);
    format!(
        "{started}\
         vllm:num_requests_running{{model_name=\"m\"}} {running}\n\
         vllm:num_requests_waiting{{model_name=\"m\"}} 0\n\
         vllm:generation_tokens_total{{model_name=\"m\"}} {tokens}\n\
         vllm:request_success_total{{model_name=\"m\",finished_reason=\"stop\"}} {finished}\n\
         vllm:e2e_request_latency_seconds_bucket{{model_name=\"m\",le=\"1\"}} {finished}\n\
         vllm:e2e_request_latency_seconds_bucket{{model_name=\"m\",le=\"+Inf\"}} {finished}\n\
         vllm:e2e_request_latency_seconds_count{{model_name=\"m\"}} {finished}\n\
         vllm:e2e_request_latency_seconds_sum{{model_name=\"m\"}} {seconds}\n"
    )
}
