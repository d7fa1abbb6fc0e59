//! Watches one target at a steady pace for a while, as `record` and `report` do.

use std::io::{IsTerminal, Write};
use std::pin::pin;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use super::{ScrapeError, Scraper};
use crate::config::Target;
use crate::engine::setup::Setup;
use crate::engine::{Engine, PageError};
use crate::model::Nanos;
use crate::model::clock;
use crate::model::text::Printable;
use crate::spans::port::{self, Arrival};

/// Batches of spans that may wait while a scrape is under way.
const MAX_WAITING_BATCHES: usize = 64;
/// Servers send their spans in batches, 5 s apart by default.
const SPAN_PATIENCE: Duration = Duration::from_secs(6);
const STATUS_INTERVAL: Duration = Duration::from_millis(500);
const SHARED_STATUS_INTERVAL: Duration = Duration::from_secs(10);

type Arrivals = Option<mpsc::Receiver<(Arrival, Nanos)>>;

pub trait Observer {
    /// The engine that pages are given to.
    fn engine(&mut self) -> &mut Engine;
    fn page(&mut self, body: &[u8], content_type: &str, now: Nanos) -> Result<(), PageError>;
    /// A scrape brought no page, or a bad one.
    fn failure(&mut self, error: &ScrapeError, now: Nanos);
    fn version(&mut self, _version: &str) {}
    fn spans(&mut self, arrival: Arrival, now: Nanos);
    fn awaits_spans(&self) -> bool;
    /// Whether to go on.
    fn is_healthy(&self) -> bool {
        true
    }
    fn status(&self) -> String;
}

pub struct Watch<'a, O> {
    pub observer: O,
    /// Another program writes to the terminal too, so progress goes on lines of its own.
    pub shares_terminal: bool,
    setup: &'a Setup,
    target: &'a Target,
    scraper: Scraper,
    body: Vec<u8>,
    arrivals: Arrivals,
    is_failing: bool,
    started: Instant,
}

/// Opens the span port, if the settings name one. Call it inside a `LocalSet`.
pub async fn span_port(Setup { settings, .. }: &Setup) -> Result<Arrivals, String> {
    let Some(address) = &settings.spans.listen else { return Ok(None) };
    let (listener, address) = crate::net::bind(address, "--spans").await?;
    tracing::info!("listening for spans on {address}");
    let (sender, receiver) = mpsc::channel(MAX_WAITING_BATCHES);
    let take = move |arrival| {
        if let Err(mpsc::error::TrySendError::Full(_)) = sender.try_send((arrival, clock::now())) {
            tracing::warn!("a batch of spans is dropped behind a slow scrape; lower scrape.timeout");
        }
    };
    tokio::task::spawn_local(port::listen(listener, settings.limits.clone(), take));
    Ok(Some(receiver))
}

impl<'a, O: Observer> Watch<'a, O> {
    pub fn new(setup: &'a Setup, target: &'a Target, arrivals: Arrivals, observer: O) -> Self {
        Self {
            observer,
            shares_terminal: false,
            setup,
            target,
            scraper: Scraper::new(&setup.settings, target, None),
            body: Vec::new(),
            arrivals,
            is_failing: false,
            started: Instant::now(),
        }
    }

    /// The error names the target, the cause and the remedy.
    pub async fn scrape(&mut self) -> Result<(), String> {
        let fetched = self.scraper.fetch(&mut self.body).await;
        // Spans that came meanwhile go first, so that time never runs backwards.
        while let Some((arrival, time)) = self.arrivals.as_mut().and_then(|it| it.try_recv().ok()) {
            self.observer.spans(arrival, time);
        }
        let now = clock::now();
        let outcome = fetched.map_err(ScrapeError::from).and_then(|page| {
            self.observer.page(&self.body, &page.content_type, now).map_err(ScrapeError::from)
        });
        if let Err(error) = outcome {
            self.observer.failure(&error, now);
            let seen = self.observer.engine().recognition().schema.as_ref().map(|schema| &*schema.server);
            let cause = error.explain(&self.setup.catalog, seen.or(self.target.server.as_deref()));
            return Err(format!("cannot scrape {}: {}", self.target.url, Printable(&cause)));
        }
        if let Some(route) = self.scraper.version_route(self.observer.engine()) {
            let version = self.scraper.version(&route).await;
            version.iter().for_each(|version| self.observer.version(version));
            self.observer.engine().report_version(version);
        }
        Ok(())
    }

    /// Logs only the first of a run of failures. Returns whether the scrape was good.
    pub async fn scrape_or_warn(&mut self) -> bool {
        let failure = self.scrape().await.err();
        let was_failing = std::mem::replace(&mut self.is_failing, failure.is_some());
        if let Some(failure) = failure.filter(|_| !was_failing) {
            self.show("");
            tracing::warn!("{failure}");
        }
        !self.is_failing
    }

    /// Scrapes after each interval until `end`. `None` if the observer gave up first.
    pub async fn until<T>(&mut self, end: impl Future<Output = T>) -> Option<T> {
        let every = |period| {
            let mut ticks = tokio::time::interval_at(Instant::now() + period, period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            ticks
        };
        let mut scrapes = every(self.setup.settings.scrape.interval);
        let mut statuses = every(if self.shares_terminal { SHARED_STATUS_INTERVAL } else { STATUS_INTERVAL });
        let (mut end, mut ended) = (pin!(end), None);
        while ended.is_none() && self.observer.is_healthy() {
            tokio::select! {
                biased;
                outcome = &mut end => ended = Some(outcome),
                _ = statuses.tick(), if std::io::stderr().is_terminal() => {
                    self.show(&format!("{} s: {}", self.started.elapsed().as_secs(), self.observer.status()));
                }
                _ = scrapes.tick() => drop(self.scrape_or_warn().await),
                Some((arrival, time)) = next(&mut self.arrivals) => self.observer.spans(arrival, time),
            }
        }
        self.show("");
        ended
    }

    /// Waits for the spans of the last requests, unless `stop` comes first.
    pub async fn await_spans(&mut self, stop: impl Future<Output = ()>) {
        if self.arrivals.is_none() || !self.observer.awaits_spans() {
            return;
        }
        tracing::info!("waiting up to {SPAN_PATIENCE:?} for the last spans; Ctrl-C skips that");
        let (mut stop, mut patience) = (pin!(stop), pin!(tokio::time::sleep(SPAN_PATIENCE)));
        while self.observer.awaits_spans() {
            tokio::select! {
                Some((arrival, time)) = next(&mut self.arrivals) => self.observer.spans(arrival, time),
                () = &mut stop => return,
                () = &mut patience => return,
            }
        }
    }

    fn show(&self, status: &str) {
        let mut terminal = std::io::stderr();
        // Progress that cannot be shown is no loss.
        match (terminal.is_terminal(), self.shares_terminal) {
            (true, false) => drop(write!(terminal, "\r\x1b[K{status}")),
            (true, true) if !status.is_empty() => drop(writeln!(terminal, "infertap: {status}")),
            _ => {}
        }
    }
}

async fn next(arrivals: &mut Arrivals) -> Option<(Arrival, Nanos)> {
    arrivals.as_mut()?.recv().await
}
