//! Whether a server has work that is worth waiting for, before it is stopped.

use super::Engine;
use crate::model::names;

/// Seconds without progress before a stall is reported. A long prefill also makes none, but ends sooner.
pub const STALLED_AFTER: f64 = 10.0;

/// In rising order, so that the greatest stands for several servers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    /// It is idle, gone or stalled.
    None,
    /// Requests come and go between two scrapes, or its page could not be read.
    Unclear,
    /// Requests are running or waiting.
    Pending,
}

impl Engine {
    /// Tells apart what [`super::Scraped::busy`] takes together.
    pub fn work_of_busy_page(&self) -> Work {
        let gauges = |name: &'static str| {
            let streams = self.checkpoint.streams.values().filter(move |stream| stream.metric.name == name);
            streams.filter_map(|stream| stream.gauge())
        };
        let engines_with = |name| gauges(name).filter(|value| *value > 0.0).count();
        let holds_requests = engines_with(names::RUNNING).max(engines_with(names::WAITING));
        let stalled = gauges(names::STALL_TIME).filter(|seconds| *seconds >= STALLED_AFTER).count();
        if stalled > 0 && stalled >= holds_requests {
            Work::None
        } else if holds_requests > 0 || gauges(names::RUNNING).next().is_none() {
            // Without a gauge of running requests, moving counters are the only sign of them.
            Work::Pending
        } else {
            Work::Unclear
        }
    }
}
