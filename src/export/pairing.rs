//! Pairs the exporters in the settings with the outboxes from before a reload or a restart.

use std::collections::BTreeMap;

use super::delta::DeltaTracker;
use super::exporter_state::ExporterState;
use super::exporters::{Exporters, Source};
use super::outbox::Outbox;
use super::queue::Queue;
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
        for (index, (slot, StoredExporter { state, requests })) in stored.into_iter().enumerate() {
            let queue = Queue::from(requests);
            // Requests whose exporter's record is lost most likely belong to the exporter in their place.
            let settings = exporters.get(index).cloned().unwrap_or_default();
            let state = state.map(ExporterState::from).unwrap_or_else(|| {
                let mut state = ExporterState::new(&settings);
                if let Some(newest) = queue.iter().next_back() {
                    state.next_sequence = newest.sequence.saturating_add(1);
                    state.exported = newest.time;
                }
                skip_history(&mut state, targets, last_checkpoint);
                state
            });
            self.last_export = self.last_export.max(state.exported);
            self.outboxes.push(Outbox::new(slot, settings, state, queue, Some(writer.clone())));
        }
        self.writer = Some(writer);
    }

    /// Takes new settings. An exporter keeps the outbox that has its endpoint and temporality. Failing
    /// that, it takes a spare one of its temporality, since its endpoint has probably been corrected.
    pub fn configure(&mut self, settings: &Settings, targets: &BTreeMap<u64, impl Source>) {
        self.forwarder.destination = settings.spans.forward.clone();
        let mut spare = std::mem::take(&mut self.outboxes);
        let mut next_slot = spare.iter().map(|outbox| outbox.slot + 1).max().unwrap_or_default();
        let mut exact_matches = Vec::new();
        for exporter in &settings.exporters {
            let wanted = ExporterState::new(exporter);
            exact_matches.push(take_first(&mut spare, |state| {
                state.temporality == wanted.temporality && state.endpoint == wanted.endpoint
            }));
        }
        for (exporter, exact_match) in settings.exporters.iter().zip(exact_matches) {
            let paired = exact_match
                .or_else(|| take_first(&mut spare, |state| state.temporality == exporter.temporality));
            let mut outbox = match paired {
                Some(outbox) => with_settings(outbox, exporter, targets),
                None => {
                    let mut state = ExporterState::new(exporter);
                    skip_history(&mut state, targets, self.last_export);
                    let slot = next_slot;
                    next_slot += 1;
                    Outbox::new(slot, exporter.clone(), state, Queue::default(), self.writer.clone())
                }
            };
            outbox.index = self.outboxes.len();
            self.outboxes.push(outbox);
        }
        for outbox in spare {
            outbox.discard(&mut self.dropped);
        }
        if let Some(writer) = &self.writer {
            for outbox in &self.outboxes {
                writer.save_exporter(outbox.slot, &(&outbox.state).into(), []);
            }
            // If a later checkpoint overtook these records, a restart would skip its totals as history.
            writer.barrier();
        }
        // A corrected endpoint need not wait out the old one's back-off.
        self.cancel_backoff();
    }
}

fn take_first(outboxes: &mut Vec<Outbox>, fits: impl Fn(&ExporterState) -> bool) -> Option<Outbox> {
    let position = outboxes.iter().position(|outbox| fits(&outbox.state))?;
    Some(outboxes.remove(position))
}

fn with_settings(mut outbox: Outbox, settings: &Exporter, targets: &BTreeMap<u64, impl Source>) -> Outbox {
    let wanted = ExporterState::new(settings);
    outbox.state.endpoint = wanted.endpoint;
    if outbox.state.layout != wanted.layout {
        outbox.state.layout = wanted.layout;
        for (key, tracker) in &mut outbox.state.trackers {
            if let Some(target) = targets.get(key) {
                tracker.change_layout(&target.snapshot(wanted.layout, 0));
            }
        }
    }
    outbox.settings = settings.clone();
    outbox
}

/// Takes the present totals as exported. Otherwise a delta exporter that is new, or whose record is
/// lost, would send all history as one delta.
fn skip_history(state: &mut ExporterState, targets: &BTreeMap<u64, impl Source>, last_export: Nanos) {
    if state.is_delta() {
        let time = last_export.max(state.exported);
        for (key, target) in targets {
            state.trackers.insert(*key, DeltaTracker::starting_from(&target.snapshot(state.layout, time)));
        }
    }
}
