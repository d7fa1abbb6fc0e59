//! Takes spans in: their requests go to the targets, and they themselves on to a trace backend.

use std::rc::Rc;

use tokio::net::TcpListener;

use super::shared::Shared;
use crate::model::clock;
use crate::model::drops::DropReason;
use crate::spans::port::{self, Arrival};

pub async fn listen(shared: Rc<Shared>, listener: TcpListener) {
    let limits = shared.settings(|settings| settings.limits.clone());
    port::listen(listener, limits, move |arrival| handle_arrival(&shared, arrival)).await;
}

fn handle_arrival(shared: &Shared, arrival: Arrival) {
    match arrival {
        Arrival::Spans { decoded, protobuf, sender } => {
            let scopes = decoded.resource_spans.iter().flat_map(|resource| &resource.scope_spans);
            let spans = scopes.map(|scope| scope.spans.len() as u64).sum();
            shared.pipeline.borrow_mut().exporters.forward_spans(&protobuf, spans, clock::now());
            let requests = shared.pipeline.borrow_mut().assemble_spans(&decoded, clock::now());
            shared.add_requests(&requests, Some(sender));
        }
        Arrival::Refused(refusal) => shared.pipeline.borrow_mut().handle_refused_spans(&refusal),
        Arrival::Displaced => shared.count_drop(DropReason::TooManyConnections, 1),
    }
}
