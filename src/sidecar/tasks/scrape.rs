//! Runs the scrape loop for one of the sidecar's targets.

use std::ops::ControlFlow;
use std::rc::Rc;

use tokio::time::{Instant, sleep_until};

use super::shared::Shared;
use crate::model::Nanos;
use crate::scrape::{Next, Observer, Scrape, Scraper, Timer};

pub async fn run(shared: Rc<Shared>, key: u64, mut scraper: Scraper) {
    scraper.run(&mut TargetHandle { shared, key, flush: 0 }).await;
}

/// Connects the loop to a target in the pipeline.
struct TargetHandle {
    shared: Rc<Shared>,
    key: u64,
    /// The number of the latest flush that was asked for before the latest scrape began.
    flush: u64,
}

impl Timer for TargetHandle {
    async fn wait(&mut self, due: Instant) -> ControlFlow<()> {
        let shared = &self.shared;
        if let Some(target) = shared.pipeline.borrow_mut().targets.get_mut(&self.key) {
            target.flushed = self.flush;
        }
        shared.progress.notify_waiters();
        tokio::select! {
            biased;
            () = shared.flushes.after(self.flush) => {}
            () = sleep_until(due) => {}
        }
        self.flush = shared.flushes.latest();
        ControlFlow::Continue(())
    }
}

impl Observer for TargetHandle {
    fn handle_scrape(&mut self, scrape: Scrape, now: Nanos) -> Option<Next> {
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

    fn handle_version(&mut self, version: Option<String>) {
        if let Some(target) = self.shared.pipeline.borrow_mut().targets.get_mut(&self.key) {
            target.handle_version(version);
        }
    }

    fn next_export(&self) -> Option<Instant> {
        Some(self.shared.next_export.get())
    }
}
