//! Whether a server has work that is worth waiting for, before it is stopped.

use super::Engine;
use crate::model::names;

/// In rising order, so that the greatest stands for several servers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    /// It is idle or gone.
    None,
    /// Requests come and go between two scrapes, or its page could not be read.
    Unclear,
    /// Requests are running or waiting, with progress or without: a long prefill shows none.
    Pending,
}

impl Engine {
    /// Tells apart what [`super::Scraped::busy`] takes together.
    pub fn work_of_busy_page(&self) -> Work {
        let gauges = |name: &'static str| {
            let streams = self.checkpoint.streams.values().filter(move |stream| stream.metric.name == name);
            streams.filter_map(|stream| stream.gauge())
        };
        let holds_requests = gauges(names::RUNNING).chain(gauges(names::WAITING)).any(|value| value > 0.0);
        if holds_requests || gauges(names::RUNNING).next().is_none() {
            // Without a gauge of running requests, moving counters are the only sign of them.
            Work::Pending
        } else {
            Work::Unclear
        }
    }
}
