//! Runs the scrape loop for one of the sidecar's targets.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::shared::Shared;
use crate::model::{Nanos, clock};
use crate::scrape::{Description, Next, Observer, Scrape, Scraper, Timer};

/// How long a flush waits for a scrape that began before it, before it opens a second connection.
const HEDGE_DELAY: Duration = Duration::from_millis(250);
/// The longest that a departed target is scraped: a pod's default grace period.
const MAX_DRAIN: Duration = Duration::from_secs(30);

pub async fn run(shared: Rc<Shared>, key: u64, description: Description, scraper: Scraper) {
    scrape(&TargetHandle { shared: &shared, key }, &description, scraper, None).await;
}

/// For a target that discovery no longer names. A pod leaves DNS before it finishes its requests, so it is
/// scraped at once and then for as long as it has work. Then it is retired.
pub async fn drain(shared: Rc<Shared>, key: u64, description: Description) {
    let scraper = shared.settings(|settings| Scraper::new(settings, &description));
    let deadline = Some(Instant::now() + MAX_DRAIN);
    scrape(&TargetHandle { shared: &shared, key }, &description, scraper, deadline).await;
    shared.pipeline.borrow_mut().retire(|other| other == key, clock::now());
    shared.progress.notify_waiters();
}

/// Runs the loop. When a flush finds it in a slow scrape, a hedged request goes out beside that, and the loop
/// carries on with the new connection.
async fn scrape(
    target: &TargetHandle<'_>,
    description: &Description,
    mut scraper: Scraper,
    drain_until: Option<Instant>,
) {
    let flush = Cell::new(0);
    loop {
        let hedge = Cell::new(Hedge::None);
        let mut schedule =
            Schedule { target: *target, flush: &flush, hedge: &hedge, drain_until, is_drained: false };
        let next_scraper = {
            let mut scheduled = pin!(scraper.run(&mut schedule));
            tokio::select! {
                biased;
                () = &mut scheduled => return,
                () = until_flush_is_held_up(target.shared, &flush) => {}
            }
            flush.set(target.shared.flushes.latest());
            Box::pin(race(scheduled, HedgedScrape { target: *target, hedge: &hedge }, description)).await
        };
        scraper = next_scraper;
    }
}

async fn until_flush_is_held_up(shared: &Shared, begun: &Cell<u64>) {
    loop {
        shared.flushes.after(begun.get()).await;
        let asked = shared.flushes.latest();
        sleep(HEDGE_DELAY).await;
        if begun.get() < asked {
            return;
        }
    }
}

/// The slow scrape is not cancelled: a server that is stopping may finish it and refuse the new one.
async fn race(
    mut slow: Pin<&mut impl Future<Output = ()>>,
    mut observer: HedgedScrape<'_>,
    description: &Description,
) -> Scraper {
    observer.hedge.set(Hedge::Sent);
    let mut scraper = observer.target.shared.settings(|settings| Scraper::new(settings, description));
    {
        let mut hedged = pin!(scraper.scrape_now(&mut observer));
        tokio::select! {
            () = &mut slow => {
                hedged.await;
            }
            outcome = &mut hedged => {
                if !matches!(outcome, Some(Ok(_))) {
                    slow.await;
                }
            }
        }
    }
    scraper
}

#[derive(Clone, Copy, PartialEq)]
enum Hedge {
    None,
    Sent,
    /// The slow scrape's page would now be stale, and could pass for a reset.
    Answered,
}

struct HedgedScrape<'a> {
    target: TargetHandle<'a>,
    hedge: &'a Cell<Hedge>,
}

impl Observer for HedgedScrape<'_> {
    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Option<Next> {
        let next = self.target.handle_scrape(scrape, now)?;
        if next.outcome.is_ok() {
            self.hedge.set(Hedge::Answered);
        }
        Some(next)
    }

    fn handle_version(&mut self, version: Option<String>) {
        self.target.handle_version(version);
    }
}

/// Tells the loop when to scrape and when to end.
struct Schedule<'a> {
    target: TargetHandle<'a>,
    /// The number of the latest flush that was asked for before the latest scrape began.
    flush: &'a Cell<u64>,
    hedge: &'a Cell<Hedge>,
    drain_until: Option<Instant>,
    is_drained: bool,
}

impl Timer for Schedule<'_> {
    async fn wait(&mut self, due: Instant) -> ControlFlow<()> {
        if self.is_drained || self.hedge.get() != Hedge::None {
            return ControlFlow::Break(());
        }
        let shared = self.target.shared;
        if let Some(target) = shared.pipeline.borrow_mut().targets.get_mut(&self.target.key) {
            target.flushed = self.flush.get();
        }
        shared.progress.notify_waiters();
        tokio::select! {
            biased;
            () = shared.flushes.after(self.flush.get()) => {}
            () = sleep_until(self.drain_until.map_or(due, |end| due.min(end))) => {}
        }
        self.flush.set(shared.flushes.latest());
        ControlFlow::Continue(())
    }
}

impl Observer for Schedule<'_> {
    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Option<Next> {
        if self.hedge.get() == Hedge::Answered {
            return None;
        }
        let next = self.target.handle_scrape(scrape, now)?;
        let is_busy = next.outcome.as_ref().is_ok_and(|page| page.busy);
        self.is_drained = self.drain_until.is_some_and(|end| !is_busy || Instant::now() >= end);
        Some(next)
    }

    fn handle_version(&mut self, version: Option<String>) {
        self.target.handle_version(version);
    }

    fn next_export(&self) -> Option<Instant> {
        Some(self.target.shared.next_export.get())
    }
}

/// Connects the loop to a target in the pipeline.
#[derive(Clone, Copy)]
struct TargetHandle<'a> {
    shared: &'a Shared,
    key: u64,
}

impl TargetHandle<'_> {
    fn handle_scrape(&self, scrape: Scrape, now: Nanos) -> Option<Next> {
        let mut pipeline = self.shared.pipeline.borrow_mut();
        let next = pipeline.handle_scrape(self.key, scrape, now)?;
        if next.outcome.is_ok()
            && let Some(log) = self.shared.stats_log.borrow_mut().as_mut()
            && let Some(target) = pipeline.targets.get(&self.key)
        {
            log.observe(&target.label, &target.engine, now);
        }
        Some(next)
    }

    fn handle_version(&self, version: Option<String>) {
        if let Some(target) = self.shared.pipeline.borrow_mut().targets.get_mut(&self.key) {
            target.handle_version(version);
        }
    }
}
