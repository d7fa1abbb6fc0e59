//! Takes spans in: their requests go to the targets, and they themselves on to a trace backend.

use std::net::IpAddr;
use std::rc::Rc;

use bytes::Bytes;
use tokio::net::TcpListener;
use tracing::warn;

use super::deliver::Link;
use super::shared::Shared;
use crate::export::transport::{Outcome, Payload, Signal};
use crate::export::{Batch, Queue};
use crate::model::RequestRecord;
use crate::model::clock;
use crate::model::drops::DropReason;
use crate::spans::assemble::Assembler;
use crate::spans::port::{self, Arrival};

const MAX_FORWARD_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Spans {
    /// Made from the settings when spans first come.
    pub assembler: Option<Assembler>,
    pub forwarding: Queue,
    next_sequence: u64,
    last_refusal: &'static str,
}

pub async fn listen(shared: Rc<Shared>, listener: TcpListener) {
    let limits = shared.settings(|settings| settings.limits.clone());
    port::listen(listener, limits, move |arrival| take(&shared, arrival)).await;
}

fn take(shared: &Shared, arrival: Arrival) {
    match arrival {
        Arrival::Spans { decoded, protobuf, sender } => {
            let scopes = decoded.resource_spans.iter().flat_map(|resource| &resource.scope_spans);
            queue_for_forwarding(shared, &protobuf, scopes.map(|scope| scope.spans.len() as u64).sum());
            assemble(shared, Some(sender), |assembler| assembler.push(&decoded, clock::now()));
        }
        Arrival::Refused(refusal) => {
            if std::mem::replace(&mut shared.spans.borrow_mut().last_refusal, refusal.reason())
                != refusal.reason()
            {
                warn!("spans.listen refused a request: {refusal}");
            }
            shared.count_drop(DropReason::SpanRequestRefused, 1);
        }
        Arrival::Displaced => shared.count_drop(DropReason::TooManyConnections, 1),
    }
}

/// Gives up on spans whose partners have not come.
pub fn expire(shared: &Shared) {
    if shared.spans.borrow().assembler.is_some() {
        assemble(shared, None, |assembler| assembler.expire(clock::now()));
    }
}

fn assemble(
    shared: &Shared,
    sender: Option<IpAddr>,
    step: impl FnOnce(&mut Assembler) -> Vec<RequestRecord>,
) {
    let (mut state, mut pipeline) = (shared.spans.borrow_mut(), shared.pipeline.borrow_mut());
    let setup = pipeline.setup();
    let assembler =
        state.assembler.get_or_insert_with(|| port::assembler(&setup.catalog, &setup.settings.limits));
    for request in step(assembler) {
        let target = pipeline.add_request(&request, sender, clock::now());
        if let Some((log, target)) = shared.stats_log.borrow_mut().as_mut().zip(target) {
            log.request(target, &request);
        }
    }
    assembler.take_dropped().iter().for_each(|(reason, spans)| pipeline.count_drop(reason, spans));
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
