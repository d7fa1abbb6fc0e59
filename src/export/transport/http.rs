//! OTLP over HTTP, as protobuf or JSON.

use std::time::{Duration, SystemTime};

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use prost::Message;
use serde::Deserialize;
use tokio::time::Instant;

use super::outcome::{CHECK_CREDENTIALS, SEND_LESS, TRY_GRPC, cause, says_too_large};
use super::payload::Damaged;
use super::{Outcome, Payload, Signal, Transport, read, with_deadline};
use crate::config::Protocol;
use crate::net::{Body, Reply, header};

/// How VictoriaMetrics says, with status 400, what others say with 404.
const UNKNOWN_PATH: &str = "unsupported path requested";

pub async fn send(
    transport: &mut Transport,
    payload: &Payload,
    deadline: Instant,
) -> Result<Outcome, Damaged> {
    let payload = transport.encode(payload)?;
    let json = transport.protocol == Protocol::HttpJson;
    let content_type = if json { "application/json" } else { "application/x-protobuf" };
    let mut headers = vec![(CONTENT_TYPE, HeaderValue::from_static(content_type))];
    if payload.is_gzip() {
        headers.push((CONTENT_ENCODING, HeaderValue::from_static("gzip")));
    }
    let body = Body::new(payload.into_bytes());
    let mut reply =
        match with_deadline(deadline, transport.peer.send(Method::POST, None, &headers, body)).await {
            Ok(reply) => reply,
            Err(error) => return Ok(Outcome::unanswered(&error, &transport.peer, TRY_GRPC)),
        };
    // The status is the verdict: sending again what was accepted would count it twice.
    let body = read(&mut reply, deadline).await.unwrap_or_default();
    let outcome = classify(transport, &reply, &body);
    transport.peer.keep(reply);
    Ok(outcome)
}

fn classify(transport: &Transport, reply: &Reply, body: &[u8]) -> Outcome {
    let peer = &transport.peer;
    let content_type = header(&reply.headers, CONTENT_TYPE);
    let status = reply.status.as_u16();
    if content_type.starts_with("application/grpc") {
        return Outcome::Retry { cause: format!("the answer is gRPC; {TRY_GRPC}"), after: None };
    }
    let is_json = body.trim_ascii_start().starts_with(b"{");
    let json = if is_json { serde_json::from_slice::<Answer>(body).ok() } else { None };
    if reply.status.is_success()
        && body.trim_ascii_start().starts_with(b"<")
        && body.contains(&b'>')
        && !content_type.contains("protobuf")
    {
        let cause = "the answer is a web page, as from a login proxy; check the endpoint and its credentials";
        return Outcome::Retry { cause: cause.into(), after: None };
    }
    if reply.status.is_success() {
        return match json.map(|answer| answer.partial_success.unwrap_or_default()) {
            Some(partial) => {
                Outcome::success(partial.rejected(), &partial.error_message.unwrap_or_default(), peer)
            }
            None => Outcome::from_protobuf(body, peer),
        };
    }
    let said = match json.and_then(|answer| answer.message) {
        Some(message) => message,
        None if content_type.contains("html") => String::new(),
        None => match tonic_types::Status::decode(body) {
            Ok(status) if !status.message.is_empty() => status.message,
            _ => String::from_utf8_lossy(body).into_owned(),
        },
    };
    // Some backends answer 400 where the data is not at fault.
    let meaning = match status {
        400 if said.contains(UNKNOWN_PATH) => 404,
        400 if reply.is_unauthenticated() => 401,
        400 if header(&reply.headers, "x-amzn-errortype").contains("Throttling") => 429,
        _ => status,
    };
    let cause = cause(format!("HTTP status {status}"), &said, &remedy(transport, meaning), peer);
    if meaning == 400 && says_too_large(&said) {
        return Outcome::TooLarge { cause };
    }
    Outcome::of_status(meaning, cause, retry_after(&reply.headers))
}

fn remedy(transport: &Transport, status: u16) -> String {
    let path = transport.peer.url().expose().path();
    let suffix = transport.signal.http_path();
    match status {
        300..=399 => "redirects are not followed, so set the endpoint to the final address".to_owned(),
        401 | 403 => CHECK_CREDENTIALS.to_owned(),
        404 | 405 if path.matches(suffix).count() > 1 => {
            format!("the path has {suffix} twice, so leave it out of the endpoint")
        }
        404 | 405 if transport.signal == Signal::Metrics && path.ends_with(suffix) => format!(
            "check the endpoint, which gave the path {path}: end it in /opentelemetry for VictoriaMetrics, \
             or in /api/v1/otlp for Prometheus"
        ),
        404 | 405 => format!("check the endpoint: its path is {path}, and most backends want {suffix} last"),
        413 => SEND_LESS.to_owned(),
        415 => format!("check protocol and compression; {TRY_GRPC}"),
        _ => String::new(),
    }
}

/// Either a number of seconds or a date.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = header(headers, "retry-after").trim();
    match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds.min(f64::from(u32::MAX))).ok(),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

/// A success's or a failure's body, for any signal.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    #[serde(alias = "partial_success")]
    partial_success: Option<PartialSuccess>,
    message: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PartialSuccess {
    #[serde(alias = "rejected_data_points", alias = "rejectedSpans", alias = "rejected_spans")]
    #[serde(alias = "rejectedLogRecords", alias = "rejected_log_records")]
    rejected_data_points: Option<Count>,
    #[serde(alias = "error_message")]
    error_message: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Count {
    Number(i64),
    Text(String),
}

impl PartialSuccess {
    fn rejected(&self) -> i64 {
        match &self.rejected_data_points {
            Some(Count::Number(count)) => *count,
            Some(Count::Text(count)) => count.parse().unwrap_or(0),
            None => 0,
        }
    }
}
