//! Takes an event through the SDK's logger and `opentelemetry-otlp`, to the bytes of an export request.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use opentelemetry::logs::{AnyValue, LogRecord, Logger, LoggerProvider};
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::LogExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use serde_json::{Map, Value};

use super::event::Event;
use crate::model::{Attributes, Nanos};
use crate::sidecar::hook;

#[derive(Debug, thiserror::Error)]
pub enum EncodeError {
    #[error(transparent)]
    Build(#[from] opentelemetry_otlp::ExporterBuildError),
    #[error(transparent)]
    Sdk(#[from] opentelemetry_sdk::error::OTelSdkError),
}

/// A provider has one resource and each target has its own, so every event gets a provider. Events are rare.
pub fn encode(event: Event, resource: &Attributes, time: Nanos) -> Result<Bytes, EncodeError> {
    let (exporter, requests) = hook::attach(LogExporter::builder().with_http());
    let resource = Resource::builder_empty().with_attributes(resource.iter().map(typed)).build();
    let provider =
        SdkLoggerProvider::builder().with_resource(resource).with_simple_exporter(exporter.build()?).build();
    let logger = provider.logger("infertap");

    let mut record = logger.create_log_record();
    let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(time);
    record.set_event_name(event.name);
    record.set_timestamp(time);
    record.set_observed_timestamp(time);
    record.set_severity_number(event.severity);
    record.set_severity_text(event.severity.name());
    record.set_body(event.body.into());
    if let Value::Object(attributes) = event.attributes {
        record.add_attributes(entries(attributes));
    }
    logger.emit(record);
    Ok(requests.take()?)
}

/// The port is a number here as in the metrics, so that a backend sees one resource.
fn typed((key, value): (&str, &str)) -> KeyValue {
    match value.parse::<i64>() {
        Ok(port) if key == "server.port" => KeyValue::new("server.port", port),
        _ => KeyValue::new(key.to_owned(), value.to_owned()),
    }
}

fn entries(object: Map<String, Value>) -> impl Iterator<Item = (Key, AnyValue)> {
    object.into_iter().filter_map(|(key, value)| Some((key.into(), any_value(value)?)))
}

fn any_value(value: Value) -> Option<AnyValue> {
    match value {
        Value::Null => None,
        Value::Bool(flag) => Some(flag.into()),
        Value::Number(number) => number.as_i64().map(AnyValue::Int).or(number.as_f64().map(AnyValue::Double)),
        Value::String(text) => Some(text.into()),
        Value::Array(items) => {
            Some(AnyValue::ListAny(Box::new(items.into_iter().filter_map(any_value).collect())))
        }
        Value::Object(object) => Some(AnyValue::Map(Box::new(entries(object).collect()))),
    }
}
