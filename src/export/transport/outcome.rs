//! What came of an attempt, in words that are safe to log.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceResponse;
use prost::Message;

use crate::model::text::Printable;
use crate::net::{self, Peer};

const MAX_QUOTED_CHARS: usize = 300;

pub(super) const CHECK_CREDENTIALS: &str =
    "check the credentials in headers, header_files or bearer_token_file";
pub(super) const SEND_LESS: &str = "lower max_request_bytes or max_request_points";
pub(super) const TRY_GRPC: &str = "if this is a gRPC port (usually 4317), set protocol: grpc";
pub(super) const TRY_HTTP: &str = "if this is an OTLP/HTTP port (usually 4318), set protocol: http/protobuf";

/// Its texts are printable and free of secrets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Accepted,
    /// Never to be sent again. With nothing rejected, the message is a warning.
    Partial {
        rejected: u64,
        message: String,
    },
    Retry {
        cause: String,
        after: Option<Duration>,
    },
    Rejected {
        cause: String,
    },
}

impl Outcome {
    /// Whether the request is never to be sent again.
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Retry { .. })
    }

    /// How many of a request's points or spans were refused for good.
    pub fn rejected_of(&self, items: u64) -> u64 {
        match self {
            Self::Accepted | Self::Retry { .. } => 0,
            Self::Partial { rejected, .. } => items.min(*rejected),
            Self::Rejected { .. } => items,
        }
    }

    /// No verdict came. `other_protocol` is the advice for a peer that seems not to speak ours.
    pub(super) fn unanswered(error: &net::Error, peer: &Peer, other_protocol: &str) -> Self {
        let cause = match error {
            net::Error::Dropped(detail) | net::Error::Protocol(detail) => {
                let tls = if peer.url().is_tls() { "" } else { "; if it takes TLS, use https://" };
                format!("the backend gave no usable answer ({detail}); {other_protocol}{tls}")
            }
            other => other.to_string(),
        };
        Self::Retry { cause, after: None }
    }

    pub(super) fn success(rejected: i64, message: &str, peer: &Peer) -> Self {
        match u64::try_from(rejected).unwrap_or(0) {
            0 if message.is_empty() => Self::Accepted,
            rejected => Self::Partial { rejected, message: quote(message, peer) },
        }
    }

    /// The responses for metrics and for traces are the same on the wire.
    pub(super) fn from_protobuf(response: &[u8], peer: &Peer) -> Self {
        let response = ExportMetricsServiceResponse::decode(response).unwrap_or_default();
        let partial = response.partial_success.unwrap_or_default();
        Self::success(partial.rejected_data_points, &partial.error_message, peer)
    }
}

/// Joins a status, what the backend said about it and our advice, where there are any.
pub(super) fn cause(status: String, said: &str, remedy: &str, peer: &Peer) -> String {
    // A complaint about credentials may show them in a form that we would not recognise.
    let said = if remedy == CHECK_CREDENTIALS { String::new() } else { quote(said, peer) };
    let mut cause = status;
    if !said.is_empty() {
        cause = format!("{cause}: {said}");
    }
    if !remedy.is_empty() {
        cause = format!("{cause}; {remedy}");
    }
    cause
}

fn quote(said: &str, peer: &Peer) -> String {
    let short: String = peer.redact(said).trim().chars().take(MAX_QUOTED_CHARS).collect();
    Printable(&short).to_string()
}
