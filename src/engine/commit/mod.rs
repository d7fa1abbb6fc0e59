//! Applies a page that has been read into the plan's cells: series become gains, and gains become totals.

mod counters;
mod counting;
mod derived;
mod feeds;
mod first_tokens;
mod gains;
mod saturation;
mod stalls;

use feeds::{feed_stream, preferred};

use super::checkpoint::Checkpoint;
use super::plan::{Cell, Plan};
use super::repairs::RepairCounts;
use crate::model::drops::DropCounts;
use crate::model::{Kind, Nanos, prefetch};

pub struct Commit<'a> {
    pub plan: &'a mut Plan,
    pub checkpoint: &'a mut Checkpoint,
    pub drops: &'a mut DropCounts,
    pub repairs: &'a mut RepairCounts,
    pub now: Nanos,
    /// A scrape has failed since the last good one.
    pub interrupted: bool,
    /// The page had lines that could not be read.
    pub damaged: bool,
    /// The number that the page ends in, where the server usually ends it with a newline.
    pub possibly_cut_cell: Option<Cell>,
    /// Count every first reading whole, as for a recording.
    pub counts_from_zero: bool,
    /// `now` is made up, as for saved pages, so it cannot be compared with the server's start time.
    pub is_untimed: bool,
    /// One process answers at the server's port.
    pub single_process: bool,
    pub stall_grace: Nanos,
}

impl Commit<'_> {
    /// Returns whether the server had work.
    pub fn apply(mut self) -> bool {
        self.prefetch();
        self.count_series();
        let Self { plan, checkpoint, repairs, now, .. } = self;
        for stream in checkpoint.streams.values_mut() {
            stream.latest.fed = false;
            stream.latest.change = 0.0;
            stream.latest.server_count = 0;
            stream.latest.level = 0.0;
        }
        for alternatives in plan.feeds.chunk_by(|a, b| a.choice == b.choice) {
            for feeds in preferred(alternatives, plan).chunk_by(|a, b| a.stream == b.stream) {
                if let Some(stream) = feeds.first().and_then(|feed| checkpoint.streams.get_mut(&feed.stream))
                {
                    feed_stream(stream, feeds, plan);
                }
            }
        }
        for correction in &plan.corrections {
            checkpoint.correct(correction, repairs);
        }
        let from = checkpoint.last_good_scrape.unwrap_or_default();
        for stream in checkpoint.streams.values_mut() {
            if stream.latest.fed {
                stream.last_seen = now;
                stream.add_gains(from, now);
            } else if stream.metric.kind == Kind::Gauge {
                stream.set_gauge(None);
            }
        }
        for watched in &plan.watched_gauges {
            checkpoint.update_saturation(watched, self.interrupted, now);
        }
        for derivation in &plan.derivations {
            checkpoint.derive(derivation, from, now);
        }
        for count in &plan.counts {
            checkpoint.derive_count(count, now);
        }
        for remainder in &plan.remainders {
            checkpoint.derive_remainder(remainder, now);
        }
        for check in &plan.first_token_checks {
            checkpoint.check_first_tokens(check);
        }
        for backlog in &plan.backlogs {
            checkpoint.update_backlog(backlog);
        }
        for detector in &plan.stalls {
            checkpoint.update_stall_time(detector, self.stall_grace, now);
        }
        checkpoint.is_busy(plan)
    }

    /// Brings the baselines and totals into the CPU's cache; see [`prefetch`].
    fn prefetch(&self) {
        for baseline in self.checkpoint.series.values().filter_map(|tracked| tracked.baseline.as_ref()) {
            baseline.prefetch();
        }
        for distribution in self.plan.series.iter().filter_map(|series| series.distribution.as_ref()) {
            prefetch(&distribution.buckets);
            distribution.gained.prefetch();
        }
        for stream in self.checkpoint.streams.values() {
            stream.prefetch_for_scrape();
        }
    }
}
