//! Writes the state folder on a thread of its own, so that a slow disk holds up no scrape and no probe.
//!
//! [`Writer`] queues changes and never blocks. [`Worker`] makes them. A test can step the worker itself,
//! and so kill the process with any changes still waiting.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use prost::Message;
use tokio::sync::{Notify, oneshot};

use super::backlog::{Backlog, Change, Key};
use super::disk::Folder;
use super::name::Owner;
use super::read::Stored;
use super::record;
use super::store::{Copies, Store};
use crate::model::drops::{DropCounts, DropReason};

/// When one change has taken this long, the disk counts as hung and nothing waits for it any more. That
/// leaves time for a last push within the default `export.shutdown_timeout`.
const HUNG_AFTER: Duration = Duration::from_secs(2);
const HUNG: &str = "state_dir does not respond; metrics still flow, but a restart would lose what is not \
                    delivered and could send deltas twice. Check the volume";

/// A process that was just killed may hold the lock a moment longer.
const LOCK_ATTEMPTS: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Two sidecars on one folder would count everything twice.
    #[error("state_dir {} is locked by another infertap; give each its own folder", .0.display())]
    Locked(PathBuf),
    #[error("{}", super::store::cannot_write(.0))]
    Io(#[from] io::Error),
}

/// Locks and reads the folder, and starts the thread that writes it. The thread ends with the last writer.
pub async fn open(path: &Path) -> Result<(Writer, Stored), OpenError> {
    let path = path.to_owned();
    let (reply, opened) = oneshot::channel();
    // Not the runtime's pool, whose shutdown would wait for a blocked write.
    std::thread::Builder::new().name("state".into()).spawn(move || match lock_and_read(path) {
        Ok((store, stored)) => {
            let (writer, worker) = Writer::new(store);
            reply.send(Ok((writer, stored))).ok();
            worker.run();
        }
        Err(error) => {
            reply.send(Err(error)).ok();
        }
    })?;
    opened.await.map_err(io::Error::other)?
}

fn lock_and_read(path: PathBuf) -> Result<(Store, Stored), OpenError> {
    for _ in 0..LOCK_ATTEMPTS {
        if let Some(folder) = Folder::lock(&path)? {
            return Ok(Store::open(Box::new(folder))?);
        }
        std::thread::sleep(LOCK_PAUSE);
    }
    Err(OpenError::Locked(path))
}

#[derive(Default)]
struct Shared {
    inner: Mutex<Inner>,
    /// A change has been made.
    progress: Notify,
}

#[derive(Default)]
struct Inner {
    backlog: Backlog,
    /// When the thread began the change that it is making.
    busy_since: Option<Instant>,
    /// From when a change takes too long, until its whole group is written.
    is_hung: bool,
    /// These three are the store's, as of its latest change.
    error: Option<String>,
    failed_writes: u64,
    damaged_records: u64,
}

impl Shared {
    /// Never held during I/O.
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inner {
    fn check_hung(&mut self) -> bool {
        if !self.is_hung && self.busy_since.is_some_and(|since| since.elapsed() >= HUNG_AFTER) {
            self.is_hung = true;
            tracing::error!("{HUNG}");
        }
        self.is_hung
    }

    fn copy_health(&mut self, store: &Store) {
        self.error = store.error().map(str::to_owned);
        self.failed_writes = store.failed_writes;
        self.damaged_records = store.damaged_records;
    }
}

#[derive(Clone)]
pub struct Writer {
    shared: Arc<Shared>,
    wake_worker: mpsc::SyncSender<()>,
}

impl Writer {
    /// Nothing is written until the worker is run or stepped.
    pub fn new(store: Store) -> (Self, Worker) {
        let shared = Arc::new(Shared::default());
        shared.lock().copy_health(&store);
        let (wake_worker, wakeups) = mpsc::sync_channel(1);
        (Self { shared: shared.clone(), wake_worker }, Worker { shared, wakeups, store })
    }

    pub fn save_target(&self, key: u64, target: &record::Target, copies: Copies) {
        self.push([(Key::Target(key), Change::Save(target.encode_to_vec(), copies))]);
    }

    /// Saves an exporter's new requests, given with their sequence numbers, and the record that covers them.
    pub fn save_exporter(
        &self,
        slot: u64,
        exporter: &record::Exporter,
        requests: impl IntoIterator<Item = (u64, record::Request)>,
    ) {
        let mut changes = Vec::new();
        for (sequence, request) in requests {
            changes
                .push((Key::Request { slot, sequence }, Change::Save(request.encode_to_vec(), Copies::One)));
        }
        changes.push((Key::Exporter(slot), Change::Save(exporter.encode_to_vec(), Copies::Both)));
        self.push(changes);
    }

    pub fn remove_target(&self, key: u64) {
        self.push([(Key::Target(key), Change::Remove)]);
    }

    pub fn remove_exporter(&self, slot: u64) {
        self.push([(Key::Exporter(slot), Change::Remove)]);
    }

    pub fn remove_request(&self, slot: u64, sequence: u64) {
        self.push([(Key::Request { slot, sequence }, Change::Remove)]);
    }

    /// Call it after each export, so that the store notices when writing works again.
    pub fn end_round(&self) {
        self.push([(Key::EndOfRound, Change::Remove)]);
    }

    /// No later change will be made before those that wait now.
    pub fn barrier(&self) {
        self.shared.lock().backlog.barrier();
    }

    /// None of the exporter's requests is sendable until the changes that wait now are made.
    pub fn hold_requests(&self, slot: u64) {
        self.shared.lock().backlog.hold_requests(slot);
    }

    /// The changes of one call land in one group.
    fn push(&self, changes: impl IntoIterator<Item = (Key, Change)>) {
        let mut inner = self.shared.lock();
        for (key, change) in changes {
            inner.backlog.push(key, change);
        }
        drop(inner);
        // If the channel is full, the worker is about to look anyway.
        self.wake_worker.try_send(()).ok();
    }

    /// The first of an exporter's requests that would not survive a kill.
    pub fn first_unwritten(&self, slot: u64) -> Option<u64> {
        self.shared.lock().backlog.first_unwritten(slot)
    }

    /// Whether all that the request depends on is written, or the disk hangs.
    pub fn is_sendable(&self, slot: u64, sequence: u64) -> bool {
        let mut inner = self.shared.lock();
        inner.backlog.is_sendable(slot, sequence) || inner.check_hung()
    }

    pub async fn wait_until_sendable(&self, slot: u64, sequence: u64) {
        self.wait_until(|backlog| backlog.is_sendable(slot, sequence)).await;
    }

    /// Returns when every change so far is made, or the disk hangs.
    pub async fn wait_until_written(&self) {
        let groups = self.shared.lock().backlog.groups_begun();
        self.wait_until(|backlog| backlog.groups_written() >= groups && !backlog.has_removals()).await;
    }

    async fn wait_until(&self, is_done: impl Fn(&Backlog) -> bool) {
        loop {
            // Made before the check, so that it hears of a change that ends just after.
            let progress = self.shared.progress.notified();
            let busy_since = {
                let mut inner = self.shared.lock();
                if is_done(&inner.backlog) || inner.check_hung() {
                    return;
                }
                inner.busy_since.unwrap_or_else(Instant::now)
            };
            tokio::time::timeout_at((busy_since + HUNG_AFTER).into(), progress).await.ok();
        }
    }

    /// Why the folder is not being kept up to date.
    pub fn error(&self) -> Option<String> {
        let mut inner = self.shared.lock();
        if inner.check_hung() { Some(HUNG.to_owned()) } else { inner.error.clone() }
    }

    pub fn dropped(&self) -> DropCounts {
        let inner = self.shared.lock();
        let mut dropped = DropCounts::default();
        dropped.add(DropReason::StateWriteFailed, inner.failed_writes);
        dropped.add(DropReason::StateRecordDamaged, inner.damaged_records);
        dropped
    }
}

pub struct Worker {
    shared: Arc<Shared>,
    wakeups: mpsc::Receiver<()>,
    store: Store,
}

impl Worker {
    /// Makes changes as they come, until the last writer is dropped.
    pub fn run(mut self) {
        while self.wakeups.recv().is_ok() {
            while self.step() {}
        }
    }

    /// Makes the next change. Returns whether there was one.
    pub fn step(&mut self) -> bool {
        let mut inner = self.shared.lock();
        let Some((key, change)) = inner.backlog.start() else { return false };
        inner.busy_since = Some(Instant::now());
        drop(inner);

        apply(&mut self.store, key, &change);

        let mut inner = self.shared.lock();
        inner.busy_since = None;
        inner.copy_health(&self.store);
        let groups_before = inner.backlog.groups_written();
        inner.backlog.finish(key, &change);
        let ended_a_group = inner.backlog.groups_written() > groups_before;
        let has_recovered = inner.is_hung && ended_a_group;
        if has_recovered {
            inner.is_hung = false;
        }
        drop(inner);
        if has_recovered {
            tracing::info!("state_dir responds again");
        }
        if ended_a_group || change == Change::Remove {
            self.shared.progress.notify_waiters();
        }
        true
    }
}

fn apply(store: &mut Store, key: Key, change: &Change) {
    match (key, change) {
        (Key::Target(key), Change::Save(content, copies)) => store.save(Owner::Target(key), content, *copies),
        (Key::Target(key), Change::Remove) => store.remove_target(key),
        (Key::Exporter(slot), Change::Save(content, copies)) => {
            store.save(Owner::Exporter(slot), content, *copies);
        }
        (Key::Exporter(slot), Change::Remove) => store.remove_exporter(slot),
        (Key::Request { slot, sequence }, Change::Save(content, _)) => {
            store.save_encoded_request(slot, sequence, content);
        }
        (Key::Request { slot, sequence }, Change::Remove) => store.remove_request(slot, sequence),
        (Key::EndOfRound, _) => store.end_round(),
    }
}
