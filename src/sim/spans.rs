//! Finished requests as the spans that vLLM sends.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};

use crate::model::time::SECOND;
use crate::model::{Nanos, RequestRecord};

/// One `llm_request` span for each request. Like the real ones, they do not name the model.
pub fn trace_request(requests: &[RequestRecord]) -> ExportTraceServiceRequest {
    let service = attribute("service.name", Value::StringValue("vllm".into()));
    let scope_spans = ScopeSpans {
        scope: Some(InstrumentationScope { name: "vllm.tracing.otel".into(), ..Default::default() }),
        spans: requests.iter().map(span).collect(),
        ..Default::default()
    };
    let resource_spans = ResourceSpans {
        resource: Some(Resource { attributes: vec![service], ..Default::default() }),
        scope_spans: vec![scope_spans],
        ..Default::default()
    };
    ExportTraceServiceRequest { resource_spans: vec![resource_spans] }
}

fn span(request: &RequestRecord) -> Span {
    let tokens = |count: u64| Value::IntValue(i64::try_from(count).unwrap_or(i64::MAX));
    let decode = request.ttft.map(|ttft| request.duration - ttft);
    let id = format!("cmpl-{:016x}", u64::from_be_bytes(request.span_id));
    let attributes = [
        ("gen_ai.latency.time_to_first_token", request.ttft.map(Value::DoubleValue)),
        ("gen_ai.latency.e2e", Some(Value::DoubleValue(request.duration))),
        ("gen_ai.usage.prompt_tokens", request.input_tokens.map(tokens)),
        ("gen_ai.usage.completion_tokens", request.output_tokens.map(tokens)),
        ("gen_ai.latency.time_in_model_decode", decode.map(Value::DoubleValue)),
        ("gen_ai.request.id", Some(Value::StringValue(id))),
        ("gen_ai.request.n", Some(Value::IntValue(1))),
    ];
    Span {
        trace_id: request.trace_id.to_vec(),
        span_id: request.span_id.to_vec(),
        name: "llm_request".into(),
        kind: SpanKind::Server.into(),
        start_time_unix_nano: request.start,
        end_time_unix_nano: request.start.saturating_add((request.duration * SECOND as f64).round() as Nanos),
        attributes: attributes.into_iter().filter_map(|(key, value)| Some(attribute(key, value?))).collect(),
        ..Default::default()
    }
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}
