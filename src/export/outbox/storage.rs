//! Keeps the state folder in step with the queue.
//!
//! When requests are split or merged, the new ones are written first, then the exporter's record, which
//! lists the old ones as replaced. Only then are those removed. So a restart finds either set, never both.
//!
//! The record also lists the requests that the backend is known not to have, which a restart may merge. The
//! method is write-ahead: that list is withdrawn on disk before any of them is sent again.

use tracing::warn;

use super::Outbox;
use crate::export::attempt::Next;
use crate::export::queue::{History, Request};
use crate::model::drops::{DropCounts, DropReason};
use crate::state::record;

impl Outbox {
    /// Saves the requests from `first_new` on, and the exporter's record.
    pub(super) fn save(&mut self, first_new: u64) {
        let oldest = self.queue.front().map_or(u64::MAX, |request| request.export.number);
        self.state.closing_exports.retain(|number| *number >= oldest);
        let Some(writer) = &self.writer else { return };
        let mut exporter = record::Exporter::from(&self.state);
        if self.lists_refusals {
            for request in self.queue.first_export() {
                if !request.is_in_flight && request.history != History::Unconfirmed {
                    exporter.refused.push(request.sequence);
                }
            }
        }
        let requests = self.queue.iter().filter(|request| request.sequence >= first_new);
        writer.save_exporter(
            self.slot,
            &exporter,
            requests.map(|request| (request.sequence, request.into())),
        );
    }

    /// Saves the requests from `first_new` on in place of `old`.
    pub(super) fn save_replacements(&mut self, old: &[Request], first_new: u64) {
        if self.writer.is_some() {
            self.state.replaced.extend(old.iter().map(|request| request.sequence));
            self.replacements_below = self.state.next_sequence;
        }
        self.save(first_new);
    }

    /// Removes the files of replaced requests, once a restart would find their replacements.
    pub(super) fn remove_replaced(&mut self) {
        let first_unwritten = self.writer.as_ref().and_then(|writer| writer.first_unwritten(self.slot));
        if first_unwritten.is_none_or(|first| first >= self.replacements_below) {
            for sequence in std::mem::take(&mut self.state.replaced) {
                self.remove_from_disk(sequence);
            }
        }
    }

    pub(super) fn remove_from_disk(&mut self, sequence: u64) {
        if let Some(writer) = &self.writer {
            writer.remove_request(self.slot, sequence);
            self.removed_below = self.removed_below.max(sequence.saturating_add(1));
        }
    }

    /// What to wait for, unless the request is on disk and all that has left the queue is gone from there.
    /// Otherwise a restart could send old points after newer ones.
    pub(super) fn wait_for_disk(&self, sequence: u64) -> Option<Next> {
        let writer = self.writer.as_ref()?;
        let sequence = sequence.max(self.removed_below);
        if writer.is_sendable(self.slot, sequence) {
            return None;
        }
        Some(Next::WaitForDisk { writer: writer.clone(), slot: self.slot, sequence })
    }

    /// For when the backend has turned a request away. Only deltas are ever merged for their age.
    pub(super) fn save_refusals(&mut self) {
        let is_delta = self.queue.front().is_some_and(|request| request.export.is_delta());
        if self.writer.is_some() && is_delta && self.queue.in_flight() == 0 {
            self.lists_refusals = true;
            // An open export saves the record when it is finished.
            if self.open.is_none() {
                self.save(self.state.next_sequence);
            }
        }
    }

    /// Saves the record without refusals, and holds every request back until that is on disk.
    pub(super) fn withdraw_refusals(&mut self) {
        self.lists_refusals = false;
        self.save(self.state.next_sequence);
        if let Some(writer) = &self.writer {
            writer.hold_requests(self.slot);
        }
    }

    /// After a restart, the first export may have been stored, except for what the record lists as refused.
    pub(super) fn recall_refusals(&mut self) {
        let refused = std::mem::take(&mut self.state.refused);
        for request in self.queue.first_export_mut() {
            if refused.contains(&request.sequence) {
                request.history = History::Refused;
            }
        }
    }

    /// Gives up the backlog of an exporter that has left the settings.
    pub fn discard(self, dropped: &mut DropCounts) {
        let points = self.queue.items();
        if points > 0 {
            warn!(
                "{points} undelivered points are dropped, since their exporter is gone from the settings; \
                 an exporter with a `name` keeps its queue through any change"
            );
            dropped.add(DropReason::ExporterRemoved, points);
        }
        if let Some(writer) = &self.writer {
            for sequence in self.queue.iter().map(|request| request.sequence).chain(self.state.replaced) {
                writer.remove_request(self.slot, sequence);
            }
            writer.remove_exporter(self.slot);
        }
    }
}
