//! A flush for a server that is about to be stopped.
//!
//! A stopping server closes its port before it finishes its requests, so their counts never reach a page. A hook
//! therefore holds the stop back until the server is idle, and no longer: the sidecar outlives the server, and
//! can wait for the backend alone.

use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::flush;
use super::shared::Shared;
use crate::engine::Work;
use crate::scrape::Target;

/// The pause between two scrapes.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long after the last pending work an unclear page is a reason to wait. It covers one failed scrape, and
/// the short requests that arrive until a Service has dropped the pod.
const UNCLEAR_PATIENCE: Duration = Duration::from_millis(1500);
/// Enough for a healthy backend, so that the answer usually means "delivered".
const PUSH_PATIENCE: Duration = Duration::from_millis(500);

/// Waits up to `limit` for the servers to be idle, and pushes. Returns the lines of the answer.
pub async fn run(shared: &Shared, limit: Duration) -> Vec<String> {
    let _open = OpenDrain::new(shared);
    let work = scrape_until_idle(shared, Instant::now() + limit).await;
    let mut lines = match timeout(PUSH_PATIENCE, flush::push_in_full(shared)).await {
        Ok(undelivered) if undelivered.is_empty() => vec!["flushed".into()],
        Ok(undelivered) => undelivered,
        Err(_) => vec!["scraped and queued; a backend has yet to take the push".into()],
    };
    if work == Work::Pending {
        let limit = humantime::format_duration(limit);
        let line =
            format!("still busy after {limit}; what ends once the server's port has closed is not counted");
        tracing::warn!("drain: {line}");
        lines.push(line);
    }
    lines
}

/// Returns what the last scrape found.
async fn scrape_until_idle(shared: &Shared, deadline: Instant) -> Work {
    let mut last_pending = Instant::now();
    // One idle page is not enough: it may fall between two requests, or before the first step of one.
    let mut is_first = true;
    loop {
        flush::scrape_in_full(shared).await;
        let now = Instant::now();
        let work = shared.pipeline.borrow().live_targets().map(Target::work).max().unwrap_or(Work::None);
        let goes_on = match work {
            Work::Pending => {
                last_pending = now;
                true
            }
            Work::Unclear => now < last_pending + UNCLEAR_PATIENCE,
            Work::None => is_first,
        };
        if !goes_on || now >= deadline {
            return work;
        }
        is_first = false;
        sleep_until(deadline.min(now + POLL_INTERVAL)).await;
    }
}

/// Lets drains that are about to end give their answer. A sidecar that is stopped together with its server
/// would otherwise cut the server's hook off.
pub async fn await_open_drains(shared: &Shared, deadline: Instant) {
    shared.wait_until(deadline, |shared| shared.open_drains.get() == 0).await;
}

struct OpenDrain<'a>(&'a Shared);

impl<'a> OpenDrain<'a> {
    fn new(shared: &'a Shared) -> Self {
        shared.open_drains.update(|open| open + 1);
        Self(shared)
    }
}

impl Drop for OpenDrain<'_> {
    fn drop(&mut self) {
        self.0.open_drains.update(|open| open - 1);
        self.0.progress.notify_waiters();
    }
}
