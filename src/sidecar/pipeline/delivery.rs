//! What follows from a backend's answer.

use tracing::{info, warn};

use super::Pipeline;
use crate::export::transport::Outcome;
use crate::export::{Attempt, Outbox};
use crate::model::Nanos;
use crate::model::drops::DropReason;

impl Pipeline {
    pub fn outbox(&mut self, slot: u64) -> Option<&mut Outbox> {
        self.outboxes.iter_mut().find(|outbox| outbox.slot == slot)
    }

    pub fn settle(&mut self, slot: u64, attempt: &Attempt, outcome: &Outcome, now: Nanos) {
        let Some((place, outbox)) = self.outboxes.iter_mut().enumerate().find(|(_, it)| it.slot == slot)
        else {
            return;
        };
        note_outcome(place, outbox, attempt, outcome);
        let Some(batch) = outbox.settle(attempt, outcome) else { return };
        let may_catch_up = outbox.is_behind && outbox.queue.is_empty();
        if let Some(store) = self.store.as_mut().filter(|_| !attempt.is_health) {
            store.remove_request(slot, batch.sequence);
        }
        match outcome {
            Outcome::Rejected { .. } => self.count_drop(DropReason::Rejected, batch.items),
            Outcome::Partial { rejected, .. } => {
                self.count_drop(DropReason::Rejected, batch.items.min(*rejected))
            }
            _ => {}
        }
        if may_catch_up {
            let time = self.begin_export(now);
            self.export_to(place, time);
        }
    }
}

/// Logs a trouble when it begins, changes or ends.
fn note_outcome(place: usize, outbox: &mut Outbox, attempt: &Attempt, outcome: &Outcome) {
    let trouble = match outcome {
        Outcome::Accepted => None,
        Outcome::Partial { rejected: 0, message } => Some(format!("the backend warns: {message}")),
        Outcome::Partial { rejected, message } => {
            Some(format!("the backend rejected {rejected} points, which are not sent again: {message}"))
        }
        Outcome::Retry { cause, .. } => Some(format!("the push will be tried again: {cause}")),
        Outcome::Rejected { cause } => Some(format!("the push is refused and not tried again: {cause}")),
    };
    // Counts and times in a backend's message change with every request.
    let gist = |text: &String| text.replace(|character: char| character.is_ascii_digit(), "");
    let is_news = |trouble: &String| outbox.troubles.iter().flatten().all(|told| gist(told) != gist(trouble));
    if let Some(trouble) = trouble.as_ref().filter(|trouble| is_news(trouble)) {
        warn!("exporter {place} ({}): {trouble}", outbox.settings.destination.shown());
    }
    let had_trouble = outbox.trouble().is_some();
    outbox.troubles[usize::from(attempt.is_health)] = trouble;
    if had_trouble && outbox.trouble().is_none() {
        info!("exporter {place} ({}) delivers again", outbox.settings.destination.shown());
    }
}
