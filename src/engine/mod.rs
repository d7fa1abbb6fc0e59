//! Scrapes in, snapshots out. An engine serves one target; it is told the time and opens nothing.
//!
//! - A page counts whole or not at all.
//! - Resets are found for each source series, before any merging.
//! - Totals only grow, and a stream's identity holds nothing that can change.
//!
//! A *series* is one of the server's, and a *stream* is one of ours. [`Engine::ingest`] takes a page through:
//!
//! 1. `reader`, which reads each line into its cell of the `plan`, and `page`, which refuses what is not a
//!    whole page.
//! 2. `planning`, only if the page's shape has changed.
//! 3. `commit`, which turns series into gains (by `resets`) and adds those to the streams.
//! 4. `span_matching` and `latency`, which refine the latency histograms.
//! 5. `objectives`, which judges the same values against the user's limits.
//! 6. `merging`, which adds up the streams that differ only in dropped attributes.

mod checkpoint;
mod class;
mod commit;
mod continuity;
mod expiry;
mod footprint;
mod globs;
pub mod latency;
mod line_index;
mod merging;
mod objectives;
mod options;
mod outputs;
mod page;
mod plan;
mod planning;
mod reader;
mod readings;
mod remainder;
mod repairs;
mod resets;
pub mod setup;
mod snapshot;
mod span_matching;
mod stream;
mod template;
#[cfg(test)]
pub mod tests;
mod work;

use std::sync::Arc;

use checkpoint::Checkpoint;
use commit::Commit;
pub use options::{Identity, Policy};
pub use outputs::Buckets;
use page::Endings;
pub use page::PageError;
use plan::Plan;
pub use plan::scaled;
use planning::Planner;
use reader::PageStats;
pub use repairs::{Repair, RepairCounts};
use span_matching::{PendingValue, SpanMatcher};
use template::Template;
pub use work::Work;

use crate::engine::latency::Placed;
use crate::model::drops::{DropCounts, DropReason};
use crate::model::time::nanos;
use crate::model::{Kind, Nanos, RequestRecord, names};
use crate::prom::Inventory;
use crate::schema::{Hints, Recognition};
use crate::state::record;

/// What a good page showed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scraped {
    /// Requests were running or waiting, or a request or token was counted.
    pub busy: bool,
    /// The server or its families may differ from the page before.
    pub reshaped: bool,
}

/// What a scrape that brought no page says about the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScrapeFailure {
    /// A loopback port refused the connection. Whichever server answers next has only just started.
    NoServer,
    /// The server may be running unseen.
    Inconclusive,
}

/// A kind of drop or repair that the user should hear of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Warning {
    pub reason: &'static str,
    pub times: u64,
    pub advice: &'static str,
    /// Whether data was left out, rather than repaired.
    pub is_drop: bool,
}

#[derive(Debug)]
pub struct Engine {
    policy: Arc<Policy>,
    identity: Identity,
    checkpoint: Checkpoint,
    plan: Plan,
    recognition: Recognition,
    reported_version: Option<String>,
    /// Whether a page has been read since this process started.
    has_recognised: bool,
    endings: Endings,
    /// A scrape has failed since the last good one.
    interrupted: bool,
    counts_from_zero: bool,
    /// Totals up to this time are safe with the exporters.
    delivered: Nanos,
    is_untimed: bool,
    pending_spans: Vec<PendingValue>,
    drops: DropCounts,
    repairs: RepairCounts,
    placed: Placed,
    /// See [`Self::allow_memory`].
    memory_allowance: Option<usize>,
}

impl Engine {
    pub fn new(policy: Arc<Policy>, identity: Identity, now: Nanos) -> Self {
        Self {
            checkpoint: Checkpoint {
                watching_since: now,
                policy_fingerprint: Some(policy.fingerprint()),
                ..Checkpoint::default()
            },
            policy,
            identity,
            plan: Plan::default(),
            recognition: Recognition::default(),
            reported_version: None,
            has_recognised: false,
            endings: Endings::default(),
            interrupted: false,
            counts_from_zero: false,
            delivered: 0,
            is_untimed: false,
            pending_spans: Vec::new(),
            drops: DropCounts::default(),
            repairs: RepairCounts::default(),
            placed: Placed::default(),
            memory_allowance: None,
        }
    }

    /// Counts what the first page shows, rather than taking it as the baseline.
    pub fn counting_from_zero(self) -> Self {
        Self { counts_from_zero: true, ..self }
    }

    /// From now on, a series' first reading counts whole, whatever its start time says.
    pub fn count_new_series_whole(&mut self) {
        self.counts_from_zero = true;
    }

    /// Dates the watch back, so that a server which has started since then counts whole.
    pub fn watch_since(&mut self, time: Nanos) {
        if !self.has_baselines() {
            self.checkpoint.watching_since = self.checkpoint.watching_since.min(time);
        }
    }

    /// For saved pages, whose times are made up: any later start time is then a restart.
    pub fn disregard_times(&mut self) {
        self.is_untimed = true;
    }

    /// Takes new settings, keeping the totals.
    pub fn reconfigure(&mut self, policy: Arc<Policy>, identity: Identity) {
        self.policy = policy;
        self.identity = identity;
        self.plan.shape = None;
        self.plan.template = Template::default();
        self.close_objective_counters();
    }

    /// Takes the server's answer on its version route.
    pub fn report_version(&mut self, version: Option<String>) {
        if self.reported_version != version {
            self.reported_version = version;
            self.plan.shape = None;
        }
    }

    pub fn ingest(&mut self, body: &[u8], content_type: &str, now: Nanos) -> Result<Scraped, PageError> {
        let scraped = self.read_and_commit(body, content_type, now);
        if let Err(error) = scraped {
            // An empty or foreign page may mean a restart. A truncated one came from a running server.
            self.interrupted |= error != PageError::Truncated;
            self.stop_gauges();
            self.checkpoint.forget_latest_readings();
        }
        scraped
    }

    /// Notes a scrape that brought no page.
    pub fn handle_failure(&mut self, failure: ScrapeFailure) {
        self.checkpoint.server_was_absent |= failure == ScrapeFailure::NoServer;
        self.interrupted = true;
        self.stop_gauges();
        self.checkpoint.forget_latest_readings();
    }

    fn stop_gauges(&mut self) {
        let gauges = self.checkpoint.streams.values_mut().filter(|stream| stream.metric.kind == Kind::Gauge);
        for stream in gauges {
            stream.set_gauge(None);
        }
    }

    fn read_and_commit(&mut self, body: &[u8], content_type: &str, now: Nanos) -> Result<Scraped, PageError> {
        if let Some(foreign) = page::foreign_format(body) {
            return Err(foreign);
        }
        let mut stats = self.plan.read(body, self.policy.limits.max_line_bytes);
        if stats.samples == 0 {
            self.drops.add(DropReason::BadLine, stats.bad);
            self.drops.add(DropReason::LongLine, stats.long);
            return Err(page::without_samples(body, &stats));
        }
        let may_be_cut = self.endings.check(body, content_type, &stats, self.plan.cells.len())?;
        let reshaped = self.plan.shape != Some(stats.shape);
        if reshaped {
            self.replan(body, now);
            stats = self.plan.read(body, self.policy.limits.max_line_bytes);
            self.plan.shape = Some(stats.shape);
        }
        self.count_drops(&stats);
        let commit = Commit {
            plan: &mut self.plan,
            checkpoint: &mut self.checkpoint,
            drops: &mut self.drops,
            repairs: &mut self.repairs,
            now,
            interrupted: std::mem::take(&mut self.interrupted),
            damaged: stats.bad + stats.long > 0,
            possibly_cut_cell: if may_be_cut { stats.last_cell } else { None },
            counts_from_zero: self.counts_from_zero,
            is_untimed: self.is_untimed,
            single_process: self.recognition.schema.as_ref().is_some_and(|schema| schema.single_process),
            stall_grace: self.recognition.schema.as_ref().map_or(0, |schema| nanos(schema.stall_grace)),
        };
        let busy = commit.apply();
        if self.checkpoint.blind_spots != self.plan.blind_spots {
            self.checkpoint.blind_spots = self.plan.blind_spots.clone();
        }
        self.checkpoint.last_good_scrape = Some(now);
        self.checkpoint.server_was_absent = false;
        self.advance(now);
        Ok(Scraped { busy, reshaped })
    }

    fn count_drops(&mut self, stats: &PageStats) {
        let for_limits = if self.plan.blind_spots.overflowed.any() { stats.unplanned } else { 0 };
        self.drops.add(DropReason::BadLine, stats.bad);
        self.drops.add(DropReason::LongLine, stats.long);
        self.drops.add(DropReason::TooManyLabels, self.plan.over_labelled);
        let limit =
            if self.is_short_of_memory() { DropReason::MemoryLimit } else { DropReason::TooManySeries };
        self.drops.add(limit, for_limits.saturating_sub(self.plan.over_labelled));
    }

    fn replan(&mut self, body: &[u8], now: Nanos) {
        let fingerprint = self.policy.fingerprint();
        let has_new_settings = self
            .checkpoint
            .policy_fingerprint
            .replace(fingerprint)
            .is_some_and(|previous| previous != fingerprint);
        if has_new_settings {
            // The streams that hold intervals for their spans may be about to end.
            self.release_all();
        }
        let memory = self.memory_room();
        let Self { policy, identity, checkpoint, .. } = self;
        let page = Inventory::of(body, |key| policy.catalog.knows(key));
        let hints = Hints {
            pinned_server: identity.server.as_deref(),
            pinned_version: identity.version.as_deref(),
            pinned_role: identity.role,
            reported_version: self.reported_version.as_deref(),
            previous_server: checkpoint.server.as_deref(),
            previous: Some(&self.recognition),
            has_earlier_series: planning::has_tracked_series(&page, checkpoint, policy),
        };
        self.recognition = policy.catalog.recognise(&page, &hints);
        self.has_recognised = true;
        checkpoint.server = self.recognition.schema.as_ref().map(|schema| schema.server.clone());
        // The old plan goes first, so that two large ones are never held together.
        self.plan = Plan::default();
        self.plan = Planner { policy, identity, recognition: &self.recognition, checkpoint, now }
            .plan(body, &page, memory);
        self.recognition.undeclared_labels = std::mem::take(&mut self.plan.undeclared_labels);
        if has_new_settings {
            self.regroup(now);
            expiry::remove_switched_off(
                &mut self.checkpoint,
                &self.plan,
                &self.policy,
                &self.recognition,
                now,
            );
        }
    }

    /// Whether a request's spans can be this target's.
    pub fn serves(&self, request: &RequestRecord) -> bool {
        let has_model =
            |model: &str| self.plan.scopes.iter().any(|scope| scope.get(names::MODEL) == Some(model));
        self.checkpoint.server.as_deref() == Some(&request.server)
            && request.model.as_deref().is_none_or(has_model)
    }

    /// Takes a finished request from its spans. It is matched at the next scrape or export.
    pub fn add_request(&mut self, request: &RequestRecord, now: Nanos) {
        span_matching::enqueue(&mut self.pending_spans, request, &self.policy, &mut self.drops, now);
    }

    fn match_spans(&mut self, deadline: Nanos) {
        let Self { policy, identity, recognition, plan, checkpoint, drops, placed, pending_spans, .. } = self;
        SpanMatcher { policy, identity, recognition, plan, checkpoint, drops, placed }
            .run(pending_spans, deadline);
    }

    /// Releases the intervals that have waited long enough for their spans.
    pub fn advance(&mut self, now: Nanos) {
        self.match_spans(self.policy.span_hold.map_or(Nanos::MAX, |hold| now.saturating_sub(hold)));
        self.add_up_parts();
    }

    /// Stops waiting for spans, so that the next snapshot has everything.
    pub fn release_all(&mut self) {
        self.match_spans(Nanos::MAX);
        self.checkpoint.objectives.stop_waiting();
        self.add_up_parts();
    }

    /// Says that no page will follow, as at the end of a recording.
    pub fn finish(&mut self) {
        self.release_all();
        for remainder in &self.plan.remainders {
            self.checkpoint.settle_remainder(remainder);
        }
        self.add_up_parts();
    }

    /// Clears the exemplars and peaks, and removes what has expired. Totals up to `delivered` are safe with the exporters.
    pub fn after_export(&mut self, delivered: Nanos) {
        for refined in self.checkpoint.streams.values_mut().filter_map(|stream| stream.refined()) {
            refined.forget_exemplars();
        }
        self.delivered = delivered;
        for readings in self.checkpoint.streams.values_mut().filter_map(|stream| stream.readings.as_mut()) {
            readings.previous_peak = readings.peak.take();
        }
        self.remove_ended_sums();
        expiry::remove_expired(&mut self.checkpoint, &mut self.plan, &self.policy, delivered);
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn recognition(&self) -> &Recognition {
        &self.recognition
    }

    pub fn drops(&self) -> &DropCounts {
        &self.drops
    }

    pub fn repairs(&self) -> &RepairCounts {
        &self.repairs
    }

    /// The drops so far, then the repairs, without those that are routine.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let drops = self.drops.iter().filter_map(|(reason, times)| {
            Some(Warning { reason: reason.into(), times, advice: reason.advice()?, is_drop: true })
        });
        let repairs = self.repairs.iter().filter_map(|(repair, times)| {
            Some(Warning { reason: repair.into(), times, advice: repair.advice()?, is_drop: false })
        });
        drops.chain(repairs)
    }

    /// A warning for each glob that matches nothing, and each objective that cannot be judged, on the latest page.
    pub fn unused_settings(&self) -> &[String] {
        &self.plan.unused_settings
    }

    pub fn placed(&self) -> Placed {
        self.placed
    }

    pub fn series_count(&self) -> usize {
        self.checkpoint.series.len()
    }

    /// Whether any histogram, objective or peak gains from scrapes between exports in these layouts.
    pub fn refines(&self, only_server_layout: bool) -> bool {
        if only_server_layout && self.policy.objectives.is_empty() {
            return !self.plan.derivations.is_empty();
        }
        self.plan.refines || (!self.plan.watched_gauges.is_empty() && self.policy.wants_latencies())
    }

    /// Baselines and totals, for the state folder.
    pub fn save(&self) -> record::Checkpoint {
        (&self.checkpoint).into()
    }

    pub fn restore(&mut self, saved: record::Checkpoint) -> Result<(), record::Invalid> {
        self.checkpoint = saved.try_into()?;
        self.plan = Plan::default();
        self.interrupted = true;
        self.stop_gauges();
        self.close_objective_counters();
        Ok(())
    }
}
