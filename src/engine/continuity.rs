//! What an engine keeps and gives up when its watch on a server is broken or moved.

use super::plan::Plan;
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

    /// Whether no server was listening, at some time since the last page.
    pub fn server_was_absent(&self) -> bool {
        self.checkpoint.server_was_absent
    }

    /// The server's answer on its version route, unless another server may have taken its place since.
    pub fn reported_version(&self) -> Option<&str> {
        self.reported_version.as_deref()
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

    /// Ends every stream, since its points cannot go back in time. The baselines stay, so the new streams
    /// begin exactly where the old ones ended.
    pub fn step_back(&mut self, now: Nanos) {
        let checkpoint = &mut self.checkpoint;
        checkpoint.streams.clear();
        self.delivered = self.delivered.min(now);
        checkpoint.watching_since = checkpoint.watching_since.min(now);
        checkpoint.last_good_scrape = checkpoint.last_good_scrape.map(|time| time.min(now));
        for tracked in checkpoint.series.values_mut() {
            tracked.last_seen = tracked.last_seen.min(now);
        }
        self.plan = Plan::default();
    }
}
