//! Finds the target that a request's spans belong to.

use std::net::IpAddr;

use super::{Pipeline, Watched};
use crate::model::drops::DropReason;
use crate::model::{Nanos, RequestRecord};

impl Pipeline {
    /// Gives the request to its target, and returns that target's label.
    pub fn add_request(
        &mut self,
        request: &RequestRecord,
        sender: Option<IpAddr>,
        now: Nanos,
    ) -> Option<&str> {
        let serving = self.targets.iter().filter(|(_, it)| it.retired.is_none() && it.engine.serves(request));
        let is_sender = |watched: &Watched| sender.is_some() && watched.place.address.parse().ok() == sender;
        let found = only(serving.clone()).or_else(|| only(serving.clone().filter(|(_, it)| is_sender(it))));
        let Some(key) = found.map(|(key, _)| *key) else {
            let reason = if serving.count() == 0 {
                DropReason::SpanWithoutTarget
            } else {
                DropReason::SpanOfSeveralTargets
            };
            self.count_drop(reason, 1);
            return None;
        };
        let watched = self.targets.get_mut(&key)?;
        watched.engine.add_request(request, now);
        Some(&watched.label)
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
