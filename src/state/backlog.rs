//! The changes that wait for the disk, and the order in which they are made.
//!
//! The method is group commit. Changes gather in a group while the one before it is written, and within
//! a group a newer change to a record replaces the older. A group therefore holds at most one checkpoint
//! for each target, and only requests that are still in a queue, however slow the disk is.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::store::Copies;

/// Past this, [`Backlog::barrier`] does nothing, so that reloads cannot fill memory while the disk hangs.
const MAX_GROUPS: usize = 4;

/// What a change is to. A group is written in this order, which the folder's consistency rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Target(u64),
    Request {
        slot: u64,
        sequence: u64,
    },
    Exporter(u64),
    /// No record: an export has ended.
    EndOfRound,
}

#[derive(Debug, PartialEq)]
pub enum Change {
    /// An encoded record.
    Save(Vec<u8>, Copies),
    Remove,
}

#[derive(Default)]
struct Group {
    changes: BTreeMap<Key, Change>,
    /// By slot: the first request that this group saves. It stays until the whole group is written.
    first_requests: BTreeMap<u64, u64>,
    /// Slots that may send nothing until the whole group is written.
    held_slots: BTreeSet<u64>,
    /// It takes no more changes.
    is_closed: bool,
}

#[derive(Default)]
pub struct Backlog {
    /// Oldest first. The front one stays until its last change has been made.
    groups: VecDeque<Group>,
    /// Requests to remove, by slot and sequence number. They go ahead of every group, because until then
    /// a restart would send them again. Each stays here until it is gone.
    removals: BTreeSet<(u64, u64)>,
    /// How many groups have been written.
    groups_written: u64,
}

impl Backlog {
    pub fn push(&mut self, key: Key, mut change: Change) {
        if let (Key::Request { slot, sequence }, Change::Remove) = (key, &change) {
            return self.remove_request(slot, sequence);
        }
        if self.groups.back().is_none_or(|group| group.is_closed) {
            self.groups.push_back(Group::default());
        }
        let Some(group) = self.groups.back_mut() else { return };
        if let Key::Request { slot, sequence } = key {
            group.first_requests.entry(slot).or_insert(sequence);
        }
        // A save must reach every copy that the change it replaces would have.
        if let Change::Save(_, copies) = &mut change
            && let Some(Change::Save(_, Copies::Both) | Change::Remove) = group.changes.get(&key)
        {
            *copies = Copies::Both;
        }
        group.changes.insert(key, change);
    }

    /// A request that has not been written yet is simply never written.
    fn remove_request(&mut self, slot: u64, sequence: u64) {
        for group in &mut self.groups {
            if group.changes.remove(&Key::Request { slot, sequence }).is_some() {
                return;
            }
        }
        self.removals.insert((slot, sequence));
    }

    /// No later change will be made before those that wait now.
    pub fn barrier(&mut self) {
        if self.groups.len() < MAX_GROUPS
            && let Some(group) = self.groups.back_mut()
        {
            group.is_closed = true;
        }
    }

    /// None of the exporter's requests is sendable until the changes that wait now are made.
    pub fn hold_requests(&mut self, slot: u64) {
        if let Some(group) = self.groups.back_mut() {
            group.held_slots.insert(slot);
        }
    }

    /// The next change to make. Call [`Self::finish`] once it is made.
    pub fn start(&mut self) -> Option<(Key, Change)> {
        if let Some(&(slot, sequence)) = self.removals.first() {
            return Some((Key::Request { slot, sequence }, Change::Remove));
        }
        let group = self.groups.front_mut()?;
        group.is_closed = true;
        group.changes.pop_first()
    }

    pub fn finish(&mut self, key: Key, change: &Change) {
        if let (Key::Request { slot, sequence }, Change::Remove) = (key, change) {
            self.removals.remove(&(slot, sequence));
        } else if self.groups.front().is_some_and(|group| group.changes.is_empty()) {
            // Cancelled requests never empty a group: their exporter's record comes after them.
            self.groups.pop_front();
            self.groups_written += 1;
        }
    }

    /// The first of an exporter's requests that a restart would not find, or would discard.
    pub fn first_unwritten(&self, slot: u64) -> Option<u64> {
        self.groups.iter().filter_map(|group| group.first_requests.get(&slot).copied()).min()
    }

    /// Whether the request is on disk and those before it are gone, so that a restart would repeat no
    /// other.
    pub fn is_sendable(&self, slot: u64, sequence: u64) -> bool {
        self.first_unwritten(slot).is_none_or(|first| sequence < first)
            && !self.groups.iter().any(|group| group.held_slots.contains(&slot))
            && self.removals.range((slot, 0)..(slot, sequence)).next().is_none()
    }

    pub fn groups_written(&self) -> u64 {
        self.groups_written
    }

    /// How many groups there have been, written or not.
    pub fn groups_begun(&self) -> u64 {
        self.groups_written + self.groups.len() as u64
    }

    pub fn has_removals(&self) -> bool {
        !self.removals.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn save(content: u8, copies: Copies) -> Change {
        Change::Save(vec![content], copies)
    }

    fn push_export(backlog: &mut Backlog, number: u8) {
        backlog.push(Key::Target(1), save(number, Copies::Both));
        backlog.push(request(number.into()), save(number, Copies::One));
        backlog.push(Key::Exporter(0), save(number, Copies::Both));
    }

    fn request(sequence: u64) -> Key {
        Key::Request { slot: 0, sequence }
    }

    fn step(backlog: &mut Backlog) -> Option<(Key, Change)> {
        let (key, change) = backlog.start()?;
        backlog.finish(key, &change);
        Some((key, change))
    }

    fn drain(backlog: &mut Backlog) -> Vec<(Key, Change)> {
        std::iter::from_fn(|| step(backlog)).collect()
    }

    #[test]
    fn only_the_newest_records_and_the_queued_requests_wait() {
        let mut backlog = Backlog::default();
        for number in 0..100 {
            push_export(&mut backlog, number);
            backlog.push(Key::Target(1), save(number + 100, Copies::One));
            if number > 0 {
                backlog.push(request(u64::from(number) - 1), Change::Remove);
            }
        }
        let expected = [
            (Key::Target(1), save(199, Copies::Both)),
            (request(99), save(99, Copies::One)),
            (Key::Exporter(0), save(99, Copies::Both)),
        ];
        assert_eq!(drain(&mut backlog), expected);
    }

    #[test]
    fn a_request_waits_for_its_exporters_record_and_for_the_removal_of_the_one_before() {
        let mut backlog = Backlog::default();
        push_export(&mut backlog, 0);
        push_export(&mut backlog, 1);
        for _ in 0..4 {
            assert!(!backlog.is_sendable(0, 0));
            step(&mut backlog);
        }
        push_export(&mut backlog, 2);
        assert!(backlog.is_sendable(0, 0));
        backlog.push(request(0), Change::Remove);
        assert!(!backlog.is_sendable(0, 1));
        assert_eq!(step(&mut backlog), Some((request(0), Change::Remove)));
        assert!(backlog.is_sendable(0, 1) && !backlog.is_sendable(0, 2));
    }

    #[test]
    fn barriers_keep_the_order_up_to_a_cap() {
        let mut backlog = Backlog::default();
        for number in 0..100 {
            backlog.push(Key::Target(1), save(number, Copies::One));
            backlog.barrier();
        }
        assert_eq!(
            drain(&mut backlog),
            [0, 1, 2, 99].map(|number| (Key::Target(1), save(number, Copies::One)))
        );
    }
}
