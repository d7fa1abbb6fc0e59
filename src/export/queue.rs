//! Requests that wait for a backend, oldest first.

use std::collections::{BTreeMap, VecDeque};

use super::transport::Payload;
use crate::model::Nanos;
use crate::state::record;

/// What holding a request costs beyond its bytes, so that tiny ones cannot outgrow a cap.
const OVERHEAD_BYTES: usize = 128;

#[derive(Debug, Clone)]
pub struct Request {
    pub sequence: u64,
    /// The requests of one export share this.
    pub time: Nanos,
    /// Data points, or spans.
    pub items: u64,
    pub payload: Payload,
}

impl Request {
    fn bytes(&self) -> usize {
        self.payload.len() + OVERHEAD_BYTES
    }
}

#[derive(Debug, Default)]
pub struct Queue {
    requests: VecDeque<Request>,
    bytes: usize,
}

impl Queue {
    pub fn front(&self) -> Option<&Request> {
        self.requests.front()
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

    /// Adds a request under the number `next_sequence`, and advances that.
    pub fn push_next(&mut self, next_sequence: &mut u64, time: Nanos, items: u64, payload: Payload) {
        self.push(Request { sequence: *next_sequence, time, items, payload });
        *next_sequence = next_sequence.saturating_add(1);
    }

    fn push(&mut self, request: Request) {
        self.bytes += request.bytes();
        self.requests.push_back(request);
    }

    /// Takes the front, unless it is no longer the one that was sent.
    pub fn pop(&mut self, sequence: u64) -> Option<Request> {
        if self.front()?.sequence != sequence {
            return None;
        }
        let request = self.requests.pop_front()?;
        self.bytes -= request.bytes();
        Some(request)
    }

    /// Drops whole exports, oldest first, until the rest fit. The newest stays, since it has the
    /// totals; so does the one being sent, or a slow backend would never get the end of any.
    pub fn drop_old_exports(&mut self, max_bytes: usize) -> Vec<Request> {
        let (Some(oldest), Some(newest)) = (self.requests.front(), self.requests.back()) else {
            return Vec::new();
        };
        let first = self.requests.partition_point(|request| request.time <= oldest.time);
        let mut end = first;
        let mut dropping = None;
        for request in self.requests.range(first..) {
            let starts_an_export = dropping != Some(request.time);
            if request.time >= newest.time || (starts_an_export && self.bytes <= max_bytes) {
                break;
            }
            self.bytes -= request.bytes();
            dropping = Some(request.time);
            end += 1;
        }
        self.requests.drain(first..end).collect()
    }
}

impl From<&Request> for record::Request {
    fn from(request: &Request) -> Self {
        Self { time: request.time, items: request.items, payload: request.payload.stored().to_vec() }
    }
}

/// From stored requests, by sequence number.
impl From<BTreeMap<u64, record::Request>> for Queue {
    fn from(stored: BTreeMap<u64, record::Request>) -> Self {
        let mut queue = Self::default();
        for (sequence, record::Request { time, items, payload }) in stored {
            queue.push(Request { sequence, time, items, payload: Payload::from_stored(payload) });
        }
        queue
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(times: &[Nanos], room_for: usize) -> Vec<Nanos> {
        let mut queue = Queue::default();
        for (sequence, time) in (0..).zip(times.iter().copied()) {
            queue.push(Request { sequence, time, items: 1, payload: Payload::from_stored(Vec::new()) });
        }
        let dropped = queue.drop_old_exports(room_for * OVERHEAD_BYTES).len();
        assert_eq!(queue.bytes(), (times.len() - dropped) * OVERHEAD_BYTES);
        queue.iter().map(|request| request.time).collect()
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
