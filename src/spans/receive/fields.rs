//! The fields of an OTLP trace request, for walking one without building it.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1 as common;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;

use Kind::{Base64, Double, Enum, Fixed32, Fixed64, Hex, Message, Text, Varint};

/// The most fields that a message has.
pub const MAX_FIELDS: usize = 16;

pub struct MessageType {
    /// Of the decoded struct.
    pub size: usize,
    pub fields: &'static [Field],
}

#[derive(Clone, Copy)]
pub struct Field {
    pub tag: u32,
    /// In JSON.
    pub name: &'static str,
    pub kind: Kind,
    pub repeated: bool,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Message(&'static MessageType),
    Text,
    Hex,
    Base64,
    Varint,
    /// With the number for each name, which some senders write in its place.
    Enum(fn(&str) -> Option<i32>),
    Fixed32,
    Fixed64,
    Double,
}

const fn message_type<T>(fields: &'static [Field]) -> MessageType {
    assert!(fields.len() <= MAX_FIELDS);
    MessageType { size: size_of::<T>(), fields }
}

pub const fn one(tag: u32, name: &'static str, kind: Kind) -> Field {
    Field { tag, name, kind, repeated: false }
}

const fn many(tag: u32, name: &'static str, kind: Kind) -> Field {
    Field { tag, name, kind, repeated: true }
}

fn span_kind(name: &str) -> Option<i32> {
    trace::span::SpanKind::from_str_name(name).map(i32::from)
}

fn status_code(name: &str) -> Option<i32> {
    trace::status::StatusCode::from_str_name(name).map(i32::from)
}

pub static TRACES: MessageType =
    message_type::<ExportTraceServiceRequest>(&[many(1, "resourceSpans", Message(&RESOURCE_SPANS))]);
static RESOURCE_SPANS: MessageType = message_type::<trace::ResourceSpans>(&[
    one(1, "resource", Message(&RESOURCE)),
    many(2, "scopeSpans", Message(&SCOPE_SPANS)),
    one(3, "schemaUrl", Text),
]);
static SCOPE_SPANS: MessageType = message_type::<trace::ScopeSpans>(&[
    one(1, "scope", Message(&SCOPE)),
    many(2, "spans", Message(&SPAN)),
    one(3, "schemaUrl", Text),
]);
static SPAN: MessageType = message_type::<trace::Span>(&[
    one(1, "traceId", Hex),
    one(2, "spanId", Hex),
    one(3, "traceState", Text),
    one(4, "parentSpanId", Hex),
    one(5, "name", Text),
    one(6, "kind", Enum(span_kind)),
    one(7, "startTimeUnixNano", Fixed64),
    one(8, "endTimeUnixNano", Fixed64),
    many(9, "attributes", Message(&KEY_VALUE)),
    one(10, "droppedAttributesCount", Varint),
    many(11, "events", Message(&EVENT)),
    one(12, "droppedEventsCount", Varint),
    many(13, "links", Message(&LINK)),
    one(14, "droppedLinksCount", Varint),
    one(15, "status", Message(&STATUS)),
    one(16, "flags", Fixed32),
]);
static EVENT: MessageType = message_type::<trace::span::Event>(&[
    one(1, "timeUnixNano", Fixed64),
    one(2, "name", Text),
    many(3, "attributes", Message(&KEY_VALUE)),
    one(4, "droppedAttributesCount", Varint),
]);
static LINK: MessageType = message_type::<trace::span::Link>(&[
    one(1, "traceId", Hex),
    one(2, "spanId", Hex),
    one(3, "traceState", Text),
    many(4, "attributes", Message(&KEY_VALUE)),
    one(5, "droppedAttributesCount", Varint),
    one(6, "flags", Fixed32),
]);
static STATUS: MessageType =
    message_type::<trace::Status>(&[one(2, "message", Text), one(3, "code", Enum(status_code))]);
static RESOURCE: MessageType = message_type::<Resource>(&[
    many(1, "attributes", Message(&KEY_VALUE)),
    one(2, "droppedAttributesCount", Varint),
    many(3, "entityRefs", Message(&ENTITY)),
]);
static ENTITY: MessageType = message_type::<common::EntityRef>(&[
    one(1, "schemaUrl", Text),
    one(2, "type", Text),
    many(3, "idKeys", Text),
    many(4, "descriptionKeys", Text),
]);
static SCOPE: MessageType = message_type::<common::InstrumentationScope>(&[
    one(1, "name", Text),
    one(2, "version", Text),
    many(3, "attributes", Message(&KEY_VALUE)),
    one(4, "droppedAttributesCount", Varint),
]);
static KEY_VALUE: MessageType =
    message_type::<common::KeyValue>(&[one(1, "key", Text), one(2, "value", Message(&ANY_VALUE))]);
static ANY_VALUE: MessageType = message_type::<common::AnyValue>(&[
    one(1, "stringValue", Text),
    one(2, "boolValue", Varint),
    one(3, "intValue", Varint),
    one(4, "doubleValue", Double),
    one(5, "arrayValue", Message(&ARRAY)),
    one(6, "kvlistValue", Message(&KEY_VALUES)),
    one(7, "bytesValue", Base64),
]);
static ARRAY: MessageType = message_type::<common::ArrayValue>(&[many(1, "values", Message(&ANY_VALUE))]);
static KEY_VALUES: MessageType =
    message_type::<common::KeyValueList>(&[many(1, "values", Message(&KEY_VALUE))]);
