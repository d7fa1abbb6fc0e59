//! One target: its engine, how its scrapes go, and when the next one is due.
//!
//! It is told the time and opens no socket, so a test can drive it through any sequence of scrapes.

mod log;
mod pace;
mod version;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use log::TargetLog;
use pace::{Activity, Pace};
pub use pace::{Cadence, Wait};
use serde::Serialize;
use version::VersionCheck;

use super::description::{Description, Location, TargetKeys};
use super::outcome::{Page, Scrape, ScrapeError};
use crate::engine::setup::Setup;
use crate::engine::{Engine, Repair, ScrapeFailure, Scraped, Work};
use crate::model::Nanos;
use crate::model::time::milliseconds;
use crate::net;
use crate::schema::{Catalog, StatsState};
use crate::state::{Copies, Writer, record};

/// About ten seconds, at the default pace.
const REFUSALS_BEFORE_ADVICE: u64 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetState {
    Starting,
    Up,
    StatsOff,
    Down,
}

#[derive(Debug)]
pub struct Failure {
    /// A value for a counter's attribute.
    pub reason: &'static str,
    /// The cause and the remedy.
    pub message: String,
}

/// When a scrape calls for the target to be stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Checkpoint {
    /// The page tells a restarted sidecar nothing new.
    AtNextExport,
    /// The totals grew. A restarted sidecar finds that on the server's page, unless the server has restarted too.
    NowIfCheap,
    /// The baselines or the server changed, which no later page would show.
    Now,
}

/// What came of a scrape, and what to do next.
#[derive(Debug)]
pub struct Next {
    pub outcome: Result<Scraped, ScrapeError>,
    /// Whether the target's state, or its reason for failing, is not what it was.
    pub state_changed: bool,
    pub checkpoint: Checkpoint,
    /// Ask this route for the server's version, and pass the answer to [`Target::handle_version`].
    pub version_route: Option<String>,
    pub wait: Wait,
}

pub struct Target {
    /// See [`Description::label`].
    pub label: String,
    pub keys: TargetKeys,
    pub location: Location,
    pub engine: Engine,
    pub state: TargetState,
    /// Why the latest scrape failed, if it did.
    pub failure: Option<Failure>,
    pub scrapes: u64,
    /// Failed scrapes, by reason.
    pub errors: BTreeMap<&'static str, u64>,
    /// How long the latest scrape took.
    pub took: Duration,
    /// The present time between scrapes.
    pub period: Duration,
    /// Since when discovery has not named it.
    pub retired: Option<Nanos>,
    /// Its position in `/status`: as in the settings, then as discovered.
    pub order: u64,
    /// The number of the latest flush that it has been scraped for.
    pub flushed: u64,
    /// Whether its latest good page was [busy](Scraped::busy).
    is_busy: bool,
    /// Whether it had pending work when its scrapes began to go unanswered.
    was_pending: bool,
    /// When a page last showed that the server had restarted.
    pub last_restart: Option<Nanos>,
    trusts_refusals: bool,
    catalog: Arc<Catalog>,
    pace: Pace,
    version: VersionCheck,
    log: TargetLog,
}

impl Target {
    pub fn new(description: &Description, setup: &Setup, cadence: Cadence, engine: Engine) -> Self {
        let mut target = Self::undescribed(description.label(), setup, engine);
        target.configure(description, setup, cadence);
        target
    }

    /// One from the state folder, which needs [`Self::configure`] before it is scraped.
    pub fn undescribed(label: String, setup: &Setup, engine: Engine) -> Self {
        Self {
            label,
            keys: TargetKeys::default(),
            location: Location::default(),
            engine,
            state: TargetState::Starting,
            failure: None,
            scrapes: 0,
            errors: BTreeMap::new(),
            took: Duration::ZERO,
            period: Duration::ZERO,
            retired: None,
            order: 0,
            flushed: 0,
            is_busy: false,
            was_pending: false,
            last_restart: None,
            trusts_refusals: false,
            catalog: setup.catalog.clone(),
            pace: Pace::new(&setup.settings, Cadence::Steady),
            version: VersionCheck::default(),
            log: TargetLog::default(),
        }
    }

    /// Takes new settings. The counts stay; the pace and the version check begin anew.
    pub fn configure(&mut self, description: &Description, setup: &Setup, cadence: Cadence) {
        self.label = description.label();
        self.keys = description.keys();
        self.location = description.location();
        self.trusts_refusals = description.trusts_refusals();
        self.catalog = setup.catalog.clone();
        self.pace = Pace::new(&setup.settings, cadence);
        self.version = VersionCheck::new(&setup.settings, &description.settings);
    }

    pub fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Next {
        let before = self.condition();
        let changes_before = self.changes_of_server();
        self.was_pending = scrape.page.is_err() && self.work() == Work::Pending;
        let outcome = match scrape.page {
            Ok(page) => self.ingest(page, now),
            Err(error) => Err(self.handle_net_error(error)),
        };
        let wait = match &outcome {
            Ok(scraped) => self.mark_up(*scraped, scrape.took),
            Err(error) => self.mark_down(error, scrape.took),
        };
        self.scrapes += 1;
        self.took = scrape.took;
        self.period = wait.period();

        let state_changed = before != self.condition();
        let checkpoint = match &outcome {
            _ if state_changed || self.changes_of_server() > changes_before => Checkpoint::Now,
            Ok(page) if page.reshaped => Checkpoint::Now,
            Ok(page) if page.busy => Checkpoint::NowIfCheap,
            _ => Checkpoint::AtNextExport,
        };
        let version_route = if outcome.is_ok() { self.version.due(self.engine.recognition()) } else { None };
        Next { outcome, state_changed, checkpoint, version_route, wait }
    }

    pub fn handle_version(&mut self, version: Option<String>) {
        self.version.mark_asked();
        self.engine.report_version(version);
    }

    /// Logs what is new after a scrape, and at level `debug` the scrape itself. Commands with a display of their own do not call it.
    pub fn log_changes(&mut self, next: &Next, now: Nanos) {
        let (label, recognition) = (&self.label, self.engine.recognition());
        let has_only_refused = self.errors.get(net::Error::Refused.reason()) == Some(&self.scrapes);
        match (&next.outcome, &self.failure) {
            (Ok(_), _) if next.state_changed => self.log.came_up(label, recognition, now),
            (Ok(scraped), _) if scraped.reshaped => self.log.reshaped(label, recognition, now),
            // A server that loads its model has no port yet, which is no cause for a warning.
            (Err(error), Some(failure)) if has_only_refused => match self.scrapes {
                1 => tracing::info!("{label} is down: {error}. Waiting for it to start"),
                REFUSALS_BEFORE_ADVICE => {
                    tracing::info!("{label}, unless it is still starting: {}", failure.message)
                }
                _ => {}
            },
            (Err(_), Some(failure)) if next.state_changed => {
                tracing::warn!("{label} is down: {}", failure.message);
            }
            _ => {}
        }
        self.log.warnings(label, &self.engine);
        tracing::debug!(
            url = label.as_str(),
            outcome = self.failure.as_ref().map_or("ok", |failure| failure.reason),
            took_ms = milliseconds(self.took),
            series = self.engine.series_count(),
            busy = next.outcome.as_ref().is_ok_and(|page| page.busy),
            next_in_ms = milliseconds(self.period),
            "scrape"
        );
    }

    pub fn save(&self, key: u64, writer: Option<&Writer>, time: Nanos, copies: Copies) {
        let Some(writer) = writer else { return };
        let target = record::Target {
            label: self.label.clone(),
            resource: record::Attribute::list(&self.engine.identity().resource),
            time,
            checkpoint: self.engine.save(),
            keys: Some(self.keys.into()),
        };
        writer.save_target(key, &target, copies);
    }

    /// Whether its latest page, or some of that page's series, found no room under `limits.max_memory`.
    pub fn is_over_budget(&self) -> bool {
        let reason = self.failure.as_ref().map(|failure| failure.reason);
        self.engine.is_short_of_memory() || reason == Some(net::Error::OverBudget.reason())
    }

    /// What its latest scrape says about the server's work.
    pub fn work(&self) -> Work {
        match &self.failure {
            None if self.is_busy => self.engine.work_of_busy_page(),
            None => Work::None,
            Some(failure) if failure.reason == net::Error::Refused.reason() => Work::None,
            // A server may be too loaded to answer, which is no sign that its requests have ended.
            Some(_) if self.was_pending => Work::Pending,
            Some(_) => Work::Unclear,
        }
    }

    fn changes_of_server(&self) -> u64 {
        self.engine.repairs().of(Repair::Reset) + self.engine.repairs().of(Repair::Flapping)
    }

    fn condition(&self) -> (TargetState, Option<&'static str>) {
        (self.state, self.failure.as_ref().map(|failure| failure.reason))
    }

    fn ingest(&mut self, page: Page, now: Nanos) -> Result<Scraped, ScrapeError> {
        let resets_before = self.engine.repairs().of(Repair::Reset);
        let scraped = self.engine.ingest(page.body, page.content_type, now)?;
        if self.engine.repairs().of(Repair::Reset) > resets_before {
            self.last_restart = Some(now);
            self.version.handle_reset(now);
        }
        Ok(scraped)
    }

    fn handle_net_error(&mut self, error: net::Error) -> ScrapeError {
        let is_closed = self.trusts_refusals && error == net::Error::Refused;
        self.engine.handle_failure(if is_closed {
            ScrapeFailure::NoServer
        } else {
            ScrapeFailure::Inconclusive
        });
        // A slow server is still the same server. After any other failure, another may answer.
        if error != net::Error::Timeout && self.version.forget() {
            self.engine.report_version(None);
        }
        error.into()
    }

    fn mark_up(&mut self, scraped: Scraped, took: Duration) -> Wait {
        let stats = self.engine.recognition().stats();
        self.state = if stats == StatsState::On { TargetState::Up } else { TargetState::StatsOff };
        self.failure = None;
        self.is_busy = scraped.busy;
        let only_server_layout = self.pace.cadence() == Cadence::Adaptive { only_server_layout: true };
        let activity = Activity {
            busy: scraped.busy,
            stats_off: stats == StatsState::Off,
            refines: self.engine.refines(only_server_layout),
        };
        self.pace.after_page(activity, took)
    }

    fn mark_down(&mut self, error: &ScrapeError, took: Duration) -> Wait {
        let server = self.engine.identity().server.as_deref().or(self.engine.recognition().server());
        self.state = TargetState::Down;
        self.failure =
            Some(Failure { reason: error.reason(), message: error.explain(&self.catalog, server) });
        *self.errors.entry(error.reason()).or_default() += 1;
        self.pace.after_failure(error, took)
    }
}
