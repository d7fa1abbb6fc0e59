//! What passes between the queues and the tasks that send from them.

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use super::transport::{Payload, Signal};
use crate::config::Destination;
use crate::state::Writer;

/// A backend and the requests that wait for it. Each route has a task that sends them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// One of `exporters`, by its slot.
    Metrics(u64),
    /// `spans.forward`.
    Spans,
    /// The events of one of `exporters`, by its slot.
    Events(u64),
}

impl Route {
    pub(super) fn signal(self) -> Signal {
        match self {
            Self::Metrics(_) => Signal::Metrics,
            Self::Spans => Signal::Traces,
            Self::Events(_) => Signal::Logs,
        }
    }
}

/// Which of a route's queues a request is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    /// The servers' metrics, spans or events.
    Main,
    /// The sidecar's own metrics.
    Health,
    /// No queue: an empty request that tests the backend.
    Probe,
}

/// One try at sending a request. The request stays in its queue until the backend has answered.
pub struct Attempt {
    pub destination: Rc<Destination>,
    pub payload: Payload,
    pub(super) route: Route,
    pub(super) lane: Lane,
    pub(super) sequence: u64,
    /// It has several points, so it can be sent in smaller requests.
    pub(super) can_split: bool,
    /// Newer totals are queued behind it.
    pub(super) can_skip: bool,
    /// Set by whoever sends it.
    pub took: Duration,
}

impl Attempt {
    pub(super) fn new(
        destination: &Rc<Destination>,
        route: Route,
        lane: Lane,
        sequence: u64,
        payload: Payload,
    ) -> Box<Self> {
        Box::new(Self {
            destination: destination.clone(),
            payload,
            route,
            lane,
            sequence,
            can_split: false,
            can_skip: false,
            took: Duration::ZERO,
        })
    }

    /// What the request holds, for the log.
    pub(super) fn content(&self) -> &'static str {
        match (self.lane, self.route) {
            (Lane::Probe, _) => "nothing",
            (Lane::Health, _) => "health",
            (Lane::Main, Route::Metrics(_)) => "metrics",
            (Lane::Main, Route::Spans) => "spans",
            (Lane::Main, Route::Events(_)) => "events",
        }
    }
}

/// What a route's task should do next.
pub enum Next {
    Send(Box<Attempt>),
    /// The oldest request may not go until the state folder has caught up.
    WaitForDisk {
        writer: Writer,
        slot: u64,
        sequence: u64,
    },
    /// Nothing may go until an answer comes or more is queued.
    Idle,
}

/// Wakes the tasks that send.
#[derive(Default)]
pub struct Wakeups {
    pub(super) queued: Notify,
    pub(super) backoff_cancelled: Notify,
}
