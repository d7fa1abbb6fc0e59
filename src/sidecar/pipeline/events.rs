//! Collects the targets' events, and queues them for the exporters that take them.

use std::collections::BTreeMap;

use super::Pipeline;
use crate::model::drops::DropReason;
use crate::model::{Attributes, Nanos};
use crate::scrape::Next;
use crate::sidecar::events::{Event, ServerObserver, encode};

/// It exists only while an exporter takes events.
#[derive(Default)]
pub struct Events {
    /// By the target's key.
    observers: BTreeMap<u64, ServerObserver>,
    /// Export requests, one after another, which in protobuf is one request with all their records.
    batch: Vec<u8>,
    batch_events: u64,
    /// The least of those exporters' `max_request_bytes`.
    max_batch_bytes: usize,
}

impl Pipeline {
    pub fn wants_events(&self) -> bool {
        self.events.is_some()
    }

    pub(super) fn configure_events(&mut self) {
        let takers = self.settings().exporters.iter().filter(|exporter| exporter.events);
        match takers.map(|exporter| exporter.max_request_bytes).min() {
            Some(bytes) => self.events.get_or_insert_default().max_batch_bytes = bytes,
            None => self.events = None,
        }
    }

    /// To be called before a scrape is handled, so that the observer sees what that scrape changes.
    pub(super) fn begin_observing(&mut self, key: u64) {
        if let (Some(events), Some(target)) = (&mut self.events, self.targets.get(&key)) {
            events.observers.entry(key).or_insert_with(|| ServerObserver::new(target));
        }
    }

    pub(super) fn find_events(&mut self, key: u64, next: &Next, now: Nanos) {
        let observer = self.events.as_mut().and_then(|events| events.observers.get_mut(&key));
        let (Some(observer), Some(target)) = (observer, self.targets.get(&key)) else { return };
        let resource = target.engine.identity().resource.clone();
        for event in observer.after_scrape(target, next, now) {
            self.add_event(event, &resource, now);
        }
    }

    /// It goes out with the next export, or sooner if the batch fills.
    pub fn add_event(&mut self, event: Event, resource: &Attributes, now: Nanos) {
        let request = match encode(event, resource, now) {
            Ok(request) => request,
            Err(error) => {
                tracing::warn!("an event cannot be encoded: {error}");
                return self.count_drop(DropReason::EventRejected, 1);
            }
        };
        if self
            .events
            .as_ref()
            .is_some_and(|events| events.batch.len() + request.len() > events.max_batch_bytes)
        {
            self.queue_events(now);
        }
        if let Some(events) = &mut self.events {
            events.batch.extend_from_slice(&request);
            events.batch_events += 1;
        }
    }

    pub fn queue_events(&mut self, now: Nanos) {
        let Some(events) = &mut self.events else { return };
        let batch = std::mem::take(&mut events.batch);
        self.exporters.forward_events(&batch, std::mem::take(&mut events.batch_events), now);
        events.observers.retain(|key, _| self.targets.contains_key(key));
    }
}
