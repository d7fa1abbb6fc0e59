//! Takes in OTLP requests, on any transport, within fixed bounds on memory and time.

mod content_type;
mod decoded_size;
mod fields;
mod json;
mod refusal;
mod split;
#[cfg(test)]
mod tests;

pub use refusal::Refusal;

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use tokio::time::timeout;

use crate::budget::{Pool, Reservation};
use crate::export::transport::{Signal, grpc_frame};
use crate::net::{Body, header};
use content_type::ContentType;
use refusal::Fault;

const READ_TIMEOUT: Duration = Duration::from_secs(10);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a request waits for room among the others, before its sender is told to come back.
const ROOM_TIMEOUT: Duration = Duration::from_secs(1);
/// Room for others beside one request of the largest size.
const SPARE_BYTES: usize = 4 << 20;
/// A request that would take more memory than this once decoded is handled in pieces.
const MAX_WHOLE_DECODED_BYTES: usize = 4 << 20;
const GRPC_PREFIX_BYTES: usize = 5;
/// The memory that one decoded request may take: this, or three times the limit on its bytes.
const MAX_DECODED_BYTES: usize = 24 << 20;

/// A whole request. It counts against the cap on all requests together until it is dropped.
#[derive(Debug)]
pub struct Received {
    signal: Signal,
    content_type: ContentType,
    /// Decompressed. Traces that came as JSON have been rewritten as protobuf.
    body: Bytes,
    max_decoded_bytes: usize,
    _reservation: Reservation,
}

impl Received {
    /// Passes on the traces, decoded and as protobuf for forwarding: whole and unchanged, or if they are many,
    /// a piece at a time. Either way the protobuf keeps the fields that are unknown to us.
    pub fn traces(&self, mut handle: impl FnMut(ExportTraceServiceRequest, Bytes)) -> Result<(), Refusal> {
        self.require(Signal::Traces)?;
        let mut pass_on = |protobuf: Bytes| {
            handle(decode(&protobuf, self.max_decoded_bytes)?, protobuf);
            Ok(())
        };
        let result = match decoded_size::of(&self.body, &fields::TRACES) {
            Ok(..=MAX_WHOLE_DECODED_BYTES) => pass_on(self.body.clone()),
            Ok(_) => split::split(&self.body, &mut |piece| pass_on(Bytes::copy_from_slice(piece))),
            Err(fault) => Err(fault),
        };
        result.map_err(|fault| fault.refusal(self.content_type))
    }

    /// For the demo's own backend. Unlike [`Self::traces`], it has no cap on the decoded size.
    pub fn metrics(&self) -> Result<ExportMetricsServiceRequest, Refusal> {
        self.require(Signal::Metrics)?;
        let decoded = match self.content_type {
            ContentType::Json => serde_json::from_slice(&self.body).map_err(Fault::malformed),
            ContentType::Grpc | ContentType::Protobuf => {
                Message::decode(self.body.clone()).map_err(Fault::malformed)
            }
        };
        decoded.map_err(|fault| fault.refusal(self.content_type))
    }

    pub fn accepted(&self) -> Response<Body> {
        let mut response = self
            .content_type
            .respond(StatusCode::OK, if self.content_type == ContentType::Json { "{}" } else { "" });
        if self.content_type == ContentType::Grpc {
            let ok = (HeaderName::from_static("grpc-status"), HeaderValue::from_static("0"));
            *response.body_mut() =
                Body::new(grpc_frame(&[], false)).with_trailers(HeaderMap::from_iter([ok]));
        }
        response
    }

    fn require(&self, signal: Signal) -> Result<(), Refusal> {
        if signal == self.signal { Ok(()) } else { Err(Fault::WrongSignal.refusal(self.content_type)) }
    }
}

/// `max_bytes` holds both before and after decompression.
pub async fn read(request: Request<Incoming>, max_bytes: usize) -> Result<Received, Refusal> {
    let (head, mut body) = request.into_parts();
    let result = timeout(READ_TIMEOUT, take(&head, &mut body, max_bytes)).await.unwrap_or(Err(Fault::Slow));
    if result.is_err() && head.version != Version::HTTP_2 {
        // Closing a socket with unread data resets it, and the sender would never see why it was refused.
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::task::spawn_local(timeout(DISCARD_TIMEOUT, discard));
    }
    result.map_err(|fault| fault.refusal(ContentType::of(&head.headers).unwrap_or(ContentType::Json)))
}

/// Decodes a saved request.
pub fn decode_traces(bytes: &[u8], json: bool) -> Result<ExportTraceServiceRequest, Refusal> {
    if !json {
        return decode(bytes, MAX_DECODED_BYTES).map_err(|fault| fault.refusal(ContentType::Protobuf));
    }
    json::to_protobuf(bytes, &fields::TRACES, MAX_DECODED_BYTES)
        .and_then(|protobuf| decode(&protobuf, MAX_DECODED_BYTES))
        .map_err(|fault| fault.refusal(ContentType::Json))
}

fn decode(protobuf: &[u8], max_bytes: usize) -> Result<ExportTraceServiceRequest, Fault> {
    if decoded_size::of(protobuf, &fields::TRACES)? > max_bytes {
        return Err(Fault::TooLarge);
    }
    Message::decode(protobuf).map_err(Fault::malformed)
}

async fn take(head: &Parts, body: &mut Incoming, max_bytes: usize) -> Result<Received, Fault> {
    let (signal, content_type) = route(head)?;
    let encoding = header(
        &head.headers,
        if content_type == ContentType::Grpc { "grpc-encoding" } else { "content-encoding" },
    );
    let mut gzip = match encoding.to_ascii_lowercase().as_str() {
        "" | "identity" => false,
        "gzip" => true,
        _ => return Err(Fault::Encoding),
    };
    let reservation = Reservation::new(Pool::Spans, max_bytes.saturating_add(SPARE_BYTES));
    let prefix = if content_type == ContentType::Grpc { GRPC_PREFIX_BYTES } else { 0 };
    let collecting = collect(body, max_bytes.saturating_add(prefix), &reservation);
    let mut bytes = reservation.unless_shed(collecting).await.map_err(|_| Fault::Busy)??;
    if content_type == ContentType::Grpc {
        (bytes, gzip) = unframe(&bytes)?;
    }
    if gzip {
        bytes = inflate(&bytes, max_bytes)?.into();
    }
    if content_type == ContentType::Json && signal == Signal::Traces {
        bytes = json::to_protobuf(&bytes, &fields::TRACES, max_bytes)?.into();
    }
    make_room(&reservation, bytes.len()).await?;
    let max_decoded_bytes = MAX_DECODED_BYTES.max(max_bytes.saturating_mul(3));
    Ok(Received { signal, content_type, body: bytes, max_decoded_bytes, _reservation: reservation })
}

fn route(head: &Parts) -> Result<(Signal, ContentType), Fault> {
    let path = head.uri.path().trim_end_matches('/');
    let signal = [Signal::Traces, Signal::Metrics]
        .into_iter()
        .find(|signal| path == signal.http_path() || path == signal.grpc_path());
    let signal = match signal {
        Some(signal) => signal,
        // vLLM posts to its endpoint as it was typed.
        None if path.is_empty() => Signal::Traces,
        None => return Err(Fault::Path),
    };
    if head.method != Method::POST {
        return Err(Fault::Method);
    }
    Ok((signal, ContentType::of(&head.headers).ok_or(Fault::ContentType)?))
}

async fn collect(body: &mut Incoming, max_bytes: usize, reservation: &Reservation) -> Result<Bytes, Fault> {
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(Fault::TooLarge);
    }
    let announced = body.size_hint().lower() as usize;
    make_room(reservation, announced).await?;
    let mut bytes = Vec::with_capacity(announced);
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(Fault::malformed)?.into_data().unwrap_or_default();
        if bytes.len() + data.len() > max_bytes {
            return Err(Fault::TooLarge);
        }
        make_room(reservation, bytes.len() + data.len()).await?;
        bytes.extend_from_slice(&data);
    }
    Ok(bytes.into())
}

async fn make_room(reservation: &Reservation, bytes: usize) -> Result<(), Fault> {
    match timeout(ROOM_TIMEOUT, reservation.grow_to(bytes)).await {
        Ok(Ok(())) => Ok(()),
        _ => Err(Fault::Busy),
    }
}

/// The one message of a gRPC call, and whether it is compressed.
fn unframe(bytes: &Bytes) -> Result<(Bytes, bool), Fault> {
    match bytes.split_first_chunk::<GRPC_PREFIX_BYTES>() {
        Some((&[compressed @ 0..=1, ref length @ ..], message))
            if u32::from_be_bytes(*length) as usize == message.len() =>
        {
            Ok((bytes.slice(GRPC_PREFIX_BYTES..), compressed == 1))
        }
        _ => Err(Fault::malformed("it is not one whole gRPC message")),
    }
}

fn inflate(compressed: &[u8], max_bytes: usize) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(compressed).take((max_bytes as u64).saturating_add(1));
    if decoder.read_to_end(&mut plain).map_err(Fault::malformed)? > max_bytes {
        return Err(Fault::TooLarge);
    }
    Ok(plain)
}
