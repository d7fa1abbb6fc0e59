//! What the sidecar's tasks have in common. They all run on one thread.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::spans::Spans;
use crate::engine::setup::{Setup, host_name};
use crate::model::clock;
use crate::model::drops::DropReason;
use crate::model::{Nanos, Snapshot};
use crate::sidecar::health::{self, Schedule, Telemetry};
use crate::sidecar::pipeline::Pipeline;
use crate::sidecar::status::Status;
use crate::summary::stats_log::StatsLog;

/// No borrow is held across an `await`.
pub struct Shared {
    pub pipeline: RefCell<Pipeline>,
    pub spans: RefCell<Spans>,
    pub stats_log: RefCell<Option<StatsLog>>,
    pub settings_error: RefCell<Option<String>>,
    /// Why the state folder could not be opened at all.
    pub state_dir_error: OnceCell<String>,
    pub next_export: Cell<Instant>,
    /// How many flushes have been asked for.
    pub flushes: Cell<u64>,
    pub flush_requested: Notify,
    /// Something has been queued for a backend.
    pub queued: Notify,
    /// Someone is waiting, so a pause between attempts should end.
    pub hurry: Notify,
    /// A scrape or an attempt to push has ended.
    pub progress: Notify,
    telemetry: RefCell<Telemetry>,
    health_schedule: RefCell<Schedule>,
}

impl Shared {
    pub fn new(setup: Setup) -> Rc<Self> {
        Rc::new(Self {
            pipeline: Pipeline::new(setup).into(),
            spans: RefCell::default(),
            stats_log: None.into(),
            settings_error: None.into(),
            state_dir_error: OnceCell::new(),
            next_export: Instant::now().into(),
            flushes: 0.into(),
            flush_requested: Notify::new(),
            queued: Notify::new(),
            hurry: Notify::new(),
            progress: Notify::new(),
            telemetry: Telemetry::new(clock::now()).into(),
            health_schedule: RefCell::default(),
        })
    }

    pub fn settings<T>(&self, read: impl FnOnce(&crate::config::Settings) -> T) -> T {
        read(self.pipeline.borrow().settings())
    }

    pub fn count_drop(&self, reason: DropReason, times: u64) {
        self.pipeline.borrow_mut().count_drop(reason, times);
    }

    pub fn status(&self) -> Status {
        let status = self.pipeline.borrow().status(clock::now());
        Status {
            settings_error: self.settings_error.borrow().clone(),
            state_dir_error: self.state_dir_error.get().cloned().or(status.state_dir_error),
            ..status
        }
    }

    pub fn health(&self, status: Status, time: Nanos) -> Snapshot {
        let resource = self.settings(|settings| health::resource(settings, &host_name()));
        self.telemetry.borrow_mut().collect(status, resource, time)
    }

    /// Queues everything for every exporter. Returns the export's time.
    pub fn export(&self) -> Nanos {
        self.health_schedule.take();
        self.export_on_schedule()
    }

    /// The same, but with the sidecar's own metrics only if they are due.
    pub fn export_on_schedule(&self) -> Nanos {
        super::spans::expire(self);
        // Read first, so that a queue shows its backlog and not this export.
        let status = self.settings(|settings| !settings.exporters.is_empty()).then(|| self.status());
        let interval = self.settings(|settings| settings.export.interval);
        let status = status.filter(|status| self.health_schedule.borrow_mut().is_due(status, interval));
        let time = self.pipeline.borrow_mut().export(clock::now());
        if let Some(health) = status.map(|status| self.health(status, time)) {
            self.pipeline.borrow_mut().outboxes.iter_mut().for_each(|it| it.export_health(&health, time));
        }
        self.queued.notify_waiters();
        time
    }

    pub fn tick_stats_log(&self) {
        if let Some(log) = self.stats_log.borrow_mut().as_mut() {
            log.tick(clock::now());
            self.count_drop(DropReason::StatsLogWriteFailed, log.take_dropped());
        }
    }

    /// To be called after the last push, which releases the latencies that were held for their spans.
    pub fn close_stats_log(&self) {
        let waits_for_spans = self.settings(|settings| settings.spans.listen.is_some());
        if let Some(log) = self.stats_log.borrow_mut().as_mut().filter(|_| waits_for_spans) {
            let pipeline = self.pipeline.borrow();
            let scraped = pipeline.live_targets().filter(|it| it.failure.is_none() && it.scrapes > 0);
            scraped.for_each(|it| log.observe(&it.label, &it.engine, clock::now()));
        }
        self.tick_stats_log();
        self.stats_log.replace(None);
    }

    /// Returns whether `holds` came true in time.
    pub async fn wait_until(&self, deadline: Instant, holds: impl Fn(&Self) -> bool) -> bool {
        while !holds(self) {
            if tokio::time::timeout_at(deadline, self.progress.notified()).await.is_err() {
                return false;
            }
        }
        true
    }
}
