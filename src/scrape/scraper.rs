//! The one scrape loop, for `run`, `top`, `record` and `report`: one request at a time, and a missed
//! scrape is not made up for. This is the I/O; [`Target`] makes the decisions.

use std::ops::ControlFlow;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::description::Description;
use super::outcome::{Page, Scrape, ScrapeError};
use super::target::{Next, Target, Wait};
use crate::config::Settings;
use crate::engine::Scraped;
use crate::model::{Nanos, clock};
use crate::net::{Client, page_buffers};

/// Some client libraries rename samples when asked for OpenMetrics.
const ACCEPT: &str = "text/plain;version=0.0.4,*/*;q=0.1";
const MAX_VERSION_BYTES: usize = 4096;
const MAX_VERSION_CHARS: usize = 64;
const VERSION_TIMEOUT: Duration = Duration::from_secs(1);
/// Targets start in groups of this size. One wake-up serves a group, and with the CPU's caches cold it costs as
/// much as several scrapes.
const GROUP_SIZE: usize = 64;
const STARTS_PER_TURN: usize = 8;
/// The groups' first scrapes are spread over this time, or over the interval if that is shorter.
const MAX_SPREAD: Duration = Duration::from_secs(1);
/// Planning a page holds up every other target. So a target whose every page needs a new plan, and a slow
/// one, rests for `REST_FACTOR` times as long as its page took to handle.
const SLOW_PLAN: Duration = Duration::from_millis(50);
const REST_FACTOR: u32 = 30;
const MAX_REST: Duration = Duration::from_secs(30);

/// Only a few scrapes start in one turn of the event loop. When the thread falls behind, as while a
/// fleet's first pages are planned, scrapes then wait here, and a probe waits only for a few pages.
static STARTS: Semaphore = Semaphore::const_new(STARTS_PER_TURN);

/// Holds a [`Target`], passes it what the loop fetches, and makes its own use of the result.
pub trait Observer {
    /// Returns the target's answer, or `None` if the target is gone.
    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Option<Next>;
    fn handle_version(&mut self, version: Option<String>);
    /// Only the sidecar exports.
    fn next_export(&self) -> Option<Instant> {
        None
    }
}

/// What happens between two scrapes.
pub trait Timer {
    /// Returns when the next scrape is `due`, or sooner to ask for one at once. `Break` ends the loop.
    async fn wait(&mut self, due: Instant) -> ControlFlow<()>;
}

pub struct Scraper {
    client: Client,
    timeout: Duration,
    max_bytes: usize,
    due: Instant,
    is_left_alone: bool,
    had_slow_plan: bool,
}

impl Scraper {
    /// Its first scrape is due at once.
    pub fn new(settings: &Settings, description: &Description) -> Self {
        let mut client = Client::new(&description.settings.url, &description.settings.access);
        if let Some(address) = description.socket_address() {
            client = client.connect_to(address);
        }
        Self {
            client,
            timeout: settings.scrape.timeout,
            max_bytes: settings.limits.max_body_bytes,
            due: Instant::now(),
            is_left_alone: false,
            had_slow_plan: false,
        }
    }

    /// Delays the first scrape of the target at `index`, among `count` that start together at `start`.
    pub fn stagger(&mut self, start: Instant, interval: Duration, index: usize, count: usize) {
        let first_of_group = index - index % GROUP_SIZE;
        self.due = start + interval.min(MAX_SPREAD).mul_f64(first_of_group as f64 / count.max(1) as f64);
    }

    /// Scrapes until the timer ends the loop or the target is gone.
    pub async fn run(&mut self, owner: &mut (impl Observer + Timer)) {
        while owner.wait(self.due).await.is_continue() {
            // Boxed, so that a waiting target does not hold the memory that a scrape needs.
            if self.may_scrape() && Box::pin(self.scrape(owner)).await.is_none() {
                return;
            }
        }
    }

    /// Scrapes at once, outside the loop. Returns `None` if the target is gone or is being left alone.
    pub async fn scrape_now(&mut self, observer: &mut impl Observer) -> Option<Result<Scraped, ScrapeError>> {
        if self.may_scrape() { self.scrape(observer).await } else { None }
    }

    /// One scrape, for a command that only inspects a target. Leaves the page in `body`.
    pub async fn inspect(&mut self, target: &mut Target, body: &mut Vec<u8>) -> Result<Scraped, ScrapeError> {
        let next = self.fetch(body, |scrape| target.handle_scrape(scrape, clock::now())).await;
        if let Some(route) = &next.version_route {
            target.handle_version(self.fetch_version(route).await);
        }
        next.outcome
    }

    fn may_scrape(&self) -> bool {
        !self.is_left_alone || self.due <= Instant::now()
    }

    async fn scrape(&mut self, observer: &mut impl Observer) -> Option<Result<Scraped, ScrapeError>> {
        let start = STARTS.acquire().await;
        tokio::task::yield_now().await;
        drop(start);
        let mut body = Vec::new();
        let started = Instant::now();
        let handle = |scrape: Scrape| (Instant::now(), observer.handle_scrape(scrape, clock::now()));
        let (fetched, next) = self.fetch(&mut body, handle).await;
        let handling = fetched.elapsed();
        page_buffers::give_back(body);
        let next = next?;
        if let Some(route) = &next.version_route {
            observer.handle_version(Box::pin(self.fetch_version(route)).await);
        }
        self.is_left_alone = matches!(next.wait, Wait::LeaveAlone(_));
        self.due = match next.wait {
            Wait::Period(period) | Wait::LeaveAlone(period) => one_period_later(self.due, started, period),
            Wait::UntilExport { interval, lead } => match observer.next_export() {
                Some(export) => before_export(export, interval, lead),
                None => started + interval,
            },
        };
        let is_slow_plan = handling >= SLOW_PLAN && next.outcome.as_ref().is_ok_and(|page| page.reshaped);
        if is_slow_plan && self.had_slow_plan {
            self.due = self.due.max(fetched + MAX_REST.min(handling * REST_FACTOR));
        }
        self.had_slow_plan = is_slow_plan;
        Some(next.outcome)
    }

    async fn fetch<T>(&mut self, body: &mut Vec<u8>, handle: impl FnOnce(Scrape) -> T) -> T {
        let started = Instant::now();
        let fetched = self.client.get(None, ACCEPT, body, self.max_bytes, self.timeout).await;
        let took = started.elapsed();
        match fetched {
            Ok(head) => handle(Scrape { page: Ok(Page { body, content_type: &head.content_type }), took }),
            Err(error) => handle(Scrape { page: Err(error), took }),
        }
    }

    /// The version is only a hint, so a failure is no error.
    async fn fetch_version(&mut self, route: &str) -> Option<String> {
        let mut body = Vec::with_capacity(MAX_VERSION_BYTES);
        let timeout = self.timeout.min(VERSION_TIMEOUT);
        self.client.get(Some(route), "application/json", &mut body, MAX_VERSION_BYTES, timeout).await.ok()?;
        let answer: serde_json::Value = serde_json::from_slice(&body).ok()?;
        Some(answer.get("version")?.as_str()?.chars().take(MAX_VERSION_CHARS).collect())
    }
}

/// A timer always fires a little late, so a scrape that was on time counts from when it was due. That
/// keeps the rate. One that was early or very late counts from when it started.
fn one_period_later(due: Instant, started: Instant, period: Duration) -> Instant {
    let was_on_time = due <= started && started - due < period / 4;
    if was_on_time { due + period } else { started + period }
}

/// `lead` before the first export that has not had its scrape. An export within half an interval has
/// just had it.
fn before_export(next_export: Instant, interval: Duration, lead: Duration) -> Instant {
    let has_had_scrape = next_export.saturating_duration_since(Instant::now()) <= interval / 2;
    let export = if has_had_scrape { next_export + interval } else { next_export };
    export.checked_sub(lead).unwrap_or(export)
}
