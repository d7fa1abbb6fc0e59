//! Takes spans in: their requests go to the targets, and they themselves on to a trace backend.

use std::rc::Rc;

use bytes::Bytes;
use tokio::net::TcpListener;
use tracing::warn;

use super::deliver::Link;
use super::shared::Shared;
use crate::export::Batch;
use crate::export::transport::{Outcome, Payload, Signal};
use crate::model::clock;
use crate::model::drops::DropReason;
use crate::spans::port::{self, Arrival};

const MAX_FORWARD_BYTES: usize = 8 << 20;

pub async fn listen(shared: Rc<Shared>, listener: TcpListener) {
    let limits = shared.settings(|settings| settings.limits.clone());
    port::listen(listener, limits, move |arrival| handle_arrival(&shared, arrival)).await;
}

fn handle_arrival(shared: &Shared, arrival: Arrival) {
    match arrival {
        Arrival::Spans { decoded, protobuf, sender } => {
            let scopes = decoded.resource_spans.iter().flat_map(|resource| &resource.scope_spans);
            queue_for_forwarding(shared, &protobuf, scopes.map(|scope| scope.spans.len() as u64).sum());
            let requests = shared.pipeline.borrow_mut().assemble_spans(&decoded, clock::now());
            shared.add_requests(&requests, Some(sender));
        }
        Arrival::Refused(refusal) => shared.pipeline.borrow_mut().handle_refused_spans(&refusal),
        Arrival::Displaced => shared.count_drop(DropReason::TooManyConnections, 1),
    }
}

fn queue_for_forwarding(shared: &Shared, protobuf: &Bytes, items: u64) {
    let compression = shared.settings(|settings| Some(settings.spans.forward.as_ref()?.compression));
    let Some(compression) = compression.filter(|_| items > 0) else { return };
    let mut state = shared.spans.borrow_mut();
    let batch = Batch {
        sequence: state.next_sequence,
        time: clock::now(),
        items,
        payload: Payload::new(protobuf, compression),
    };
    state.next_sequence += 1;
    state.forwarding.push(batch);
    let shed = state.forwarding.shed(MAX_FORWARD_BYTES);
    shared.count_drop(DropReason::SpanQueueFull, shed.iter().map(|batch| batch.items).sum());
    shared.queued.notify_waiters();
}

pub async fn forward(shared: Rc<Shared>) {
    let (mut link, mut is_failing) = (Link::new(Signal::Traces), false);
    loop {
        let Some(batch) = shared.spans.borrow().forwarding.front().cloned() else {
            shared.queued.notified().await;
            continue;
        };
        let outcome = match shared.settings(|settings| settings.spans.forward.clone()) {
            Some(destination) => link.to(&destination).send(&batch.payload).await,
            None => Outcome::Rejected { cause: "it is gone from the settings".into() },
        };
        let (trouble, lost) = match &outcome {
            Outcome::Accepted => (None, 0),
            Outcome::Retry { cause, .. } => (Some(cause), 0),
            Outcome::Partial { rejected, message } => (Some(message), batch.items.min(*rejected)),
            Outcome::Rejected { cause } => (Some(cause), batch.items),
        };
        trouble.filter(|_| !is_failing).inspect(|trouble| warn!("spans.forward: {trouble}"));
        is_failing = trouble.is_some();
        shared.count_drop(DropReason::SpanRejected, lost);
        if let Outcome::Retry { after, .. } = outcome {
            link.pause(&shared, after).await;
        } else {
            link.backoff.reset();
            shared.spans.borrow_mut().forwarding.pop(batch.sequence);
            shared.progress.notify_waiters();
        }
    }
}
