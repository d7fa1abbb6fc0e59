//! The three encodings in which OTLP travels.

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};

use crate::net::{self, Body, header};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ContentType {
    Grpc,
    Protobuf,
    Json,
}

impl ContentType {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let media_type = header(headers, "content-type").split(';').next()?.trim().to_ascii_lowercase();
        match media_type.as_str() {
            "application/grpc" | "application/grpc+proto" => Some(Self::Grpc),
            "application/x-protobuf" | "application/protobuf" => Some(Self::Protobuf),
            "application/json" => Some(Self::Json),
            _ => None,
        }
    }

    pub fn respond(self, status: StatusCode, body: impl Into<Bytes>) -> Response<Body> {
        let media_type = match self {
            Self::Grpc => "application/grpc",
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        };
        net::respond(status, media_type, body)
    }
}
