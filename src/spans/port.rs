//! The port that takes a server's spans.

use std::net::IpAddr;

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use tokio::net::TcpListener;

use crate::config::Limits;
use crate::net;
use crate::schema::Catalog;
use crate::spans::assemble::Assembler;
use crate::spans::receive::{self, Refusal};

pub enum Arrival {
    Spans {
        decoded: ExportTraceServiceRequest,
        protobuf: Bytes,
        sender: IpAddr,
    },
    Refused(Refusal),
    /// A connection made way for a newer one, at `limits.max_connections`.
    Displaced,
}

/// Serves until dropped.
pub async fn listen(listener: TcpListener, limits: Limits, handle: impl Fn(Arrival) + Clone + 'static) {
    let on_displaced = handle.clone();
    let handler = move |request, from: std::net::SocketAddr| {
        let handle = handle.clone();
        async move {
            let read = receive::read(request, limits.max_span_request_bytes).await;
            let spans = read.and_then(|received| {
                received.traces(|decoded, protobuf| {
                    handle(Arrival::Spans { decoded, protobuf, sender: from.ip() })
                })?;
                Ok(received.accepted())
            });
            spans.unwrap_or_else(|refusal| {
                let response = refusal.response();
                handle(Arrival::Refused(refusal));
                response
            })
        }
    };
    net::serve(listener, limits.max_connections, move || on_displaced(Arrival::Displaced), handler).await;
}

/// An assembler that knows the spans of every server in the catalog.
pub fn assembler(catalog: &Catalog, limits: &Limits) -> Assembler {
    let rules =
        catalog.schemas().iter().filter_map(|schema| Some((schema.server.clone(), schema.spans.clone()?)));
    Assembler::new(rules.collect(), limits.max_held_spans)
}
