//! Stands in for the HTTP client of `opentelemetry-otlp`'s exporters.
//!
//! An exporter encodes what the SDK gives it. The hook takes the request and sends nothing, so that our
//! queues deliver it with each backend's own protocol, credentials and retries.

use std::sync::mpsc::{self, Receiver, SyncSender};

use bytes::Bytes;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::error::OTelSdkError;

/// A builder wants an endpoint. Nothing connects to it.
const UNUSED_ENDPOINT: &str = "http://unused.invalid/";

/// The requests of one exporter, which must be taken one at a time.
pub struct Requests(Receiver<Bytes>);

impl Requests {
    /// The body of the request just made, in protobuf.
    pub fn take(&self) -> Result<Bytes, OTelSdkError> {
        self.0.try_recv().map_err(|_| OTelSdkError::InternalFailure("no request was made".to_owned()))
    }
}

/// A builder takes what is not set here from the `OTEL_EXPORTER_OTLP_*` variables, which are meant
/// for the real backend. That leaves the headers, which the hook discards, and the compression,
/// which the crate ignores because it is built without its compression features.
pub fn attach<Builder: WithHttpConfig + WithExportConfig>(builder: Builder) -> (Builder, Requests) {
    let (sender, requests) = mpsc::sync_channel(1);
    let builder = builder
        .with_http_client(Hook(sender))
        .with_endpoint(UNUSED_ENDPOINT)
        .with_protocol(Protocol::HttpBinary)
        .with_retry_policy(RetryPolicy::disabled());
    (builder, Requests(requests))
}

#[derive(Debug)]
struct Hook(SyncSender<Bytes>);

#[async_trait::async_trait]
impl HttpClient for Hook {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        self.0.try_send(request.into_body())?;
        Ok(http::Response::default())
    }
}
