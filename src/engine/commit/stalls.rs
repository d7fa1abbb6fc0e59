//! Whether a server has work, and for how long that work has made no progress.

use crate::engine::checkpoint::Checkpoint;
use crate::engine::plan::{Backlog, Plan, StallDetector};
use crate::engine::stream::Stream;
use crate::model::Nanos;
use crate::model::time::seconds;

/// How many unanswered requests make pending work. One may have been abandoned without a trace, or be in a
/// prefill that the engine reports only when it ends.
const MIN_BACKLOG: f64 = 2.0;
/// How far the reciprocal of a share may be from a whole number, for the share to pass as 1/n.
const ONE_SLOT_TOLERANCE: f64 = 0.01;
/// From this share on, the slots are taken for busy. That is wrong only for an engine with one or two.
const BUSY_SHARE: f64 = 0.5;

impl Checkpoint {
    pub(super) fn each<'a>(&'a self, ids: &'a [u64]) -> impl Iterator<Item = &'a Stream> {
        ids.iter().filter_map(|id| self.streams.get(id))
    }

    fn change_of(&self, ids: &[u64]) -> f64 {
        self.each(ids).map(|stream| stream.latest.change).sum()
    }

    /// Counts the requests that have arrived since the last progress, less the calls that have ended since.
    pub(super) fn update_backlog(&mut self, backlog: &Backlog) {
        let has_progressed = self.change_of(&backlog.progress) > 0.0;
        let added = self.change_of(&backlog.arrivals) - self.change_of(&backlog.departures);
        // A restart empties the backlog, which so never exceeds the server's own count.
        let most: f64 = self.each(&backlog.arrivals).map(|stream| stream.latest.level).sum();
        let Some(stream) = backlog.arrivals.first().and_then(|id| self.streams.get_mut(id)) else { return };
        let unanswered = &mut stream.derivation.get_or_insert_default().unanswered;
        *unanswered = if has_progressed { 0.0 } else { (*unanswered + added).min(most).max(0.0) };
    }

    /// Stall time is how long work has been pending without progress, once that exceeds `grace`.
    pub(super) fn update_stall_time(&mut self, detector: &StallDetector, grace: Nanos, now: Nanos) {
        let has_backlog = self
            .each(&detector.backlogs)
            .filter_map(|stream| stream.derivation.as_deref())
            .any(|state| state.unanswered >= MIN_BACKLOG);
        let has_requests = self.each(&detector.pending).filter_map(Stream::gauge).any(|count| count > 0.0);
        let has_progressed = self.change_of(&detector.progress) > 0.0;
        let Some(stream) = self.streams.get_mut(&detector.stream) else { return };
        let quiet_since = &mut stream.derivation.get_or_insert_default().quiet_since;
        if !has_requests && !has_backlog {
            *quiet_since = None;
        } else if has_progressed || quiet_since.is_none() {
            *quiet_since = Some(now);
        }
        let quiet = quiet_since.map_or(0, |since| now.saturating_sub(since));
        stream.last_seen = now;
        stream.set_gauge(Some(if quiet > grace { seconds(quiet) } else { 0.0 }));
    }

    /// Whether the server holds work, or counted some in this scrape.
    pub(super) fn is_busy(&mut self, plan: &Plan) -> bool {
        let mut is_busy =
            self.each(&plan.activity).any(|stream| stream.gauge().unwrap_or(stream.latest.change) > 0.0);
        for id in &plan.slots {
            is_busy |= self.streams.get_mut(id).is_some_and(uses_several_slots);
        }
        is_busy
    }
}

/// An idle JetStream holds one slot, and the number of slots is unknown. One slot is a share of 1/n, and no
/// share is less: 0.375 must be several slots, and so must 0.25 once 0.125 has been seen.
fn uses_several_slots(stream: &mut Stream) -> bool {
    let Some(share) = stream.gauge().filter(|share| *share > 0.0) else { return false };
    let least = stream.derivation.get_or_insert_default().least_share.get_or_insert(share);
    *least = least.min(share);
    share >= BUSY_SHARE
        || share > *least
        || (share.recip() - share.recip().round()).abs() > ONE_SLOT_TOLERANCE
}
