//! What an engine keeps and gives up when its watch on a server is broken or moved.

use super::{Checkpoint, Engine};
use crate::model::Nanos;

impl Engine {
    /// Leaves out whatever the server did since the last page, and keeps the totals.
    pub fn resume(&mut self, now: Nanos) {
        self.checkpoint.series.clear();
        self.checkpoint.watching_since = now;
        self.checkpoint.last_good_scrape = None;
        self.checkpoint.server_was_absent = false;
        self.stop_gauges();
        self.plan.shape = None;
    }

    pub fn has_baselines(&self) -> bool {
        self.checkpoint.last_good_scrape.is_some()
    }

    /// Counts on from the last page of `other`, which read the same server. Each keeps its own totals.
    pub fn take_baselines(&mut self, other: &mut Self, now: Nanos) {
        let totals = std::mem::take(&mut self.checkpoint.streams);
        self.checkpoint = std::mem::take(&mut other.checkpoint);
        other.checkpoint = Checkpoint {
            streams: std::mem::replace(&mut self.checkpoint.streams, totals),
            server: self.checkpoint.server.clone(),
            several_engines: self.checkpoint.several_engines,
            policy_fingerprint: self.checkpoint.policy_fingerprint,
            ..Checkpoint::default()
        };
        other.resume(now);
        self.interrupted = true;
        self.plan.shape = None;
    }
}
