//! Pairs the exporters in the settings with the outboxes from before a reload or a restart.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::attempt::Route;
use super::delta::DeltaTracker;
use super::exporter_state::ExporterState;
use super::exporters::Exporters;
use super::forwarder::Forwarder;
use super::outbox::Outbox;
use super::queue::Queue;
use super::source::Source;
use super::tenant::Likeness;
use crate::config::{Exporter, Settings};
use crate::model::Nanos;
use crate::state::{StoredExporter, Writer};

impl Exporters {
    /// Takes over an earlier process's queues, for [`Self::configure`] to pair with the settings.
    /// `last_checkpoint` is the latest time in the targets' records.
    pub fn restore(
        &mut self,
        writer: Writer,
        stored: BTreeMap<u64, StoredExporter>,
        exporters: &[Exporter],
        targets: &BTreeMap<u64, impl Source>,
        last_checkpoint: Nanos,
    ) {
        self.last_export = last_checkpoint;
        for (index, (slot, StoredExporter { state, mut requests })) in stored.into_iter().enumerate() {
            // Requests whose exporter's record is lost most likely belong to the exporter in their place.
            let settings = exporters.get(index).cloned().unwrap_or_default();
            let is_lost = state.is_none();
            let names_no_tenant = state.as_ref().is_some_and(|state| state.tenant.is_none());
            let mut state = state.map_or_else(|| ExporterState::new(&settings, index), ExporterState::from);
            // Release 0.1.0 knew an exporter by its endpoint and its place.
            let in_its_place = ExporterState::new(&settings, index);
            if names_no_tenant && state.endpoint == in_its_place.endpoint {
                state.tenant = in_its_place.tenant;
            }
            for sequence in std::mem::take(&mut state.replaced) {
                requests.remove(&sequence);
                // Also if it could not be read: a later start would no longer know that it was replaced.
                writer.remove_request(slot, sequence);
            }
            let queue = Queue::from_records(requests, state.temporality);
            if is_lost {
                for request in queue.iter() {
                    state.next_sequence = state.next_sequence.max(request.sequence.saturating_add(1));
                    state.exported = request.export.time;
                    state.timestamp = request.export.timestamp;
                }
                skip_history(&mut state, targets, last_checkpoint);
            }
            self.last_export = self.last_export.max(state.exported);
            self.outboxes.push(Outbox::new(slot, settings, state, queue, Some(writer.clone())));
        }
        self.outboxes.sort_by_key(|outbox| outbox.state.index);
        self.writer = Some(writer);
    }

    /// Takes new settings. Call [`Self::change_forms`] next, if [`Self::must_change_forms`].
    pub fn configure(&mut self, settings: &Settings, targets: &BTreeMap<u64, impl Source>, now: Nanos) {
        let mut next_slot = self.outboxes.iter().map(|outbox| outbox.slot + 1).max().unwrap_or_default();
        let mut wanted = Vec::new();
        for (index, exporter) in settings.exporters.iter().enumerate() {
            wanted.push(ExporterState::new(exporter, index));
        }
        let pairs = pair(&self.outboxes, &wanted);
        let mut spare: BTreeMap<usize, Outbox> = self.outboxes.drain(..).enumerate().collect();
        for (exporter, mut state) in settings.exporters.iter().zip(wanted) {
            let mut outbox = match pairs.get(&state.index).and_then(|old| spare.remove(old)) {
                Some(mut outbox) => {
                    outbox.state.index = state.index;
                    outbox.state.endpoint = state.endpoint;
                    outbox.state.tenant = state.tenant;
                    outbox
                }
                None => {
                    skip_history(&mut state, targets, self.last_export);
                    next_slot += 1;
                    Outbox::new(next_slot - 1, exporter.clone(), state, Queue::default(), self.writer.clone())
                }
            };
            outbox.configure(exporter, settings.export.interval, now, &mut self.dropped);
            self.outboxes.push(outbox);
        }
        for outbox in spare.into_values() {
            outbox.discard(&mut self.dropped);
        }
        self.configure_forwarders(settings);
        self.barrier();
        // A corrected endpoint need not wait out the old one's back-off.
        self.cancel_backoff();
    }

    /// Events follow their exporter's slot, and so stay with its tenant.
    fn configure_forwarders(&mut self, settings: &Settings) {
        let mut wanted = BTreeMap::from([(Route::Spans, settings.spans.forward.clone())]);
        for (outbox, exporter) in self.outboxes.iter().zip(&settings.exporters) {
            wanted.insert(Route::Events(outbox.slot), exporter.events_destination());
        }
        let mut old = std::mem::take(&mut self.forwarders);
        for (route, destination) in wanted {
            let Some(destination) = destination.map(Rc::new) else { continue };
            let mut forwarder =
                old.remove(&route).unwrap_or_else(|| Forwarder::new(route, destination.clone()));
            forwarder.destination = destination;
            self.forwarders.insert(route, forwarder);
        }
        for forwarder in old.into_values() {
            forwarder.discard(&mut self.dropped);
        }
    }

    /// Whether an exporter's settings ask for another temporality or layout than it has used so far.
    pub fn must_change_forms(&self) -> bool {
        self.outboxes.iter().any(Outbox::must_change_form)
    }

    /// Ends the old form with an export at `time`, and starts the new one from there.
    pub fn change_forms(&mut self, targets: &BTreeMap<u64, impl Source>, time: Nanos) {
        for outbox in self.outboxes.iter_mut().filter(|outbox| outbox.must_change_form()) {
            outbox.change_form(targets, time, &mut self.dropped);
        }
        self.barrier();
        self.wakeups.queued.notify_waiters();
    }

    /// If a later checkpoint overtook a new exporter's record, a restart would skip its totals as history.
    fn barrier(&self) {
        if let Some(writer) = &self.writer {
            writer.barrier();
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    likeness: Likeness,
    has_same_temporality: bool,
    has_same_layout: bool,
}

struct Candidate {
    fit: Fit,
    old: usize,
    new: usize,
}

fn fit(old: &ExporterState, new: &ExporterState) -> Option<Fit> {
    let has_same_endpoint = old.endpoint == new.endpoint;
    let has_same_temporality = old.temporality == new.temporality;
    let likeness = old.tenant.likeness(&new.tenant, has_same_endpoint)?;
    if !likeness.has_evidence() && !has_same_temporality {
        return None;
    }
    Some(Fit { likeness, has_same_temporality, has_same_layout: old.layout == new.layout })
}

/// For each new exporter, the place of its outbox. The method is greedy matching, best fit first.
///
/// Equal fits pair in order, as when every key is rotated at once. If their numbers differ, nothing says
/// which queue is whose, and those exporters begin anew.
fn pair(outboxes: &[Outbox], wanted: &[ExporterState]) -> BTreeMap<usize, usize> {
    let mut candidates = Vec::new();
    for (old, outbox) in outboxes.iter().enumerate() {
        for (new, state) in wanted.iter().enumerate() {
            candidates.extend(fit(&outbox.state, state).map(|fit| Candidate { fit, old, new }));
        }
    }
    candidates.sort_by_key(|candidate| Reverse(candidate.fit));
    let mut pairs = BTreeMap::new();
    while let Some(&Candidate { fit, old, new }) = candidates.first() {
        let ties = || candidates.iter().take_while(|other| other.fit == fit);
        let rival_outboxes = ties().filter(|other| other.new == new).count();
        let rival_exporters = ties().filter(|other| other.old == old).count();
        if rival_outboxes == rival_exporters || fit.likeness.is_identical() {
            pairs.insert(new, old);
            candidates.retain(|other| other.old != old);
        }
        candidates.retain(|other| other.new != new);
        if rival_outboxes < rival_exporters {
            candidates.retain(|other| other.old != old);
        }
    }
    pairs
}

/// Takes the present totals as exported. Otherwise a delta exporter that is new, or whose record is
/// lost, would send all history as one delta.
fn skip_history(state: &mut ExporterState, targets: &BTreeMap<u64, impl Source>, last_export: Nanos) {
    if state.is_delta() {
        let time = last_export.max(state.timestamp);
        for (key, target) in targets {
            state.trackers.insert(*key, DeltaTracker::starting_from(&target.snapshot(state.layout, time)));
        }
    }
}
