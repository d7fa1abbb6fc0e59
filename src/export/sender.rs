//! The retry loop: sends one route's requests, several at a time, for as long as it takes.

use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::attempt::{Attempt, Lane, Next, Route, Wakeups};
use super::transport::{Outcome, Transport};
use crate::config::Destination;
use crate::model::time::milliseconds;
use crate::net::Backoff;

/// A transport carries one request at a time, and keeps its connection for the next.
struct Connection {
    destination: Rc<Destination>,
    transport: Transport,
}

struct Answered {
    attempt: Box<Attempt>,
    outcome: Outcome,
    connection: Connection,
}

/// `next` and `on_response` lead to the [`Exporters`](super::Exporters) methods for the route. They are
/// closures, so that the caller holds no borrow while a request is in flight. `next` decides how many are.
pub async fn send_forever(
    route: Route,
    wakeups: Rc<Wakeups>,
    next: impl Fn() -> Next,
    on_response: impl Fn(&Attempt, &Outcome),
) {
    let mut idle: Vec<Connection> = Vec::new();
    let mut in_flight = JoinSet::new();
    let mut pause = Pause::default();
    loop {
        let next = if pause.until.is_some() { Next::Idle } else { next() };
        if let Next::Send(attempt) = next {
            // New settings take effect between attempts, so that a reload cuts no request short.
            idle.retain(|Connection { destination, .. }| {
                Rc::ptr_eq(destination, &attempt.destination) || *destination == attempt.destination
            });
            let connection = idle.pop().unwrap_or_else(|| Connection {
                destination: attempt.destination.clone(),
                transport: Transport::new(&attempt.destination, route.signal()),
            });
            in_flight.spawn_local(send(attempt, connection));
            continue;
        }
        if pause.until.is_none() && in_flight.is_empty() && matches!(next, Next::Idle) {
            pause.backoff.reset();
        }
        tokio::select! {
            // In this order, since a flush both queues and cancels, and only one branch hears its signal.
            biased;
            () = wakeups.backoff_cancelled.notified() => pause.cancel(),
            Some(Ok(Answered { attempt, outcome, connection })) = in_flight.join_next() => {
                idle.push(connection);
                on_response(&attempt, &outcome);
                pause.on_response(&attempt, &outcome);
            }
            () = pause.end() => {}
            () = wait_for_disk(&next) => {}
            () = wakeups.queued.notified() => {}
        }
    }
}

async fn send(mut attempt: Box<Attempt>, mut connection: Connection) -> Answered {
    let start = Instant::now();
    let outcome = connection.transport.send(&attempt.payload).await;
    attempt.took = start.elapsed();
    tracing::debug!(
        url = attempt.destination.shown(),
        outcome = outcome.message().unwrap_or("ok"),
        took_ms = milliseconds(attempt.took),
        content = attempt.content(),
        bytes = attempt.payload.len(),
        "push"
    );
    Answered { attempt, outcome, connection }
}

async fn wait_for_disk(next: &Next) {
    match next {
        Next::WaitForDisk { writer, slot, sequence } => writer.wait_until_sendable(*slot, *sequence).await,
        _ => std::future::pending().await,
    }
}

/// The wait after any refusal, during which no new attempt begins.
#[derive(Default)]
struct Pause {
    backoff: Backoff,
    until: Option<Instant>,
    /// The part of it that the backend asked for.
    asked_until: Option<Instant>,
}

impl Pause {
    fn on_response(&mut self, attempt: &Attempt, outcome: &Outcome) {
        match outcome {
            // A backend that takes a small request may still be throttling the large ones.
            Outcome::Accepted | Outcome::Partial { .. } if attempt.lane != Lane::Main => {}
            Outcome::Accepted | Outcome::Partial { .. } => self.backoff.reset(),
            Outcome::Retry { after, .. } | Outcome::Unconfirmed { after, .. } => self.begin(*after),
            Outcome::TooLarge { .. } if attempt.can_split => self.begin_shortest(),
            Outcome::Rejected { .. } if attempt.can_skip => self.begin_shortest(),
            Outcome::TooLarge { .. } | Outcome::Rejected { .. } | Outcome::Failed { .. } => self.begin(None),
        }
    }

    /// The backend is up, and the next request is smaller or newer, so the wait does not grow.
    fn begin_shortest(&mut self) {
        self.backoff.reset();
        self.begin(None);
    }

    /// Requests that were in flight together and fail together lengthen the back-off once.
    fn begin(&mut self, retry_after: Option<Duration>) {
        let now = Instant::now();
        let wait = match self.until {
            Some(_) => Backoff::new().next(retry_after),
            None => self.backoff.next(retry_after),
        };
        self.until = self.until.max(Some(now + wait));
        self.asked_until = self.asked_until.max(retry_after.map(|asked| now + asked.min(wait)));
    }

    /// Ends our own back-off, but never the wait that the backend asked for.
    fn cancel(&mut self) {
        self.backoff.reset();
        self.until = self.asked_until;
    }

    async fn end(&mut self) {
        let Some(until) = self.until else { return std::future::pending().await };
        sleep_until(until).await;
        self.until = None;
        self.asked_until = None;
    }
}
