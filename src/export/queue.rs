//! Requests that wait for a backend, oldest first.

use std::collections::{BTreeMap, VecDeque};

use super::transport::Payload;
use crate::model::Nanos;
use crate::state::record;

/// What holding a request costs beyond its bytes, so that tiny ones cannot outgrow a cap.
const OVERHEAD_BYTES: usize = 128;

#[derive(Debug, Clone)]
pub struct Batch {
    pub sequence: u64,
    /// The requests of one export share this.
    pub time: Nanos,
    /// Data points, or spans.
    pub items: u64,
    pub payload: Payload,
}

#[derive(Debug, Default)]
pub struct Queue {
    batches: VecDeque<Batch>,
    bytes: usize,
}

impl Queue {
    pub fn front(&self) -> Option<&Batch> {
        self.batches.front()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Batch> + ExactSizeIterator {
        self.batches.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, batch: Batch) {
        self.bytes += weight(&batch);
        self.batches.push_back(batch);
    }

    /// Takes the front, unless it is no longer the one that was sent.
    pub fn pop(&mut self, sequence: u64) -> Option<Batch> {
        self.front().filter(|front| front.sequence == sequence)?;
        self.batches.pop_front().inspect(|batch| self.bytes -= weight(batch))
    }

    /// Drops whole exports, oldest first, until the rest fit. The newest stays, since it has the
    /// totals; so does the one being sent, or a slow backend would never get the end of any.
    pub fn shed(&mut self, max_bytes: usize) -> Vec<Batch> {
        let (Some(sending), Some(newest)) = (self.batches.front(), self.batches.back()) else {
            return Vec::new();
        };
        let (sending, newest) = (sending.time, newest.time);
        let first = self.batches.partition_point(|batch| batch.time <= sending);
        let (mut end, mut shedding) = (first, None);
        while let Some(batch) = self.batches.get(end).filter(|batch| batch.time < newest)
            && (self.bytes > max_bytes || shedding == Some(batch.time))
        {
            self.bytes -= weight(batch);
            (end, shedding) = (end + 1, Some(batch.time));
        }
        self.batches.drain(first..end).collect()
    }
}

fn weight(batch: &Batch) -> usize {
    batch.payload.len() + OVERHEAD_BYTES
}

impl From<&Batch> for record::Request {
    fn from(batch: &Batch) -> Self {
        Self { time: batch.time, items: batch.items, payload: batch.payload.stored().to_vec() }
    }
}

/// From stored requests, by sequence number.
impl From<BTreeMap<u64, record::Request>> for Queue {
    fn from(stored: BTreeMap<u64, record::Request>) -> Self {
        let mut queue = Self::default();
        for (sequence, record::Request { time, items, payload }) in stored {
            queue.push(Batch { sequence, time, items, payload: Payload::from_stored(payload) });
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
            queue.push(Batch { sequence, time, items: 1, payload: Payload::from_stored(Vec::new()) });
        }
        let shed = queue.shed(room_for * OVERHEAD_BYTES).len();
        assert_eq!(queue.bytes(), (times.len() - shed) * OVERHEAD_BYTES);
        queue.iter().map(|batch| batch.time).collect()
    }

    #[test]
    fn sheds_whole_exports_but_never_the_first_or_the_last() {
        let times = [1, 1, 2, 2, 3, 3, 4, 4];
        assert_eq!(kept(&times, 8), times);
        assert_eq!(kept(&times, 7), [1, 1, 3, 3, 4, 4]);
        assert_eq!(kept(&times, 0), [1, 1, 4, 4]);
        assert_eq!(kept(&[1, 1], 0), [1, 1]);
    }
}
