//! `/metrics` and `/status`, whose answers grow with the number of targets. Neither holds a copy of its
//! answer for every reader.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Response, header};
use http_body_util::Either;
use tokio::sync::Mutex;
use tokio::task::{spawn_local, yield_now};
use tokio::time::Instant;

use super::shared::Shared;
use crate::budget::{OverBudget, Pool, Reservation};
use crate::config::Layout;
use crate::model::clock;
use crate::model::translation::Naming;
use crate::net::{self, Body, CHUNK_BYTES, ChunkSender, Chunks, ReaderGone};
use crate::prom::{Cursor, FamilyMessage, Format, Page};

pub type Answer = Response<Either<Body, Chunks>>;

const TARGETS_BETWEEN_YIELDS: usize = 16;
/// While one reader is at work, another shares its values for this many times as long as they took to
/// gather, up to `MAX_SHARED_AGE`. So any number of readers cannot keep the thread gathering.
const SHARED_AGE_FACTOR: u32 = 4;
const MAX_SHARED_AGE: Duration = Duration::from_secs(1);
/// Lower than any target's key.
const OWN_METRICS_KEY: u64 = 0;
const SERIES_BETWEEN_YIELDS: usize = 128;

const POOL_BYTES: usize = 4 << 20;
const USUAL_STATUS_BYTES_PER_TARGET: usize = 1 << 10;

/// The one copy of the values that all readers of `/metrics` are served from. It ends with the last reader.
#[derive(Default)]
pub struct MetricsReaders(RefCell<Weak<Mutex<SharedPage>>>);

#[derive(Default)]
struct SharedPage {
    page: Page,
    fresh_until: Option<Instant>,
    /// Set by the first reader of protobuf, and kept for those that are under way.
    has_native_histograms: bool,
}

impl MetricsReaders {
    pub fn answer(&self, shared: Rc<Shared>, headers: &HeaderMap) -> Answer {
        let accept = headers.get_all(header::ACCEPT);
        let format = Format::negotiate(accept.iter().filter_map(|value| value.to_str().ok()));
        let page = self.0.borrow().upgrade().unwrap_or_default();
        self.0.replace(Rc::downgrade(&page));
        let (sender, chunks) = net::chunks();
        spawn_local(async move {
            page.lock().await.refresh(&shared, format).await;
            match format {
                Format::Text => send_text(page, sender).await,
                Format::Protobuf => send_protobuf(page, sender).await,
            }
        });
        let mut answer = net::respond(200, format.content_type(), "").map(|_| Either::Right(chunks));
        answer.headers_mut().insert(header::VARY, HeaderValue::from_static("accept"));
        answer
    }
}

async fn send_text(page: Rc<Mutex<SharedPage>>, sender: ChunkSender) -> Result<(), ReaderGone> {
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

/// A family's length precedes it, so a reader cannot move to newer values within one. It keeps that family's
/// values within a pool, and is cut off if it stalls while others wait there.
async fn send_protobuf(page: Rc<Mutex<SharedPage>>, sender: ChunkSender) -> Result<(), ReaderGone> {
    let mut chunk = Vec::new();
    let mut written = String::new();
    loop {
        let Some(family) = page.lock().await.page.family_after(&written) else { break };
        let reservation = Reservation::new(Pool::Answers, POOL_BYTES);
        reservation.grow_to(family.held_bytes()).await.map_err(|_| ReaderGone)?;
        reservation
            .unless_shed(send_family(&family, &mut chunk, &sender))
            .await
            .map_err(|_| ReaderGone)??;
        written = family.name;
    }
    drop(page);
    sender.send(chunk).await?;
    sender.finish().await
}

/// Goes through the series twice, to measure and to write. What does not fill a chunk is left in `chunk`.
async fn send_family(
    family: &FamilyMessage,
    chunk: &mut Vec<u8>,
    sender: &ChunkSender,
) -> Result<(), ReaderGone> {
    let mut length = 0;
    for (measured, series) in (1..).zip(family.series()) {
        length += series.len();
        if measured % SERIES_BETWEEN_YIELDS == 0 {
            yield_now().await;
        }
    }
    chunk.extend(family.heading(length));
    for series in family.series() {
        if chunk.len() >= CHUNK_BYTES {
            sender.send(std::mem::take(chunk)).await?;
        }
        chunk.extend(series);
    }
    Ok(())
}

impl SharedPage {
    /// Replaces old values. Readers that are under way carry on in the new ones.
    async fn refresh(&mut self, shared: &Shared, format: Format) {
        let started = Instant::now();
        if format == Format::Protobuf && !self.has_native_histograms {
            self.has_native_histograms = true;
        } else if self.fresh_until.is_some_and(|until| started < until) {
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
            let layout = pipeline.settings().text_layout();
            for key in group {
                if let Some(target) = pipeline.targets.get(key)
                    && target.retired.is_none()
                {
                    let mut snapshot = target.engine.snapshot_for_scrapers(layout, clock::now());
                    target.engine.drop_namesakes(&mut snapshot, Naming::Prometheus);
                    self.page.add(*key, &snapshot);
                    if self.has_native_histograms && layout != Layout::Server {
                        let mut native = target.engine.snapshot(Layout::Exponential, snapshot.time);
                        target.engine.drop_namesakes(&mut native, Naming::Prometheus);
                        self.page.add_native(*key, &native);
                    }
                }
            }
        }
        self.fresh_until = Some(Instant::now() + MAX_SHARED_AGE.min(started.elapsed() * SHARED_AGE_FACTOR));
    }
}

/// Large documents take turns within a pool, and a reader that stalls there is cut off.
pub async fn status(shared: &Shared) -> Result<Answer, OverBudget> {
    let reservation = Reservation::new(Pool::Answers, POOL_BYTES);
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
