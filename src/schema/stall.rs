//! The signs from which an engine's stall time is found.

use crate::model::names;

/// Starts the name of the unexported metric that stands for a sign which is a family.
pub const SIGN_PREFIX: &str = "infertap.sign.";

/// Each list holds names of metrics.
#[derive(Debug)]
pub struct StallSigns {
    /// Gauges that are above 0 while the engine has work.
    pub pending: Vec<String>,
    /// Metrics of any kind that move while it gets on with that work.
    pub progress: Vec<String>,
    /// Counts of the requests that the frontend has handed to an engine. They show work that a hung engine
    /// never reports.
    pub arrivals: Vec<String>,
    /// Counts of the calls that have ended, however they did.
    pub departures: Vec<String>,
}

/// The signs that every server has.
impl Default for StallSigns {
    fn default() -> Self {
        // A long prefill yields no token, but it does fill the KV cache.
        let progress = [names::TOKENS, names::FINISHED, names::INTER_TOKEN_LATENCY, names::KV_CACHE];
        Self {
            pending: [names::RUNNING, names::WAITING].map(str::to_owned).into(),
            progress: progress.map(str::to_owned).into(),
            arrivals: Vec::new(),
            departures: Vec::new(),
        }
    }
}

impl StallSigns {
    pub fn all(&self) -> impl Iterator<Item = &str> {
        let lists = [&self.pending, &self.progress, &self.arrivals, &self.departures];
        lists.into_iter().flatten().map(String::as_str)
    }
}
