//! Moves what release 0.1.0 stored to format 2.
//!
//! That release cannot see format 2, so after a rollback the folder has both formats. Format 1 is
//! then the newer: its baselines and totals replace those in format 2, which would count the time of
//! the rollback twice. The requests of both are kept.
//!
//! Everything is written before anything of format 1 is removed, and each step is idempotent, so
//! the next start finishes a migration that was killed.

use std::collections::BTreeMap;

use super::name::{File, Format, Name, Owner};
use super::read::{Stored, StoredExporter};
use super::record;
use super::store::{Copies, Store};

/// Merges `old`, read from format 1, into `current`, on disk and in memory.
pub fn from_v1(store: &mut Store, old: Stored, current: &mut Stored) {
    let removal_order = removal_order(store, &old);
    let has_old_targets = !old.targets.is_empty();
    // Release 0.1.0 writes its exporters as it starts, and we remove them before its targets. So
    // while one is left, each target in format 2 is either stale or about to be written again.
    if old.exporters.values().any(|exporter| exporter.state.is_some()) {
        for key in std::mem::take(&mut current.targets).into_keys() {
            store.remove_target(key);
        }
    }
    for (key, target) in old.targets {
        store.save_target(key, &target, Copies::Both);
        current.targets.insert(key, target);
    }
    let slots = choose_slots(&old.exporters, &current.exporters);
    for (old_slot, old_exporter) in old.exporters {
        let slot = slots.get(&old_slot).copied().unwrap_or(old_slot);
        let exporter = current.exporters.entry(slot).or_default();
        let next_sequence = append_requests(store, slot, old_exporter.requests, exporter);
        // A state describes the targets that it was saved with, so it is replaced with them.
        if old_exporter.state.is_some() || has_old_targets {
            exporter.state = old_exporter.state;
        }
        match &mut exporter.state {
            Some(state) => {
                state.next_sequence = next_sequence;
                store.save_exporter(slot, state);
            }
            None => store.remove_exporter(slot),
        }
    }
    store.converted = removal_order;
    store.remove_converted();
}

/// Requests, then exporters, then targets: whatever is left after a kill is safe for either release.
fn removal_order(store: &Store, old: &Stored) -> Vec<Name> {
    let mut names = Vec::new();
    for (&slot, exporter) in &old.exporters {
        for &sequence in exporter.requests.keys() {
            names.push(Name { format: Format::V1, file: File::Request { slot, sequence } });
        }
    }
    let exporters = old.exporters.keys().map(|slot| Owner::Exporter(*slot));
    for owner in exporters.chain(old.targets.keys().map(|key| Owner::Target(*key))) {
        names.extend(store.older_copy_first(Format::V1, owner));
    }
    names
}

/// Maps each old slot to the slot of the same exporter in format 2, or to a free one.
///
/// As in a reload, exporters are the same if endpoint and temporality agree, or else temporality alone.
fn choose_slots(
    old: &BTreeMap<u64, StoredExporter>,
    current: &BTreeMap<u64, StoredExporter>,
) -> BTreeMap<u64, u64> {
    fn states(exporters: &BTreeMap<u64, StoredExporter>) -> Vec<(u64, &record::Exporter)> {
        exporters.iter().filter_map(|(slot, exporter)| Some((*slot, exporter.state.as_ref()?))).collect()
    }
    let unmatched = states(old);
    let mut candidates = states(current);
    let mut slots = BTreeMap::new();
    for (same_slot, same_endpoint) in [(true, true), (false, true), (false, false)] {
        for (old_slot, old_state) in &unmatched {
            let found = candidates.iter().position(|(slot, state)| {
                state.temporality == old_state.temporality
                    && (!same_endpoint || state.endpoint == old_state.endpoint)
                    && (!same_slot || slot == old_slot)
            });
            if let Some(index) = found
                && !slots.contains_key(old_slot)
            {
                slots.insert(*old_slot, candidates.remove(index).0);
            }
        }
    }
    let mut next_free = old.keys().chain(current.keys()).max().map_or(0, |highest| highest + 1);
    for (old_slot, _) in unmatched {
        let is_taken = current.get(&old_slot).is_some_and(|exporter| exporter.state.is_some());
        if is_taken && !slots.contains_key(&old_slot) {
            slots.insert(old_slot, next_free);
            next_free += 1;
        }
    }
    slots
}

/// Queues those of `requests` that `exporter` lacks. Returns its next sequence number.
fn append_requests(
    store: &mut Store,
    slot: u64,
    requests: BTreeMap<u64, record::Request>,
    exporter: &mut StoredExporter,
) -> u64 {
    let mut next_sequence = match &exporter.state {
        Some(state) => state.next_sequence,
        None => exporter.requests.keys().last().map_or(0, |last| last.saturating_add(1)),
    };
    let already_queued = exporter.requests.len();
    for request in requests.into_values() {
        if !exporter.requests.values().take(already_queued).any(|queued| *queued == request) {
            store.save_request(slot, next_sequence, &request);
            exporter.requests.insert(next_sequence, request);
            next_sequence = next_sequence.saturating_add(1);
        }
    }
    next_sequence
}
