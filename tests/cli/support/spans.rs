//! Spans as vLLM sends them.

use std::time::SystemTime;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;

use super::server::SECONDS;

/// Field 99, which no release of OTLP has, with the value 1.
const UNKNOWN_FIELD: [u8; 3] = [0x98, 0x06, 0x01];

/// An export request with one span, of a request that ends now.
pub fn just_finished() -> Vec<u8> {
    let end = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let value = Some(AnyValue { value: Some(Value::DoubleValue(SECONDS)) });
    let span = Span {
        trace_id: vec![1; 16],
        span_id: vec![2; 8],
        name: "llm_request".into(),
        start_time_unix_nano: end - (SECONDS * 1e9) as u64,
        end_time_unix_nano: end,
        attributes: vec![KeyValue { key: "gen_ai.latency.e2e".into(), value, ..KeyValue::default() }],
        ..Span::default()
    };
    let scope_spans = vec![ScopeSpans { spans: vec![span], ..ScopeSpans::default() }];
    let resource_spans = vec![ResourceSpans { scope_spans, ..ResourceSpans::default() }];
    [ExportTraceServiceRequest { resource_spans }.encode_to_vec(), UNKNOWN_FIELD.into()].concat()
}
