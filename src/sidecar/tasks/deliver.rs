//! Sends one exporter's requests, one at a time, for as long as it takes.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::shared::Shared;
use crate::config::Destination;
use crate::export::transport::{Backoff, Outcome, Signal, Transport};
use crate::model::clock;

/// A transport that follows the settings between attempts, so a reload cuts none short.
pub struct Link {
    signal: Signal,
    current: Option<(Destination, Transport)>,
    pub backoff: Backoff,
}

impl Link {
    pub fn new(signal: Signal) -> Self {
        Self { signal, current: None, backoff: Backoff::new() }
    }

    pub fn to(&mut self, destination: &Destination) -> &mut Transport {
        self.current.take_if(|(current, _)| current != destination);
        &mut self
            .current
            .get_or_insert_with(|| (destination.clone(), Transport::new(destination, self.signal)))
            .1
    }

    /// A flush ends our own back-off, but never the wait that the backend asked for.
    pub async fn pause(&mut self, shared: &Shared, asked: Option<Duration>) {
        let (now, wait) = (Instant::now(), self.backoff.next(asked));
        tokio::select! {
            () = sleep_until(now + wait) => {}
            () = shared.hurry.notified() => {
                self.backoff.reset();
                sleep_until(now + asked.unwrap_or_default().min(wait)).await;
            }
        }
    }
}

pub async fn run(shared: Rc<Shared>, slot: u64) {
    let mut link = Link::new(Signal::Metrics);
    loop {
        let next = shared
            .pipeline
            .borrow_mut()
            .outbox(slot)
            .and_then(|outbox| Some((outbox.next_attempt()?, link.to(&outbox.settings.destination))));
        let Some((attempt, transport)) = next else {
            link.backoff.reset();
            shared.queued.notified().await;
            continue;
        };
        let outcome = transport.send(&attempt.payload).await;
        shared.pipeline.borrow_mut().settle(slot, &attempt, &outcome, clock::now());
        shared.progress.notify_waiters();
        match outcome {
            Outcome::Retry { after, .. } => link.pause(&shared, after).await,
            _ if attempt.is_health => {}
            _ => link.backoff.reset(),
        }
    }
}
