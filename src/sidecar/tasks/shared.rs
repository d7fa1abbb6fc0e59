//! What the sidecar's tasks have in common. They all run on one thread.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::engine::setup::Setup;
use crate::model::drops::DropReason;
use crate::model::{Nanos, Point, RequestRecord, clock};
use crate::sidecar::events::Event;
use crate::sidecar::monitor::Monitor;
use crate::sidecar::pipeline::Pipeline;
use crate::sidecar::status::Status;
use crate::summary::stats_log::StatsLog;

/// The last summary gets this long to be written, even if a backend has used up the shutdown's time.
const STATS_LOG_GRACE: Duration = Duration::from_millis(100);

/// Three things that tasks change, and the signals between tasks. No borrow is held across an `await`.
pub struct Shared {
    pub pipeline: RefCell<Pipeline>,
    pub monitor: RefCell<Monitor>,
    pub stats_log: RefCell<Option<StatsLog>>,

    /// From the export timer to the scrape tasks, some of which scrape just before each export.
    pub next_export: Cell<Instant>,
    /// From a flush to the scrape tasks.
    pub flushes: Flushes,
    /// From scrape and delivery tasks to [`Self::wait_until`]: a scrape or an attempt to push has ended.
    pub progress: Notify,
    /// From the drains to the shutdown: how many have yet to answer.
    pub open_drains: Cell<usize>,
}

/// Requests to scrape every target at once. They are numbered, so that a scrape which began before a
/// request is not taken for its answer.
#[derive(Default)]
pub struct Flushes {
    latest: Cell<u64>,
    requested: Notify,
}

impl Flushes {
    pub fn request(&self) {
        self.latest.set(self.latest.get() + 1);
        self.requested.notify_waiters();
    }

    pub fn latest(&self) -> u64 {
        self.latest.get()
    }

    /// Returns once there is a request later than `seen`.
    pub async fn after(&self, seen: u64) {
        if self.latest() == seen {
            self.requested.notified().await;
        }
    }
}

impl Shared {
    pub fn new(setup: Setup) -> Rc<Self> {
        Rc::new(Self {
            pipeline: Pipeline::new(setup).into(),
            monitor: Monitor::new(clock::now()).into(),
            stats_log: None.into(),
            next_export: Instant::now().into(),
            flushes: Flushes::default(),
            progress: Notify::new(),
            open_drains: 0.into(),
        })
    }

    pub fn settings<T>(&self, read: impl FnOnce(&crate::config::Settings) -> T) -> T {
        read(self.pipeline.borrow().settings())
    }

    pub fn count_drop(&self, reason: DropReason, times: u64) {
        self.pipeline.borrow_mut().count_drop(reason, times);
    }

    pub fn status(&self) -> Status {
        self.monitor.borrow().status(&self.pipeline.borrow(), clock::now())
    }

    /// Gives requests from spans to their targets, and to the stats log.
    pub fn add_requests(&self, requests: &[RequestRecord], sender: Option<IpAddr>) {
        let mut pipeline = self.pipeline.borrow_mut();
        for request in requests {
            if let Some(label) = pipeline.add_request(request, sender, clock::now())
                && let Some(log) = self.stats_log.borrow_mut().as_mut()
            {
                log.request(label, request);
            }
        }
    }

    /// Gives up on spans whose partners have not come.
    pub fn expire_spans(&self) {
        let overdue = self.pipeline.borrow_mut().expire_spans(clock::now());
        self.add_requests(&overdue, None);
    }

    /// Queues everything for every exporter. Returns the export's time.
    pub fn export(&self) -> Nanos {
        self.monitor.borrow_mut().make_due();
        let (time, status) = self.begin_export();
        self.pipeline.borrow_mut().finish_export(clock::now());
        self.export_health(status, Vec::new(), time);
        time
    }

    /// The same, but other tasks run meanwhile, and the sidecar's own metrics go only if they are due.
    pub async fn export_on_schedule(&self) {
        let (time, mut status) = self.begin_export();
        while self.pipeline.borrow_mut().export_step(clock::now()) {
            tokio::task::yield_now().await;
        }
        let points = match &mut status {
            Some(status) => self.own_metrics_of_groups(status).await,
            None => Vec::new(),
        };
        // A flush that came meanwhile has sent newer ones.
        if self.pipeline.borrow().exporters.last_export() == time {
            self.export_health(status, points, time);
        }
    }

    /// Takes all but the last group of a fleet's targets out of `status`. Other tasks run between the groups.
    pub async fn own_metrics_of_groups(&self, status: &mut Status) -> Vec<Point> {
        let mut points = Vec::new();
        loop {
            let Some(mut group) = self.monitor.borrow_mut().metrics_of_group(status) else { return points };
            points.append(&mut group);
            tokio::task::yield_now().await;
        }
    }

    /// Returns the export's time, and the status if the sidecar's own metrics are due.
    fn begin_export(&self) -> (Nanos, Option<Status>) {
        self.expire_spans();
        let mut pipeline = self.pipeline.borrow_mut();
        // Read first, so that a queue shows its backlog and not this export.
        let status = self.monitor.borrow_mut().status_if_due(&pipeline, clock::now());
        (pipeline.begin_export(clock::now()), status)
    }

    fn export_health(&self, status: Option<Status>, points: Vec<Point>, time: Nanos) {
        if let Some(status) = status {
            let mut pipeline = self.pipeline.borrow_mut();
            let health = self.monitor.borrow_mut().metrics(&pipeline, status, points, time);
            pipeline.exporters.export_health(&health, time);
        }
    }

    pub fn tick_stats_log(&self) {
        if let Some(log) = self.stats_log.borrow_mut().as_mut() {
            let now = clock::now();
            let mut pipeline = self.pipeline.borrow_mut();
            let mut events = Vec::new();
            log.tick(now, |target, summary| {
                if pipeline.wants_events() {
                    let attributes = serde_json::to_value(summary).unwrap_or_default();
                    events.push((
                        target.to_owned(),
                        Event::info("infertap.stats", summary.to_string(), attributes),
                    ));
                }
            });
            for (label, event) in events {
                if let Some(target) = pipeline.targets.values().find(|target| target.label == label) {
                    let resource = target.engine.identity().resource.clone();
                    pipeline.add_event(event, &resource, now);
                }
            }
            pipeline.count_drop(DropReason::StatsLogWriteFailed, log.take_dropped());
        }
    }

    /// To be called after the last push, which releases the latencies that were held for their spans.
    pub async fn close_stats_log(&self, deadline: Instant) {
        if self.settings(|settings| settings.spans.listen.is_some())
            && let Some(log) = self.stats_log.borrow_mut().as_mut()
        {
            for target in self.pipeline.borrow().live_targets() {
                if target.failure.is_none() && target.scrapes > 0 {
                    log.observe(&target.label, &target.engine, clock::now());
                }
            }
        }
        self.tick_stats_log();
        if let Some(log) = self.stats_log.take() {
            tokio::time::timeout_at(deadline.max(Instant::now() + STATS_LOG_GRACE), log.written()).await.ok();
        }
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
