//! `opentelemetry-otlp`'s exporter, with a hook in place of its HTTP client.
//!
//! The exporter encodes what the SDK collected. The hook takes the request and sends nothing, so that
//! our queues deliver it with each exporter's own protocol, credentials and retries.

use std::pin::pin;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{
    ExporterBuildError, MetricExporter, Protocol, RetryPolicy, WithExportConfig, WithHttpConfig,
};
use opentelemetry_sdk::error::OTelSdkError;
use opentelemetry_sdk::metrics::Temporality;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;

/// The builder wants an endpoint. Nothing connects to it.
const UNUSED_ENDPOINT: &str = "http://unused.invalid/";

pub struct OtlpExporter {
    exporter: MetricExporter,
    requests: Receiver<Bytes>,
}

impl OtlpExporter {
    /// The builder takes what is not set here from the `OTEL_EXPORTER_OTLP_*` variables, which are meant
    /// for the real backend. That leaves the headers, which the hook discards, and the compression,
    /// which the crate ignores because it is built without its compression features.
    pub fn new() -> Result<Self, ExporterBuildError> {
        let (sender, requests) = mpsc::sync_channel(1);
        let exporter = MetricExporter::builder()
            .with_temporality(Temporality::Cumulative)
            .with_http()
            .with_http_client(Hook(sender))
            .with_endpoint(UNUSED_ENDPOINT)
            .with_protocol(Protocol::HttpBinary)
            .with_retry_policy(RetryPolicy::disabled())
            .build()?;
        Ok(Self { exporter, requests })
    }

    /// Returns the body of the export request, in protobuf.
    pub fn export(&self, metrics: &ResourceMetrics) -> Result<Bytes, OTelSdkError> {
        // The hook never waits, so one poll completes the export.
        let export = pin!(self.exporter.export(metrics));
        if let Poll::Ready(Err(error)) = export.poll(&mut Context::from_waker(Waker::noop())) {
            return Err(error);
        }
        self.requests.try_recv().map_err(|_| OTelSdkError::InternalFailure("no request was made".to_owned()))
    }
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
