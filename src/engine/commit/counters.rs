//! Derives counters from what other streams gained in this scrape.

use crate::engine::checkpoint::Checkpoint;
use crate::engine::plan::{PlannedCount, PlannedRemainder};
use crate::engine::remainder::{LostRequests, Progress};
use crate::engine::stream::{Carry, Stream};
use crate::model::{Kind, Nanos};

impl Checkpoint {
    /// A histogram gives its count, and a stream that the page lacks gives 0.
    fn progress_of(&self, ids: &[u64]) -> Progress {
        let mut progress = Progress { level: 0.0, gain: 0.0 };
        for Stream { metric, latest, .. } in self.each(ids) {
            progress.level +=
                if metric.kind == Kind::Histogram { latest.server_count as f64 } else { latest.level };
            progress.gain += latest.change;
        }
        progress
    }

    pub(super) fn derive_count(&mut self, count: &PlannedCount, now: Nanos) {
        let of = self.progress_of(&count.of).gain;
        let less = self.progress_of(&count.less).gain;
        let at_least = self.progress_of(&count.at_least).gain;
        let other = self.progress_of(&count.overlap_with);
        let greatest_overlap =
            self.progress_of(&count.overlap_at_most).level - self.progress_of(&count.overlap_less).level;
        let Some(stream) = self.streams.get_mut(&count.stream) else { return };
        let mut net = of;
        if !count.less.is_empty() || !count.overlap_with.is_empty() {
            let carries = &mut stream.derivation.get_or_insert_default().carries;
            carries.resize(carries.len().max(count.place + 1), Carry::default());
            let Some(carry) = carries.get_mut(count.place) else { return };
            // A restart of the server takes its overlaps with it.
            carry.overlapped = carry.overlapped.min(other.level - other.gain);
            let overlap = of.min(other.gain).min(greatest_overlap - carry.overlapped).max(0.0);
            carry.overlapped += overlap;
            net -= less + carry.owed + overlap;
            // A part may show a scrape before its whole. What is still owed once the part stops never comes.
            carry.owed = if less > 0.0 { (-net).max(0.0) } else { 0.0 };
        }
        stream.add_derived(net.max(at_least), now);
    }

    pub(super) fn derive_remainder(&mut self, remainder: &PlannedRemainder, now: Nanos) {
        let open = self.open_requests(remainder);
        let started = self.progress_of(&remainder.started);
        let finished = self.progress_of(&remainder.finished);
        let Some(stream) = self.streams.get_mut(&remainder.stream) else { return };
        let state = &mut stream.derivation.get_or_insert_default().lost_requests;
        let lost = open.map_or(0.0, |open| LostRequests::update(state, started, finished, open));
        stream.add_derived(lost, now);
    }

    /// Takes the last page at its word, if it shows an idle server, since none will come to confirm it.
    pub(in crate::engine) fn settle_remainder(&mut self, remainder: &PlannedRemainder) {
        if self.open_requests(remainder) == Some(0.0)
            && let Some(stream) = self.streams.get_mut(&remainder.stream)
            && let Some(state) = &mut stream.derivation.get_or_insert_default().lost_requests
        {
            let lost = state.settle();
            stream.add_derived(lost, stream.last_seen);
        }
    }

    /// `None` if the last page lacked any of the remainder's inputs.
    fn open_requests(
        &self,
        PlannedRemainder { started, finished, open, .. }: &PlannedRemainder,
    ) -> Option<f64> {
        let is_whole =
            [started, finished, open].iter().all(|ids| self.each(ids).all(|input| input.latest.fed));
        is_whole.then(|| self.each(open).filter_map(Stream::gauge).map(|requests| requests.max(0.0)).sum())
    }
}
