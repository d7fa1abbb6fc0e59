//! The way to the backends: several requests in flight, answered in any order and in every way.

use std::rc::Rc;
use std::time::Duration;

use super::backend::Takes;
use super::world::World;
use crate::config::Destination;
use crate::export::transport::{Outcome, Payload};
use crate::export::{Attempt, Next, Wakeups};
use crate::model::time::nanos;

pub const TENANT_HEADER: &str = "x-scope-orgid";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Answer {
    Accept,
    /// As 401 or 503: nothing is stored.
    TurnAway,
    /// As 413. A single point is accepted.
    TooLarge,
    /// It is stored, and the connection drops.
    Lose,
    /// It times out on the way.
    TimeOut,
    /// It is stored, and the answer is 500.
    Fail,
    /// As 400. The amounts count as arrived, since they must never be sent anew.
    Reject,
}

pub struct Network {
    pub world: World,
    pub in_flight: Vec<Attempt>,
    /// Of each request.
    pub latency: Duration,
    /// Every request that was stored, in order.
    pub stored: Vec<Payload>,
    /// Stands for the process that began the attempts in flight.
    process: Rc<Wakeups>,
}

impl Network {
    pub fn new(world: World) -> Self {
        let process = world.pipeline.exporters.wakeups();
        Self { world, in_flight: Vec::new(), latency: Duration::from_millis(1), stored: Vec::new(), process }
    }

    /// The requests of a process that has died still arrive, and no one reads their answers.
    pub fn notice_restart(&mut self) {
        let process = self.world.pipeline.exporters.wakeups();
        if !Rc::ptr_eq(&process, &self.process) {
            self.process = process;
            for attempt in std::mem::take(&mut self.in_flight) {
                self.store(&attempt);
            }
        }
    }

    /// Begins every attempt that may begin.
    pub fn send(&mut self) {
        self.notice_restart();
        for route in self.world.pipeline.exporters.routes() {
            loop {
                self.write_unless_slow();
                match self.world.pipeline.exporters.next(route) {
                    Next::Send(attempt) => self.in_flight.push(*attempt),
                    Next::WaitForDisk { .. } if !self.world.disk_is_slow => {}
                    _ => break,
                }
            }
        }
    }

    fn write_unless_slow(&mut self) {
        if !self.world.disk_is_slow {
            self.world.write(usize::MAX);
            self.notice_restart();
        }
    }

    /// Answers one of the attempts in flight, if there is any.
    pub fn answer(&mut self, which: usize, answer: Answer) {
        self.notice_restart();
        if self.in_flight.is_empty() {
            return;
        }
        let mut attempt = self.in_flight.remove(which % self.in_flight.len());
        let cause = String::from("a cause");
        let outcome = match answer {
            Answer::TooLarge if points_in(&attempt.payload) > 1 => Outcome::TooLarge { cause },
            Answer::Accept | Answer::TooLarge => Outcome::Accepted,
            Answer::TurnAway => Outcome::Retry { cause, after: None },
            Answer::Lose | Answer::TimeOut => Outcome::Unconfirmed { cause, after: None },
            Answer::Fail => Outcome::Failed { cause },
            Answer::Reject => Outcome::Rejected { cause },
        };
        if outcome == Outcome::Accepted || matches!(answer, Answer::Lose | Answer::Fail | Answer::Reject) {
            self.store(&attempt);
        }
        attempt.took = self.latency;
        self.world.pipeline.on_response(&attempt, &outcome, self.world.now);
        self.write_unless_slow();
    }

    fn store(&mut self, attempt: &Attempt) {
        let backend = self.world.backends.entry(backend_of(&attempt.destination)).or_default();
        backend.receive(&attempt.payload, Takes::All);
        self.stored.push(attempt.payload.clone());
    }

    /// Sends what may be sent, and answers it after `latency`, newest first. Returns how many requests.
    pub fn round_trip(&mut self, answer: impl Fn(&Attempt) -> Answer) -> usize {
        self.send();
        self.world.now += nanos(self.latency);
        let requests = self.in_flight.len();
        while let Some(attempt) = self.in_flight.last() {
            self.answer(self.in_flight.len() - 1, answer(attempt));
        }
        requests
    }

    /// Accepts all that is queued. Returns how long that took.
    pub fn deliver(&mut self) -> Duration {
        let mut took = Duration::ZERO;
        while self.round_trip(|_| Answer::Accept) > 0 {
            took += self.latency;
        }
        took
    }
}

/// A tenant's data is one backend's, at whichever address.
fn backend_of(destination: &Destination) -> String {
    destination
        .access
        .headers
        .get(TENANT_HEADER)
        .map_or(destination.endpoint.host(), String::as_str)
        .to_owned()
}

fn points_in(payload: &Payload) -> usize {
    let mut counter = super::backend::Backend::default();
    counter.receive(payload, Takes::All);
    counter.requests[0].0
}
