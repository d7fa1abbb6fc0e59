//! The retry loop: sends one route's requests, one at a time, for as long as it takes.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::attempt::{Attempt, Lane, Next, Route, Wakeups};
use super::transport::{Backoff, Outcome, Transport};
use crate::config::Destination;

/// `next` and `on_response` lead to the [`Exporters`](super::Exporters) methods for the route. They are
/// closures, so that the caller holds no borrow while a request is in flight.
pub async fn send_forever(
    route: Route,
    wakeups: Rc<Wakeups>,
    next: impl Fn() -> Next,
    on_response: impl Fn(&Attempt, &Outcome),
) {
    let mut connection: Option<(Destination, Transport)> = None;
    let mut backoff = Backoff::new();
    loop {
        let attempt = match next() {
            Next::Send(attempt) => attempt,
            Next::WaitForDisk { writer, slot, sequence } => {
                tokio::select! {
                    () = writer.wait_until_sendable(slot, sequence) => {}
                    () = wakeups.queued.notified() => {}
                }
                continue;
            }
            Next::Idle => {
                backoff.reset();
                wakeups.queued.notified().await;
                continue;
            }
        };
        // New settings take effect between attempts, so that a reload cuts no request short.
        connection.take_if(|(destination, _)| *destination != attempt.destination);
        let (_, transport) = connection.get_or_insert_with(|| {
            (attempt.destination.clone(), Transport::new(&attempt.destination, route.signal()))
        });
        let outcome = transport.send(&attempt.payload).await;
        on_response(&attempt, &outcome);
        match outcome {
            Outcome::Retry { after, .. } => pause(&mut backoff, after, &wakeups).await,
            // A backend that takes the small health request may still be throttling the large ones.
            _ if attempt.lane == Lane::Health => {}
            _ => backoff.reset(),
        }
    }
}

/// Cancelling ends our own back-off, but never the wait that the backend asked for.
async fn pause(backoff: &mut Backoff, retry_after: Option<Duration>, wakeups: &Wakeups) {
    let start = Instant::now();
    let wait = backoff.next(retry_after);
    tokio::select! {
        () = sleep_until(start + wait) => {}
        () = wakeups.backoff_cancelled.notified() => {
            backoff.reset();
            sleep_until(start + retry_after.unwrap_or_default().min(wait)).await;
        }
    }
}
