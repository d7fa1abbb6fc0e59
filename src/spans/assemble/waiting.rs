//! Spans that wait for the other half of their request.

use std::collections::BTreeMap;

use super::Id;
use crate::model::{Nanos, RequestRecord};

pub enum Half {
    Request(Box<RequestRecord>),
    Model(String),
}

struct Entry {
    id: Id,
    half: Half,
    since: Nanos,
}

pub struct Waiting {
    /// In order of arrival.
    entries: BTreeMap<u64, Entry>,
    positions: BTreeMap<Id, u64>,
    arrivals: u64,
    capacity: usize,
}

impl Waiting {
    pub fn new(capacity: usize) -> Self {
        Self { entries: BTreeMap::new(), positions: BTreeMap::new(), arrivals: 0, capacity }
    }

    /// Returns false if the oldest entry had to make room. Of two halves under one id, the first stays.
    pub fn insert(&mut self, id: Id, half: Half, since: Nanos) -> bool {
        self.arrivals += 1;
        let position = *self.positions.entry(id).or_insert(self.arrivals);
        self.entries.entry(position).or_insert(Entry { id, half, since });
        if self.entries.len() <= self.capacity {
            return true;
        }
        if let Some((_, oldest)) = self.entries.pop_first() {
            self.positions.remove(&oldest.id);
        }
        false
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    fn get(&self, id: Id) -> Option<&Half> {
        self.entries.get(self.positions.get(&id)?).map(|entry| &entry.half)
    }

    pub fn remove_model(&mut self, id: Id) -> Option<String> {
        let Half::Model(model) = self.get(id)? else { return None };
        let model = model.clone();
        self.remove(id);
        Some(model)
    }

    pub fn remove_request(&mut self, id: Id) -> Option<RequestRecord> {
        let Half::Request(record) = self.get(id)? else { return None };
        let record = RequestRecord::clone(record);
        self.remove(id);
        Some(record)
    }

    /// `is_due` is given each half and the time at which it came.
    pub fn remove_if(&mut self, is_due: impl Fn(&Half, Nanos) -> bool) -> Vec<Half> {
        let due = self.entries.values().filter(|entry| is_due(&entry.half, entry.since));
        let due: Vec<Id> = due.map(|entry| entry.id).collect();
        due.into_iter().filter_map(|id| self.remove(id)).collect()
    }

    fn remove(&mut self, id: Id) -> Option<Half> {
        self.entries.remove(&self.positions.remove(&id)?).map(|entry| entry.half)
    }
}
