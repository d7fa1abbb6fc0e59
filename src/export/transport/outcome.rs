//! What came of an attempt, in words that are safe to log.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceResponse;
use prost::Message;

use crate::model::text::Printable;
use crate::net::{self, Peer};

const MAX_QUOTED_CHARS: usize = 300;

pub(super) const CHECK_CREDENTIALS: &str =
    "check the credentials in auth, headers, header_files or bearer_token_file, and their permissions";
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
    /// Nothing was stored, and the data is not at fault: the backend is down or busy, or the answer was
    /// about the gateway or the credentials.
    Retry {
        cause: String,
        after: Option<Duration>,
    },
    /// No verdict came, so it may have been stored. It is sent again, unchanged.
    Unconfirmed {
        cause: String,
        after: Option<Duration>,
    },
    /// Nothing was stored, and smaller requests may be.
    TooLarge {
        cause: String,
    },
    /// The backend failed, perhaps after storing it. Never to be sent again.
    Failed {
        cause: String,
    },
    /// The backend has judged the data. Never to be sent again.
    Rejected {
        cause: String,
    },
}

/// How servers say that a whole request is too large, when their status does not: Go's HTTP server and the
/// Collector, proxies, grpc-go and tonic.
const TOO_LARGE: &[&str] =
    &["body too large", "entity too large", "message larger than max", "message length too large"];

pub(super) fn says_too_large(said: &str) -> bool {
    let said = said.to_ascii_lowercase();
    TOO_LARGE.iter().any(|phrase| said.contains(phrase))
}

impl Outcome {
    /// Its error or warning.
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Accepted => None,
            Self::Partial { message, .. } => Some(message),
            Self::Retry { cause, .. }
            | Self::Unconfirmed { cause, .. }
            | Self::TooLarge { cause }
            | Self::Failed { cause }
            | Self::Rejected { cause } => Some(cause),
        }
    }

    /// For a status that is not a success, from a backend or from a gateway before it.
    pub(super) fn of_status(status: u16, cause: String, after: Option<Duration>) -> Self {
        match status {
            413 => Self::TooLarge { cause },
            502 | 504 => Self::Unconfirmed { cause, after },
            429 | 503 => Self::Retry { cause, after },
            // About the address, the credentials, the account or the protocol. No one has read the points.
            300..=399 | 401..=408 | 410 | 411 | 414 | 415 | 421 | 425 | 426 | 431 | 501 | 505 | 511 => {
                Self::Retry { cause, after }
            }
            500.. => Self::Failed { cause },
            _ => Self::Rejected { cause },
        }
    }

    /// How many of a request's points or spans are lost, if it is not sent again.
    pub fn rejected_of(&self, items: u64) -> u64 {
        match self {
            Self::Accepted | Self::Retry { .. } | Self::Unconfirmed { .. } => 0,
            Self::Partial { rejected, .. } => items.min(*rejected),
            Self::TooLarge { .. } | Self::Failed { .. } | Self::Rejected { .. } => items,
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
        match error {
            net::Error::Dropped(_) | net::Error::Protocol(_) | net::Error::Timeout => {
                Self::Unconfirmed { cause, after: None }
            }
            _ => Self::Retry { cause, after: None },
        }
    }

    pub(super) fn success(rejected: i64, message: &str, peer: &Peer) -> Self {
        match u64::try_from(rejected).unwrap_or(0) {
            0 if message.is_empty() => Self::Accepted,
            rejected => Self::Partial { rejected, message: quote(message, peer) },
        }
    }

    /// The responses for all signals are the same on the wire.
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

/// Our messages read "cause; remedy", so the backend's semicolons become commas, or its words would pass for advice.
fn quote(said: &str, peer: &Peer) -> String {
    let short: String = peer.redact(said).trim().chars().take(MAX_QUOTED_CHARS).collect();
    Printable(&short.replace("; ", ", ")).to_string()
}
