//! Scrapes in, snapshots out. An engine serves one target; it is told the time and opens nothing.
//!
//! - A page counts whole or not at all.
//! - Resets are found for each source series, before any merging.
//! - Totals only grow, and a stream's identity holds nothing that can change.

mod baseline;
mod binding;
mod claims;
mod commit;
mod derive;
mod expiry;
mod gather;
pub mod latency;
mod memory;
mod options;
mod page;
mod plan;
mod planner;
mod repairs;
mod routes;
pub mod setup;
mod stream;
#[cfg(test)]
pub mod tests;
mod workers;

use std::sync::{Arc, LazyLock};

use commit::Commit;
use memory::Memory;
pub use options::{Identity, Policy};
use page::Endings;
pub use page::PageError;
use plan::{PageFacts, Plan};
use planner::Planner;
pub use repairs::{Repair, RepairCounts};

use crate::config::Layout;
use crate::engine::latency::Placed;
use crate::model::drops::{DropCounts, DropReason};
use crate::model::time::nanos;
use crate::model::{Descriptor, Kind, Nanos, Point, Snapshot, Value, names};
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
    memory: Memory,
    plan: Plan,
    recognition: Recognition,
    reported_version: Option<String>,
    /// Whether a page has been read since this process started.
    has_recognised: bool,
    endings: Endings,
    interrupted: bool,
    from_zero: bool,
    waiting: Vec<claims::Waiting>,
    drops: DropCounts,
    repairs: RepairCounts,
    placed: Placed,
}

impl Engine {
    pub fn new(policy: Arc<Policy>, identity: Identity, now: Nanos) -> Self {
        Self {
            memory: Memory {
                watching_since: now,
                policy_fingerprint: Some(policy.fingerprint()),
                ..Memory::default()
            },
            policy,
            identity,
            plan: Plan::default(),
            recognition: Recognition::default(),
            reported_version: None,
            has_recognised: false,
            endings: Endings::default(),
            interrupted: false,
            from_zero: false,
            waiting: Vec::new(),
            drops: DropCounts::default(),
            repairs: RepairCounts::default(),
            placed: Placed::default(),
        }
    }

    /// Counts what the first page shows, rather than taking it as the baseline.
    pub fn counting_from_zero(self) -> Self {
        Self { from_zero: true, ..self }
    }

    /// From now on, a series' first reading counts whole, whatever its start time says.
    pub fn count_new_series_whole(&mut self) {
        self.from_zero = true;
    }

    /// Takes new settings, keeping the totals.
    pub fn reconfigure(&mut self, policy: Arc<Policy>, identity: Identity) {
        (self.policy, self.identity, self.plan.shape) = (policy, identity, None);
    }

    /// Takes the server's answer on its version route.
    pub fn report_version(&mut self, version: Option<String>) {
        if self.reported_version != version {
            (self.reported_version, self.plan.shape) = (version, None);
        }
    }

    /// Leaves out whatever the server did since the last page: we were switched off.
    pub fn resume(&mut self, now: Nanos) {
        self.memory.series.clear();
        (self.memory.watching_since, self.memory.last_good_scrape, self.memory.saw_nothing) =
            (now, None, false);
        self.stop_gauges();
        self.plan.shape = None;
    }

    pub fn ingest(&mut self, body: &[u8], content_type: &str, now: Nanos) -> Result<Scraped, PageError> {
        let scraped = self.read_and_commit(body, content_type, now);
        if let Err(error) = scraped {
            // A server that is starting may answer with anything, but only a running one is cut short.
            self.interrupted |= error != PageError::Truncated;
            self.stop_gauges();
        }
        scraped
    }

    /// Notes a scrape that brought no page.
    pub fn handle_failure(&mut self, failure: ScrapeFailure) {
        self.memory.saw_nothing |= failure == ScrapeFailure::NoServer;
        self.interrupted = true;
        self.stop_gauges();
    }

    fn stop_gauges(&mut self) {
        let gauges = self.memory.streams.values_mut().filter(|stream| stream.metric.kind == Kind::Gauge);
        gauges.for_each(|stream| stream.set_gauge(None));
    }

    fn read_and_commit(&mut self, body: &[u8], content_type: &str, now: Nanos) -> Result<Scraped, PageError> {
        if let Some(foreign) = page::foreign_format(body) {
            return Err(foreign);
        }
        let mut facts = self.plan.read(body, self.policy.limits.max_line_bytes);
        if facts.samples == 0 {
            self.drops.add(DropReason::BadLine, facts.bad);
            self.drops.add(DropReason::LongLine, facts.long);
            return Err(page::without_samples(body, &facts));
        }
        let may_be_cut = self.endings.check(body, content_type, &facts, self.plan.cells.len())?;
        let reshaped = self.plan.shape != Some(facts.shape);
        if reshaped {
            self.replan(body, now);
            facts = self.plan.read(body, self.policy.limits.max_line_bytes);
            self.plan.shape = Some(facts.shape);
        }
        self.count_drops(&facts);
        let commit = Commit {
            plan: &mut self.plan,
            memory: &mut self.memory,
            drops: &mut self.drops,
            repairs: &mut self.repairs,
            now,
            interrupted: std::mem::take(&mut self.interrupted),
            damaged: facts.bad + facts.long > 0,
            open_end: facts.last_cell.filter(|_| may_be_cut),
            from_zero: self.from_zero,
            stall_grace: self.recognition.schema.as_ref().map_or(0, |schema| nanos(schema.stall_grace)),
        };
        let busy = commit.apply();
        if self.memory.blind_spots != self.plan.blind_spots {
            self.memory.blind_spots = self.plan.blind_spots.clone();
        }
        (self.memory.last_good_scrape, self.memory.saw_nothing) = (Some(now), false);
        self.advance(now);
        Ok(Scraped { busy, reshaped })
    }

    fn count_drops(&mut self, facts: &PageFacts) {
        let for_limits = if self.plan.blind_spots.overflowed == [false; 2] { 0 } else { facts.unplanned };
        self.drops.add(DropReason::BadLine, facts.bad);
        self.drops.add(DropReason::LongLine, facts.long);
        self.drops.add(DropReason::TooManyLabels, self.plan.over_labelled);
        self.drops.add(DropReason::TooManySeries, for_limits.saturating_sub(self.plan.over_labelled));
    }

    fn replan(&mut self, body: &[u8], now: Nanos) {
        let Self { policy, identity, memory, .. } = self;
        let page = Inventory::of(body, |key| policy.catalog.knows(key));
        let hints = Hints {
            pinned_server: identity.server.as_deref(),
            pinned_version: identity.version.as_deref(),
            reported_version: self.reported_version.as_deref(),
            previous_server: memory.server.as_deref(),
        };
        self.recognition = policy.catalog.recognise(&page, &hints);
        self.has_recognised = true;
        memory.server = self.recognition.schema.as_ref().map(|schema| schema.server.clone());
        // The old plan goes first, so that two large ones are never held together.
        self.plan = Plan::default();
        self.plan =
            Planner { policy, identity, recognition: &self.recognition, memory, now }.plan(body, &page);
        let fingerprint = policy.fingerprint();
        if memory.policy_fingerprint.replace(fingerprint).is_some_and(|previous| previous != fingerprint) {
            self.forget_switched_off(now);
        }
    }

    /// Releases the intervals that have waited long enough for their spans.
    pub fn advance(&mut self, now: Nanos) {
        self.place(self.policy.span_hold.map_or(Nanos::MAX, |hold| now.saturating_sub(hold)));
    }

    /// Stops waiting for spans, so that the next snapshot has everything.
    pub fn release_all(&mut self) {
        self.place(Nanos::MAX);
    }

    pub fn snapshot(&self, layout: Layout, now: Nanos) -> Snapshot {
        let exported = self.memory.streams.iter().filter(|(_, stream)| stream.exported);
        let mut points: Vec<Point> =
            exported.filter_map(|(id, stream)| stream.point(*id, layout)).chain(self.info()).collect();
        points.sort_by(|a, b| {
            (&a.metric.name, a.metric.kind, &a.attributes).cmp(&(
                &b.metric.name,
                b.metric.kind,
                &b.attributes,
            ))
        });
        let time = points.iter().fold(now, |time, point| time.max(point.start.saturating_add(1)));
        Snapshot { resource: self.identity.resource.clone(), time, points }
    }

    fn info(&self) -> Option<Point> {
        static METRIC: LazyLock<Arc<Descriptor>> = LazyLock::new(|| {
            let description = "Always 1; the attributes say which server and version was recognised.".into();
            Arc::new(Descriptor {
                name: names::TARGET_INFO.into(),
                kind: Kind::Gauge,
                unit: String::new(),
                description,
            })
        });
        self.has_recognised.then_some(())?;
        let server = self.memory.server.as_deref().unwrap_or("unknown");
        let version = self.recognition.version.as_deref().unwrap_or("unknown");
        let attributes =
            [(names::PROVIDER, server), ("inference.server.version", version)].into_iter().collect();
        let (id, start) = (stream::stream_id(&METRIC, &attributes), self.memory.watching_since);
        Some(Point {
            id,
            metric: METRIC.clone(),
            attributes,
            start,
            value: Value::Gauge(1.0),
            exemplars: Vec::new(),
        })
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

    pub fn placed(&self) -> Placed {
        self.placed
    }

    pub fn series_count(&self) -> usize {
        self.memory.series.len()
    }

    /// Whether any histogram gains from scrapes between exports in these layouts.
    pub fn refines(&self, only_server_layout: bool) -> bool {
        if only_server_layout { !self.plan.derivations.is_empty() } else { self.plan.refines }
    }

    /// Baselines and totals, for the state folder.
    pub fn save(&self) -> record::Checkpoint {
        (&self.memory).into()
    }

    pub fn restore(&mut self, saved: record::Checkpoint) -> Result<(), record::Invalid> {
        self.memory = saved.try_into()?;
        self.plan = Plan::default();
        self.handle_failure(ScrapeFailure::Inconclusive);
        Ok(())
    }
}
