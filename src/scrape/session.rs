//! Watches one target for a while, as `record` and `report` do: the scrape loop, the span port and a
//! line of progress.

use std::io::{IsTerminal, Write};
use std::ops::ControlFlow;
use std::pin::{Pin, pin};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, Interval, MissedTickBehavior, sleep_until};

use super::description::Description;
use super::outcome::Scrape;
use super::scraper::{Observer, Scraper, Timer};
use super::target::{Next, Target};
use crate::config::Settings;
use crate::model::text::Printable;
use crate::model::{Nanos, clock};
use crate::spans::port::{self, Arrival};

/// Batches of spans that may wait while a scrape is under way.
const MAX_WAITING_BATCHES: usize = 64;
/// Servers send their spans in batches, 5 s apart by default.
const LAST_SPANS_TIMEOUT: Duration = Duration::from_secs(6);
const PROGRESS_IN_PLACE_INTERVAL: Duration = Duration::from_millis(500);
const PROGRESS_LINES_INTERVAL: Duration = Duration::from_secs(10);

/// Where a session's scrapes and spans go.
pub trait Sink {
    fn target(&self) -> &Target;
    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Next;
    fn handle_version(&mut self, version: Option<String>);
    fn handle_arrival(&mut self, arrival: Arrival, now: Nanos);
    /// Whether spans of finished requests may still be on their way.
    fn awaits_spans(&self) -> bool;
    /// Whether it can take more.
    fn is_healthy(&self) -> bool {
        true
    }
    /// What it has taken so far, in a few words.
    fn progress(&self) -> String;
}

/// How progress is shown, where standard error is a terminal.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// One line, rewritten.
    InPlace,
    /// A new line each time, since another program writes to the terminal too.
    Lines,
}

/// Names the target, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("cannot scrape {label}: {}", Printable(cause))]
pub struct CannotScrape {
    label: String,
    cause: String,
}

/// What has come to the span port, each with its time.
pub struct SpanPort(mpsc::Receiver<(Arrival, Nanos)>);

impl SpanPort {
    /// Opens it, if the settings name one. Call it inside a `LocalSet`.
    pub async fn open(settings: &Settings) -> Result<Option<Self>, crate::net::BindError> {
        let Some(address) = &settings.spans.listen else { return Ok(None) };
        let (listener, address) = crate::net::bind(address, "--spans").await?;
        tracing::info!("listening for spans on {address}");
        let (sender, receiver) = mpsc::channel(MAX_WAITING_BATCHES);
        let enqueue = move |arrival| {
            if let Err(mpsc::error::TrySendError::Full(_)) = sender.try_send((arrival, clock::now())) {
                tracing::warn!("a batch of spans is dropped behind a slow scrape; lower scrape.timeout");
            }
        };
        tokio::task::spawn_local(port::listen(listener, settings.limits.clone(), enqueue));
        Ok(Some(Self(receiver)))
    }
}

pub struct Session<S> {
    scraper: Scraper,
    feed: Feed<S>,
}

impl<S: Sink> Session<S> {
    pub fn new(settings: &Settings, description: &Description, spans: Option<SpanPort>, sink: S) -> Self {
        let feed = Feed { sink, spans, progress: Progress::InPlace, warns: true, started: Instant::now() };
        Self { scraper: Scraper::new(settings, description), feed }
    }

    pub fn sink(&self) -> &S {
        &self.feed.sink
    }

    pub fn into_sink(self) -> S {
        self.feed.sink
    }

    /// Scrapes at once, and returns a failure rather than logging it.
    pub async fn require_scrape(&mut self) -> Result<(), CannotScrape> {
        self.feed.warns = false;
        self.scrape_now().await;
        self.feed.warns = true;
        self.feed.failure().map_or(Ok(()), Err)
    }

    /// Scrapes at once, unless the target is being left alone. Returns whether a good page came.
    pub async fn scrape_now(&mut self) -> bool {
        matches!(self.scraper.scrape_now(&mut self.feed).await, Some(Ok(_)))
    }

    /// Runs the scrape loop until `end`, and returns its output, or `None` if the sink failed first.
    pub async fn run_until<T>(&mut self, end: impl Future<Output = T>, progress: Progress) -> Option<T> {
        let period = match progress {
            Progress::InPlace => PROGRESS_IN_PLACE_INTERVAL,
            Progress::Lines => PROGRESS_LINES_INTERVAL,
        };
        let mut progress_ticks = tokio::time::interval_at(Instant::now() + period, period);
        progress_ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.feed.progress = progress;
        let mut running = Running { feed: &mut self.feed, progress_ticks, end: pin!(end), output: None };
        self.scraper.run(&mut running).await;
        running.feed.clear_progress();
        running.output
    }

    /// Waits for the spans of the last requests, unless `stop` comes first.
    pub async fn await_spans(&mut self, stop: impl Future<Output = ()>) {
        let Feed { sink, spans, .. } = &mut self.feed;
        if spans.is_none() || !sink.awaits_spans() {
            return;
        }
        tracing::info!("waiting up to {LAST_SPANS_TIMEOUT:?} for the last spans; Ctrl-C skips that");
        let mut stop = pin!(tokio::time::timeout(LAST_SPANS_TIMEOUT, stop));
        while sink.awaits_spans() {
            tokio::select! {
                Some((arrival, time)) = next_arrival(spans) => sink.handle_arrival(arrival, time),
                _ = &mut stop => return,
            }
        }
    }
}

/// Gives the sink its scrapes and spans in time order, and tells the user how that goes.
struct Feed<S> {
    sink: S,
    spans: Option<SpanPort>,
    progress: Progress,
    /// Whether the first of a run of failures is logged.
    warns: bool,
    started: Instant,
}

impl<S: Sink> Feed<S> {
    fn failure(&self) -> Option<CannotScrape> {
        let target = self.sink.target();
        let cause = target.failure.as_ref()?.message.clone();
        Some(CannotScrape { label: target.label.clone(), cause })
    }

    /// Progress that cannot be written is no loss, so errors are ignored.
    fn show_progress(&self) {
        let line = format!("{} s: {}", self.started.elapsed().as_secs(), self.sink.progress());
        match self.progress {
            Progress::InPlace => write!(std::io::stderr(), "\r\x1b[K{line}").ok(),
            Progress::Lines => writeln!(std::io::stderr(), "infertap: {line}").ok(),
        };
    }

    fn clear_progress(&self) {
        if self.progress == Progress::InPlace && std::io::stderr().is_terminal() {
            write!(std::io::stderr(), "\r\x1b[K").ok();
        }
    }
}

impl<S: Sink> Observer for Feed<S> {
    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Option<Next> {
        // Spans that came during the scrape go first, so that time never runs backwards.
        while let Some((arrival, time)) = self.spans.as_mut().and_then(|port| port.0.try_recv().ok()) {
            self.sink.handle_arrival(arrival, time);
        }
        let was_failing = self.sink.target().failure.is_some();
        let next = self.sink.handle_scrape(scrape, now);
        if self.warns
            && !was_failing
            && let Some(failure) = self.failure()
        {
            self.clear_progress();
            tracing::warn!("{failure}");
        }
        Some(next)
    }

    fn handle_version(&mut self, version: Option<String>) {
        self.sink.handle_version(version);
    }
}

/// A feed while the scrape loop runs.
struct Running<'a, S, End: Future> {
    feed: &'a mut Feed<S>,
    progress_ticks: Interval,
    end: Pin<&'a mut End>,
    output: Option<End::Output>,
}

impl<S: Sink, End: Future> Observer for Running<'_, S, End> {
    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Option<Next> {
        self.feed.handle_scrape(scrape, now)
    }

    fn handle_version(&mut self, version: Option<String>) {
        self.feed.handle_version(version);
    }
}

impl<S: Sink, End: Future> Timer for Running<'_, S, End> {
    async fn wait(&mut self, due: Instant) -> ControlFlow<()> {
        while self.output.is_none() && self.feed.sink.is_healthy() {
            tokio::select! {
                biased;
                output = &mut self.end => self.output = Some(output),
                _ = self.progress_ticks.tick(), if std::io::stderr().is_terminal() => self.feed.show_progress(),
                () = sleep_until(due) => return ControlFlow::Continue(()),
                Some((arrival, time)) = next_arrival(&mut self.feed.spans) => {
                    self.feed.sink.handle_arrival(arrival, time);
                }
            }
        }
        ControlFlow::Break(())
    }
}

async fn next_arrival(port: &mut Option<SpanPort>) -> Option<(Arrival, Nanos)> {
    port.as_mut()?.0.recv().await
}
