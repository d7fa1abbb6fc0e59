//! Runs a task for each backend, and waits for them.

use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::time::{Instant, timeout_at};
use tracing::info;

use super::shared::Shared;
use super::task::{Task, spawn};
use crate::export::{Route, send_forever};
use crate::model::{Nanos, clock};

/// The tasks outlive a reload, so that it cuts no request short.
#[derive(Default)]
pub struct Senders(BTreeMap<Route, Task>);

impl Senders {
    /// Starts a task for each route that has none, and stops those whose route is gone.
    pub fn start(&mut self, shared: &Rc<Shared>) {
        let pipeline = shared.pipeline.borrow();
        let routes = pipeline.exporters.routes();
        self.0.retain(|route, _| routes.contains(route));
        for (index, route) in routes.into_iter().enumerate() {
            if self.0.contains_key(&route) {
                continue;
            }
            if let Some(exporter) = pipeline.settings().exporters.get(index) {
                info!("exporter {index} pushes to {}", exporter.destination.shown());
            }
            self.0.insert(route, spawn(send(shared.clone(), route)));
        }
    }

    pub fn stop(&mut self) {
        self.0.clear();
    }
}

async fn send(shared: Rc<Shared>, route: Route) {
    shared.pipeline.borrow_mut().exporters.abandon_attempts(route);
    let wakeups = shared.pipeline.borrow().exporters.wakeups();
    send_forever(
        route,
        wakeups,
        || shared.pipeline.borrow_mut().exporters.next(route),
        |attempt, outcome| {
            shared.pipeline.borrow_mut().on_response(attempt, outcome, clock::now());
            shared.progress.notify_waiters();
        },
    )
    .await;
}

/// Waits until the backends have answered for the export at `time`, and the state folder says so.
/// Returns a line for each exporter that did not deliver.
pub async fn wait_for_delivery(shared: &Shared, time: Nanos, deadline: Instant) -> Vec<String> {
    let within = deadline.saturating_duration_since(Instant::now());
    shared.pipeline.borrow_mut().exporters.set_deadline(clock::now(), within);
    shared.pipeline.borrow().exporters.cancel_backoff();
    shared.wait_until(deadline, |shared| shared.pipeline.borrow().exporters.is_answered(time)).await;
    let undelivered = shared.pipeline.borrow().exporters.undelivered(time);
    wait_for_disk(shared, deadline).await;
    undelivered
}

pub async fn wait_for_spans_and_events(shared: &Shared, deadline: Instant) {
    shared.wait_until(deadline, |shared| shared.pipeline.borrow().exporters.has_forwarded_all()).await;
}

async fn wait_for_disk(shared: &Shared, deadline: Instant) {
    let writer = shared.pipeline.borrow().writer.clone();
    if let Some(writer) = writer {
        timeout_at(deadline, writer.wait_until_written()).await.ok();
    }
}
