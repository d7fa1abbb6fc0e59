//! Why a request was not taken, and how each transport says so.

use http::header::{ALLOW, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use prost::Message;
use tonic::Code;

use super::content_type::ContentType;
use crate::model::text::Printable;
use crate::net::Body;

const MAX_DETAIL_CHARS: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("no such path; send traces to /v1/traces, or by gRPC")]
    Path,
    #[error("this port does not take that signal; send it to your backend")]
    WrongSignal,
    #[error("OTLP is sent by POST")]
    Method,
    #[error("unknown Content-Type; use application/x-protobuf, application/json or gRPC")]
    ContentType,
    #[error("unknown compression; use gzip or none")]
    Encoding,
    #[error("the request is too large; send smaller batches, or raise limits.max_span_request_bytes")]
    TooLarge,
    #[error(
        "too many large requests at once; try again, or raise limits.max_span_request_bytes and limits.max_memory"
    )]
    Busy,
    #[error("the request's body came too slowly; send smaller batches")]
    Slow,
    #[error("the request is not valid OTLP ({0}); check the sender's protocol")]
    Malformed(String),
}

impl Fault {
    pub(super) fn malformed(why: impl ToString) -> Self {
        let why: String = why.to_string().chars().take(MAX_DETAIL_CHARS).collect();
        Self::Malformed(Printable(&why).to_string())
    }

    pub(super) fn refusal(self, content_type: ContentType) -> Refusal {
        Refusal { fault: self, content_type }
    }

    fn describe(&self) -> (&'static str, StatusCode, Code) {
        match self {
            Self::Path | Self::WrongSignal => ("wrong_path", StatusCode::NOT_FOUND, Code::Unimplemented),
            Self::Method => ("wrong_method", StatusCode::METHOD_NOT_ALLOWED, Code::Unimplemented),
            Self::ContentType | Self::Encoding => {
                ("unsupported", StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::Unimplemented)
            }
            Self::TooLarge => ("too_large", StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted),
            Self::Busy => ("busy", StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable),
            Self::Slow => ("timeout", StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded),
            Self::Malformed(_) => ("malformed", StatusCode::BAD_REQUEST, Code::InvalidArgument),
        }
    }
}

/// Its message is printable.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{fault}")]
pub struct Refusal {
    fault: Fault,
    content_type: ContentType,
}

impl Refusal {
    /// A value for a counter's attribute.
    pub fn reason(&self) -> &'static str {
        self.fault.describe().0
    }

    pub fn response(&self) -> Response<Body> {
        let (_, status, code) = self.fault.describe();
        let (message, number) = (self.to_string(), i32::from(code));
        let body = match self.content_type {
            ContentType::Grpc => return tonic::Status::new(code, message).into_http(),
            ContentType::Protobuf => {
                tonic_types::Status { code: number, message, details: Vec::new() }.encode_to_vec()
            }
            ContentType::Json => {
                serde_json::json!({"code": number, "message": message}).to_string().into_bytes()
            }
        };
        let mut response = self.content_type.respond(status, body);
        match self.fault {
            Fault::Busy => response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1")),
            Fault::Method => response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST")),
            _ => None,
        };
        response
    }
}
