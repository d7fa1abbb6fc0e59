//! `opentelemetry-otlp`'s exporter of metrics, whose requests come back to us.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use opentelemetry_otlp::{ExporterBuildError, MetricExporter};
use opentelemetry_sdk::error::OTelSdkError;
use opentelemetry_sdk::metrics::Temporality;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;

use crate::sidecar::hook;

pub struct OtlpExporter {
    exporter: MetricExporter,
    requests: hook::Requests,
}

impl OtlpExporter {
    pub fn new() -> Result<Self, ExporterBuildError> {
        let builder = MetricExporter::builder().with_temporality(Temporality::Cumulative).with_http();
        let (builder, requests) = hook::attach(builder);
        Ok(Self { exporter: builder.build()?, requests })
    }

    /// Returns the body of the export request, in protobuf.
    pub fn export(&self, metrics: &ResourceMetrics) -> Result<Bytes, OTelSdkError> {
        // The hook never waits, so one poll completes the export.
        let export = pin!(self.exporter.export(metrics));
        if let Poll::Ready(Err(error)) = export.poll(&mut Context::from_waker(Waker::noop())) {
            return Err(error);
        }
        self.requests.take()
    }
}
