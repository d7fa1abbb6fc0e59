//! Scrapes and pushes at once, within a deadline.

use std::time::Duration;

use tokio::time::Instant;

use super::shared::Shared;
use crate::config::{self, Settings};

/// How long a reload waits for the last scrapes of the targets that it removes.
const MAX_RELOAD_DELAY: Duration = Duration::from_secs(3);

/// Has every target scraped anew. A scrape that was already under way does not count.
/// Returns whether all have answered or failed in time.
pub async fn scrape_all(shared: &Shared, timeout: Duration) -> bool {
    shared.flushes.request();
    await_scrapes(shared, Instant::now() + timeout).await
}

/// The same, for as long as a scrape may take.
pub async fn scrape_in_full(shared: &Shared) {
    // Twice the timeout, since one scrape may be under way and ours follows it.
    scrape_all(shared, shared.settings(|settings| settings.scrape.timeout) * 2).await;
}

/// Has the targets scraped a last time, if the `next` settings lack any of them.
pub async fn scrape_departing(shared: &Shared, next: &Settings) {
    let stays = |old: &config::Target| {
        next.targets
            .iter()
            .any(|new| new.url == old.url && new.discover == old.discover && new.kubernetes == old.kubernetes)
    };
    if shared.settings(|old| old.enabled && !old.targets.iter().all(stays)) {
        scrape_all(shared, MAX_RELOAD_DELAY).await;
    }
}

/// Keeps waiting for the latest [`scrape_all`].
pub async fn await_scrapes(shared: &Shared, deadline: Instant) -> bool {
    let flush = shared.flushes.latest();
    let all_done =
        |shared: &Shared| shared.pipeline.borrow().live_targets().all(|target| target.flushed >= flush);
    shared.wait_until(deadline, all_done).await
}

/// Exports, and waits for the backends. Returns a line for each exporter that did not deliver.
pub async fn push_all(shared: &Shared, deadline: Instant) -> Vec<String> {
    shared.expire_spans();
    shared.pipeline.borrow_mut().release_all();
    let time = shared.export();
    super::deliver::wait_for_delivery(shared, time, deadline).await
}

/// The same, within `export.shutdown_timeout`.
pub async fn push_in_full(shared: &Shared) -> Vec<String> {
    push_all(shared, Instant::now() + shared.settings(|settings| settings.export.shutdown_timeout)).await
}
