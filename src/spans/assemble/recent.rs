//! The spans seen lately, so that one that is sent again counts once.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::Id;

/// Several of a sender's largest batches.
const MIN_CAPACITY: usize = 8192;

/// Remembers at least the last `capacity` ids, and at most twice as many, as 64-bit hashes, in two generations.
pub struct Recent {
    newer: HashSet<u64>,
    older: HashSet<u64>,
    capacity: usize,
}

impl Recent {
    pub fn new(capacity: usize) -> Self {
        Self { newer: HashSet::default(), older: HashSet::default(), capacity: capacity.max(MIN_CAPACITY) }
    }

    pub fn contains(&self, id: Id) -> bool {
        let hash = hash(id);
        self.newer.contains(&hash) || self.older.contains(&hash)
    }

    /// Whether `id` is new.
    pub fn insert(&mut self, id: Id) -> bool {
        if self.contains(id) {
            return false;
        }
        if self.newer.len() >= self.capacity {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(hash(id))
    }
}

fn hash(id: Id) -> u64 {
    FixedState::default().hash_one(id)
}
