//! OTLP over gRPC. One unary call needs no more than HTTP/2, and this way a payload is compressed once.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::percent_decode;
use prost::Message;
use tokio::time::Instant;
use tonic::Code;
use tonic_types::pb::RetryInfo;

use super::http::retry_after;
use super::outcome::{CHECK_CREDENTIALS, SEND_LESS, TRY_HTTP, cause, says_too_large};
use super::payload::Damaged;
use super::{MAX_RESPONSE_BYTES, Outcome, Payload, Transport, read, with_deadline};
use crate::net::{self, Body, Peer, Reply, header};

const PREFIX_BYTES: usize = 5;

/// A message behind gRPC's prefix: whether it is compressed, and its length.
pub fn frame(message: &[u8], compressed: bool) -> Vec<u8> {
    let length = u32::try_from(message.len()).unwrap_or(u32::MAX);
    [&[u8::from(compressed)][..], &length.to_be_bytes(), message].concat()
}

pub async fn send(
    transport: &mut Transport,
    payload: &Payload,
    deadline: Instant,
) -> Result<Outcome, Damaged> {
    let payload = transport.encode(payload)?;
    let mut headers = vec![
        (CONTENT_TYPE, HeaderValue::from_static("application/grpc")),
        (TE, HeaderValue::from_static("trailers")),
    ];
    if let Ok(timeout) = HeaderValue::try_from(format!("{}m", transport.timeout.as_millis())) {
        headers.push((HeaderName::from_static("grpc-timeout"), timeout));
    }
    if payload.is_gzip() {
        headers.push((HeaderName::from_static("grpc-encoding"), HeaderValue::from_static("gzip")));
    }
    let body = Body::new(frame(payload.stored(), payload.is_gzip()));
    let path = transport.signal.grpc_path();
    let peer = &mut transport.peer;
    let mut reply = match with_deadline(deadline, peer.send(Method::POST, Some(path), &headers, body)).await {
        Ok(reply) => reply,
        Err(error) => return Ok(Outcome::unanswered(&error, peer, TRY_HTTP)),
    };
    let body = read(&mut reply, deadline).await;
    let outcome = classify(&reply, body, peer);
    peer.keep(reply);
    Ok(outcome)
}

fn classify(reply: &Reply, body: Result<Vec<u8>, net::Error>, peer: &Peer) -> Outcome {
    // A failure may come with the head, and no body at all.
    let verdict = [&reply.trailers, &reply.headers]
        .into_iter()
        .find_map(|fields| Some((Code::from_bytes(fields.get("grpc-status")?.as_bytes()), fields)));
    let is_grpc =
        reply.status == 200 && header(&reply.headers, "content-type").starts_with("application/grpc");
    match (verdict, body) {
        (Some((Code::Ok, _)), body) => {
            let message = body.ok().and_then(|body| Some(body.get(PREFIX_BYTES..)?.to_vec()));
            let message = message.map(Payload::from_stored);
            let message =
                message.and_then(|message| message.decompressed_within(MAX_RESPONSE_BYTES as u64).ok());
            message.map_or(Outcome::Accepted, |message| Outcome::from_protobuf(message.stored(), peer))
        }
        (Some((code, fields)), _) => failure(code, fields, peer),
        (None, _) if !is_grpc => not_grpc(reply),
        (None, Err(net::Error::TooLarge)) => {
            Outcome::Failed { cause: "the backend's answer is too large; check the endpoint".to_owned() }
        }
        (None, Err(error)) => Outcome::Unconfirmed { cause: error.to_string(), after: None },
        (None, Ok(_)) => {
            let cause = "the answer has no gRPC status; check that any proxy on the way passes trailers";
            Outcome::Failed { cause: cause.to_owned() }
        }
    }
}

/// Reads the fields itself: `tonic::Status::from_header_map` panics on details that are not base64.
fn failure(code: Code, fields: &HeaderMap, peer: &Peer) -> Outcome {
    let said = fields.get("grpc-message").map(HeaderValue::as_bytes).unwrap_or_default();
    let said = percent_decode(said).decode_utf8_lossy();
    let after = retry_info(fields);
    let cause = |remedy| cause(format!("gRPC status {code:?}"), &said, remedy, peer);
    match code {
        Code::ResourceExhausted if after.is_none() && is_about_size(&said) => {
            Outcome::TooLarge { cause: cause(SEND_LESS) }
        }
        Code::OutOfRange | Code::InvalidArgument if says_too_large(&said) => {
            Outcome::TooLarge { cause: cause(SEND_LESS) }
        }
        Code::Unavailable | Code::ResourceExhausted | Code::NotFound => {
            Outcome::Retry { cause: cause(""), after }
        }
        Code::Unauthenticated | Code::PermissionDenied => {
            Outcome::Retry { cause: cause(CHECK_CREDENTIALS), after }
        }
        Code::Unimplemented => Outcome::Retry {
            cause: cause("check that the backend takes this signal and this compression"),
            after,
        },
        Code::Cancelled | Code::DeadlineExceeded | Code::Aborted | Code::OutOfRange | Code::DataLoss => {
            Outcome::Unconfirmed { cause: cause(""), after }
        }
        Code::Internal | Code::Unknown => Outcome::Failed { cause: cause("") },
        _ => Outcome::Rejected { cause: cause("") },
    }
}

/// `RESOURCE_EXHAUSTED` stands both for a message that is too large and for a quota that is used up.
fn is_about_size(said: &str) -> bool {
    let said = said.to_ascii_lowercase();
    said.is_empty() || ["large", "size", "too big", "too long"].iter().any(|word| said.contains(word))
}

fn retry_info(fields: &HeaderMap) -> Option<Duration> {
    let details = header(fields, "grpc-status-details-bin").trim_end_matches('=');
    let status = tonic_types::Status::decode(BASE64_STANDARD_NO_PAD.decode(details).ok()?.as_slice()).ok()?;
    let info = status.details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let delay = RetryInfo::decode(info.value.as_slice()).ok()?.retry_delay.unwrap_or_default();
    Some(Duration::try_from(delay).unwrap_or_default())
}

/// A plain HTTP answer, from a gateway or the wrong port.
fn not_grpc(reply: &Reply) -> Outcome {
    let status = reply.status.as_u16();
    let cause = match status {
        401 | 403 => format!("HTTP status {status}; {CHECK_CREDENTIALS}"),
        413 => format!("HTTP status {status}; {SEND_LESS}"),
        429 | 502..=504 => format!("HTTP status {status}"),
        _ => format!("HTTP status {status} and no gRPC answer; {TRY_HTTP}"),
    };
    match Outcome::of_status(status, cause, retry_after(&reply.headers)) {
        // Whatever answered does not speak gRPC, so it has not read the points.
        Outcome::Rejected { cause } => Outcome::Retry { cause, after: None },
        outcome => outcome,
    }
}
