//! `/metrics` and `/status`, whose answers grow with the number of targets. Neither holds a copy of its
//! answer for every reader.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use http::Response;
use http_body_util::Either;
use tokio::sync::Mutex;
use tokio::task::{spawn_local, yield_now};
use tokio::time::Instant;

use super::shared::Shared;
use crate::budget::{OverBudget, Pool, Reservation};
use crate::config::Layout;
use crate::model::clock;
use crate::net::{self, Body, CHUNK_BYTES, ChunkSender, Chunks, ReaderGone};
use crate::prom::{Cursor, Page};

pub type Answer = Response<Either<Body, Chunks>>;

const TARGETS_BETWEEN_YIELDS: usize = 16;
/// While one reader is at work, another shares its values for this many times as long as they took to
/// gather, up to `MAX_SHARED_AGE`. So any number of readers cannot keep the thread gathering.
const SHARED_AGE_FACTOR: u32 = 4;
const MAX_SHARED_AGE: Duration = Duration::from_secs(1);
/// Lower than any target's key.
const OWN_METRICS_KEY: u64 = 0;

const STATUS_POOL_BYTES: usize = 4 << 20;
const USUAL_STATUS_BYTES_PER_TARGET: usize = 1 << 10;

/// The one copy of the values that all readers of `/metrics` are served from. It ends with the last reader.
#[derive(Default)]
pub struct MetricsReaders(RefCell<Weak<Mutex<SharedPage>>>);

#[derive(Default)]
struct SharedPage {
    page: Page,
    fresh_until: Option<Instant>,
}

impl MetricsReaders {
    pub fn answer(&self, shared: Rc<Shared>) -> Answer {
        let page = self.0.borrow().upgrade().unwrap_or_default();
        self.0.replace(Rc::downgrade(&page));
        let (sender, chunks) = net::chunks();
        spawn_local(send_metrics(shared, page, sender));
        net::respond(200, "text/plain; version=0.0.4; charset=utf-8", "").map(|_| Either::Right(chunks))
    }
}

async fn send_metrics(
    shared: Rc<Shared>,
    page: Rc<Mutex<SharedPage>>,
    sender: ChunkSender,
) -> Result<(), ReaderGone> {
    page.lock().await.refresh(&shared).await;
    let mut cursor = Cursor::default();
    loop {
        let chunk = page.lock().await.page.next_chunk(&mut cursor, CHUNK_BYTES);
        if chunk.is_empty() {
            drop(page);
            return sender.finish().await;
        }
        sender.send(chunk).await?;
    }
}

impl SharedPage {
    /// Replaces old values. Readers that are under way carry on in the new ones.
    async fn refresh(&mut self, shared: &Shared) {
        let started = Instant::now();
        if self.fresh_until.is_some_and(|until| started < until) {
            return;
        }
        self.page = Page::default();
        let mut status = shared.status();
        let points = shared.own_metrics_of_groups(&mut status).await;
        let own =
            shared.monitor.borrow_mut().metrics(&shared.pipeline.borrow(), status, points, clock::now());
        self.page.add(OWN_METRICS_KEY, &own);
        drop(own);
        let keys: Vec<u64> = shared.pipeline.borrow().targets.keys().copied().collect();
        for group in keys.chunks(TARGETS_BETWEEN_YIELDS) {
            yield_now().await;
            let pipeline = shared.pipeline.borrow();
            let layout = if pipeline.only_server_layout() { Layout::Server } else { Layout::Explicit };
            for key in group {
                if let Some(target) = pipeline.targets.get(key)
                    && target.retired.is_none()
                {
                    self.page.add(*key, &target.engine.snapshot_for_scrapers(layout, clock::now()));
                }
            }
        }
        self.fresh_until = Some(Instant::now() + MAX_SHARED_AGE.min(started.elapsed() * SHARED_AGE_FACTOR));
    }
}

/// Large documents take turns within a pool, and a reader that stalls there is cut off.
pub async fn status(shared: &Shared) -> Result<Answer, OverBudget> {
    let reservation = Reservation::new(Pool::Answers, STATUS_POOL_BYTES);
    let targets = shared.pipeline.borrow().targets.len();
    reservation.grow_to(targets * USUAL_STATUS_BYTES_PER_TARGET).await?;
    let json = match serde_json::to_string_pretty(&shared.status()) {
        Ok(json) => json + "\n",
        Err(error) => return Ok(net::respond(500, "text/plain", format!("{error}\n")).map(Either::Left)),
    };
    if json.len() <= 4 * CHUNK_BYTES {
        return Ok(net::respond(200, "application/json", json).map(Either::Left));
    }
    reservation.grow_to(json.len()).await?;
    let (sender, chunks) = net::chunks();
    let send = async move {
        // Copies, so that a chunk which a stalled reader holds does not keep the whole document.
        for chunk in json.as_bytes().chunks(CHUNK_BYTES) {
            sender.send(chunk.to_vec()).await?;
        }
        sender.finish().await
    };
    spawn_local(async move { reservation.unless_shed(send).await });
    Ok(net::respond(200, "application/json", "").map(|_| Either::Right(chunks)))
}
