//! File descriptors. Scrapes share a fixed number, so that pushes, probes and files always have theirs.

use std::sync::{LazyLock, Once};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Two ports' connections at the default `limits.max_connections`, and as many again for pushes, name
/// look-ups and files. Under a very low limit, the reserve is half of it.
const RESERVE: u64 = 256;
/// Linux's default for the highest limit. It stands in for "unlimited".
const MAX_LIMIT: u64 = 1 << 20;

struct ForScrapes {
    limit: u64,
    total: usize,
    free: Semaphore,
}

static FOR_SCRAPES: LazyLock<ForScrapes> = LazyLock::new(|| {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(MAX_LIMIT).min(MAX_LIMIT);
    let total = (limit - RESERVE.min(limit / 2)) as usize;
    ForScrapes { limit, total, free: Semaphore::new(total) }
});

/// Raises the soft limit to the hard one. To be called before the first scrape.
pub fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // If that is refused, scrapes keep within the present limit.
    setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(MAX_LIMIT)), maximum }).ok();
}

/// The right to have one connection to a target open.
pub type Descriptor = SemaphorePermit<'static>;

pub async fn acquire() -> Option<Descriptor> {
    FOR_SCRAPES.free.acquire().await.ok()
}

/// Whether a connection may stay open between scrapes. A quarter of the descriptors is left to the
/// targets that connect anew each time.
pub fn can_keep_one() -> bool {
    static WARNING: Once = Once::new();
    let ForScrapes { limit, total, free } = &*FOR_SCRAPES;
    let has_enough = free.available_permits() >= total / 4;
    if !has_enough {
        WARNING.call_once(|| {
            tracing::warn!(
                "a limit of {limit} open files is too low to stay connected to every target, so some \
                 connect anew for each scrape; raise the hard limit (ulimit -Hn) to save that work"
            );
        });
    }
    has_enough
}
