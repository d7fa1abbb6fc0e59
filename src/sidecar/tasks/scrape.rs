//! Scrapes one target for as long as it is watched: one request at a time, and no catching up.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::shared::Shared;
use super::task::Task;
use crate::config::Target;
use crate::model::clock;
use crate::net::{self, Fetched};
use crate::scrape::Scraper;
use crate::scrape::pace::{Next, Pace, Reading};

/// Targets start in groups of this size: one wake-up serves a group, and few pages are held at once.
const GROUP: usize = 8;
const LONGEST_SPREAD: Duration = Duration::from_secs(1);
const MAX_SPARE_BYTES: usize = 2 << 20;

thread_local! {
    /// Targets share the memory for their pages, since each needs it only while it is being read.
    static SPARE_BODIES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Starts on the target, which is at `place` among `of` that start together.
pub fn spawn(shared: &Rc<Shared>, target: &Target, ip: Option<IpAddr>, (place, of): (usize, usize)) -> Task {
    let key = shared.pipeline.borrow_mut().watch(target, ip, clock::now());
    let address = ip.map(|ip| SocketAddr::new(ip, target.url.port()));
    let (scraper, interval) = shared.settings(|it| (Scraper::new(it, target, address), it.scrape.interval));
    let delay = interval.min(LONGEST_SPREAD).mul_f64((place - place % GROUP) as f64 / of.max(1) as f64);
    let watch = Watch { shared: shared.clone(), key, scraper, pace: Pace::default() };
    Task::spawn(watch.run(Instant::now() + delay))
}

struct Watch {
    shared: Rc<Shared>,
    key: u64,
    scraper: Scraper,
    pace: Pace,
}

impl Watch {
    async fn run(mut self, mut due: Instant) {
        let mut flushed = 0;
        loop {
            if self.shared.flushes.get() == flushed {
                tokio::select! {
                    biased;
                    () = sleep_until(due) => {}
                    () = self.shared.flush_requested.notified() => {}
                }
            }
            flushed = self.shared.flushes.get();
            if !self.pace.is_left_alone() || due <= Instant::now() {
                // Boxed, so that a waiting target does not hold the room that a scrape needs.
                let Some(next) = Box::pin(self.scrape(due)).await else { return };
                due = next;
            }
            if let Some(watched) = self.shared.pipeline.borrow_mut().targets.get_mut(&self.key) {
                watched.flushed = flushed;
            }
            self.shared.progress.notify_waiters();
        }
    }

    /// Returns when the next is due, unless the target is gone.
    async fn scrape(&mut self, due: Instant) -> Option<Instant> {
        let mut body = SPARE_BODIES.with_borrow_mut(Vec::pop).unwrap_or_default();
        let started = Instant::now();
        let fetched = self.scraper.fetch(&mut body).await;
        let took = started.elapsed();
        let digested = self.digest(fetched, &body, took);
        SPARE_BODIES.with_borrow_mut(|spare| {
            if spare.len() < GROUP && body.capacity() <= MAX_SPARE_BYTES {
                spare.push(body);
            }
        });
        let (next, version_route) = digested?;
        if let Some(route) = version_route {
            let version = Box::pin(self.scraper.version(&route)).await;
            self.shared.pipeline.borrow_mut().targets.get_mut(&self.key)?.engine.report_version(version);
        }
        Some(match next {
            // A timer is always a little late; counting from when it was due keeps the rate.
            Next::Every(period) if due <= started && started - due < period / 4 => due + period,
            Next::Every(period) => started + period,
            Next::BeforeExport => self.before_export(took),
        })
    }

    fn digest(
        &mut self,
        fetched: Result<Fetched, net::Error>,
        body: &[u8],
        took: Duration,
    ) -> Option<(Next, Option<String>)> {
        let (mut pipeline, now) = (self.shared.pipeline.borrow_mut(), clock::now());
        let only_server_layout = pipeline.only_server_layout();
        let (setup, watched) = pipeline.target(self.key)?;
        let outcome = self.scraper.digest(&mut watched.engine, fetched, body, now);
        let has_changed = watched.note(&outcome, &setup.catalog, now);
        let next = match &outcome {
            Ok(scraped) => {
                if let Some(log) = self.shared.stats_log.borrow_mut().as_mut() {
                    log.observe(&watched.label, &watched.engine, now);
                }
                let (stats_off, refines) =
                    (watched.engine.recognition().stats_off, watched.engine.refines(only_server_layout));
                self.pace.after_page(
                    Reading { busy: scraped.busy, stats_off, refines },
                    took,
                    &setup.settings,
                )
            }
            Err(error) => self.pace.after_failure(error, took, &setup.settings),
        };
        watched.took = took;
        watched.period = if let Next::Every(period) = next { period } else { setup.settings.export.interval };
        let version_route = self.scraper.version_route(&watched.engine).filter(|_| outcome.is_ok());
        if has_changed || outcome.is_ok_and(|scraped| scraped.busy || scraped.reshaped) {
            pipeline.checkpoint(self.key, now);
        }
        Some((next, version_route))
    }

    /// Early enough for the answer to make the first export that has not had a scrape.
    fn before_export(&self, took: Duration) -> Instant {
        let interval = self.shared.settings(|settings| settings.export.interval);
        let lead = (took * 2 + (interval / 10).min(LONGEST_SPREAD)).min(interval / 2);
        let export = self.shared.next_export.get();
        let has_had_one = export.saturating_duration_since(Instant::now()) <= interval / 2;
        let export = if has_had_one { export + interval } else { export };
        export.checked_sub(lead).unwrap_or(export)
    }
}
