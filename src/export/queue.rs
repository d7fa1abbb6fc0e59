//! Requests that wait for a backend, oldest export first.
//!
//! The requests of one export hold different series, so they may be in flight together. The next export
//! waits for all of them, which keeps each series in order.

use std::collections::{BTreeMap, VecDeque};

use super::split::Part;
use super::transport::Payload;
use crate::config::Temporality;
use crate::model::Nanos;
use crate::state::record;

/// What holding a request costs beyond its bytes, so that tiny ones cannot outgrow a cap.
const OVERHEAD_BYTES: usize = 128;

/// What the requests of one export share.
#[derive(Debug, Clone, Copy)]
pub struct Export {
    /// Its place in the queue: the sequence number of its first request.
    pub number: u64,
    /// It holds what was counted up to this time.
    pub time: Nanos,
    /// The time on its points.
    pub timestamp: Nanos,
    pub temporality: Temporality,
}

impl Export {
    pub fn is_delta(&self) -> bool {
        self.temporality == Temporality::Delta
    }
}

/// What the backend may have of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum History {
    Untried,
    /// Every attempt stored nothing.
    Refused,
    /// An attempt may have stored it.
    Unconfirmed,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub sequence: u64,
    pub export: Export,
    /// Data points, or spans.
    pub items: u64,
    pub payload: Payload,
    pub history: History,
    pub is_in_flight: bool,
}

impl Request {
    fn bytes(&self) -> usize {
        self.payload.len() + OVERHEAD_BYTES
    }

    /// For an attempt that has ended, but has not settled the request.
    pub fn end_attempt(&mut self, history: History) {
        self.is_in_flight = false;
        if self.history != History::Unconfirmed {
            self.history = history;
        }
    }
}

#[derive(Debug, Default)]
pub struct Queue {
    /// By export, then by sequence number.
    requests: VecDeque<Request>,
    bytes: usize,
}

impl Queue {
    pub fn front(&self) -> Option<&Request> {
        self.requests.front()
    }

    pub fn back(&self) -> Option<&Request> {
        self.requests.back()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Request> + ExactSizeIterator {
        self.requests.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn items(&self) -> u64 {
        self.iter().map(|request| request.items).sum()
    }

    /// The numbers of the exports, oldest first.
    pub fn exports(&self) -> Vec<u64> {
        let mut numbers: Vec<u64> = self.iter().map(|request| request.export.number).collect();
        numbers.dedup();
        numbers
    }

    /// Whether it holds more than one export.
    pub fn has_backlog(&self) -> bool {
        self.first_export().len() < self.requests.len()
    }

    fn first_export_len(&self) -> usize {
        let first = self.front().map_or(0, |request| request.export.number);
        self.requests.partition_point(|request| request.export.number == first)
    }

    /// The requests that may be sent now.
    pub fn first_export(&self) -> impl ExactSizeIterator<Item = &Request> {
        self.requests.range(..self.first_export_len())
    }

    pub fn first_export_mut(&mut self) -> impl Iterator<Item = &mut Request> {
        self.requests.range_mut(..self.first_export_len())
    }

    pub fn in_flight(&self) -> usize {
        self.first_export().filter(|request| request.is_in_flight).count()
    }

    pub fn next_to_send(&mut self) -> Option<&mut Request> {
        self.first_export_mut().find(|request| !request.is_in_flight)
    }

    /// The request of an attempt.
    pub fn sent(&mut self, sequence: u64) -> Option<&mut Request> {
        self.first_export_mut().find(|request| request.sequence == sequence)
    }

    /// Takes out the request of an attempt.
    pub fn remove_sent(&mut self, sequence: u64) -> Option<Request> {
        let position = self.first_export().position(|request| request.sequence == sequence)?;
        let request = self.requests.remove(position)?;
        self.bytes -= request.bytes();
        Some(request)
    }

    /// For attempts whose answers will never be read.
    pub fn abandon_attempts(&mut self) {
        for request in self.first_export_mut().filter(|request| request.is_in_flight) {
            request.end_attempt(History::Unconfirmed);
        }
    }

    /// Adds requests under the numbers from `next_sequence` on, and advances that.
    pub fn push(&mut self, next_sequence: &mut u64, export: Export, parts: Vec<Part>, history: History) {
        for Part { payload, items } in parts {
            let sequence = *next_sequence;
            self.insert(Request { sequence, export, items, payload, history, is_in_flight: false });
            *next_sequence = sequence.saturating_add(1);
        }
    }

    fn insert(&mut self, request: Request) {
        let position = self.requests.partition_point(|other| other.export.number <= request.export.number);
        self.bytes += request.bytes();
        self.requests.insert(position, request);
    }

    /// Takes out the chosen requests, except those in flight.
    pub fn take(&mut self, mut is_chosen: impl FnMut(&Request) -> bool) -> Vec<Request> {
        let mut taken = Vec::new();
        for request in std::mem::take(&mut self.requests) {
            if !request.is_in_flight && is_chosen(&request) {
                self.bytes -= request.bytes();
                taken.push(request);
            } else {
                self.requests.push_back(request);
            }
        }
        taken
    }

    /// Drops whole exports, oldest first, until the rest fit. The newest stays, since it has the
    /// totals; so does the one being sent, or a slow backend would never get the end of any.
    pub fn drop_old_exports(&mut self, max_bytes: usize, may_drop: impl Fn(&Export) -> bool) -> Vec<Request> {
        let mut excess = self.bytes.saturating_sub(max_bytes);
        let (Some(oldest), Some(newest), 1..) = (self.front(), self.back(), excess) else {
            return Vec::new();
        };
        let kept = [oldest.export.number, newest.export.number];
        let mut dropping = None;
        self.take(|request| {
            let export = &request.export;
            if excess > 0 && !kept.contains(&export.number) && may_drop(export) {
                dropping = Some(export.number);
            }
            let is_dropped = dropping == Some(export.number);
            if is_dropped {
                excess = excess.saturating_sub(request.bytes());
            }
            is_dropped
        })
    }

    pub fn rewind(&mut self, now: Nanos) {
        for Request { export, .. } in &mut self.requests {
            export.time = export.time.min(now);
            export.timestamp = export.timestamp.min(now);
        }
    }

    /// From stored requests, by sequence number. Those of release 0.1.0 name no export: they share one if
    /// they share a time, and have their exporter's `temporality`.
    pub fn from_records(stored: BTreeMap<u64, record::Request>, temporality: Temporality) -> Self {
        let mut queue = Self::default();
        let mut unnamed: Option<Export> = None;
        for (sequence, record::Request { time, items, payload, export }) in stored {
            let export = match export {
                Some(export) => Export {
                    number: export.number,
                    time,
                    timestamp: export.timestamp,
                    temporality: export.temporality().into(),
                },
                None => {
                    unnamed.take_if(|export| export.time != time);
                    *unnamed.get_or_insert(Export { number: sequence, time, timestamp: time, temporality })
                }
            };
            let payload = Payload::from_stored(payload);
            let history = History::Untried;
            queue.insert(Request { sequence, export, items, payload, history, is_in_flight: false });
        }
        // The earlier process may have been sending these.
        for request in queue.first_export_mut() {
            request.history = History::Unconfirmed;
        }
        queue
    }
}

impl From<&Request> for record::Request {
    fn from(request: &Request) -> Self {
        let Export { number, time, timestamp, temporality } = request.export;
        let temporality = record::Temporality::from(temporality).into();
        Self {
            time,
            items: request.items,
            payload: request.payload.stored().to_vec(),
            export: Some(record::Export { number, timestamp, temporality }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(times: &[Nanos], room_for: usize) -> Vec<Nanos> {
        let stored = times.iter().map(|time| record::Request { time: *time, ..Default::default() });
        let mut queue = Queue::from_records((0..).zip(stored).collect(), Temporality::Cumulative);
        let dropped = queue.drop_old_exports(room_for * OVERHEAD_BYTES, |_| true).len();
        assert_eq!(queue.bytes(), (times.len() - dropped) * OVERHEAD_BYTES);
        queue.iter().map(|request| request.export.time).collect()
    }

    #[test]
    fn drops_whole_exports_but_never_the_first_or_the_last() {
        let times = [1, 1, 2, 2, 3, 3, 4, 4];
        assert_eq!(kept(&times, 8), times);
        assert_eq!(kept(&times, 7), [1, 1, 3, 3, 4, 4]);
        assert_eq!(kept(&times, 0), [1, 1, 4, 4]);
        assert_eq!(kept(&[1, 1], 0), [1, 1]);
    }
}
