//! The fields of OTLP's requests, for walking one without building it.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1 as common;
use opentelemetry_proto::tonic::metrics::v1 as metrics;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;

use crate::export::transport::Signal;
use Kind::{Base64, Double, Enum, Fixed32, Fixed64, Hex, Message, Text, Varint, Zigzag};

/// The most fields that a message has.
pub const MAX_FIELDS: usize = 16;

pub struct Shape {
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
    Message(&'static Shape),
    Text,
    Hex,
    Base64,
    Varint,
    /// With the number for each name, which some senders write in its place.
    Enum(fn(&str) -> Option<i32>),
    Zigzag,
    Fixed32,
    Fixed64,
    Double,
}

pub fn of(signal: Signal) -> &'static Shape {
    match signal {
        Signal::Metrics => &METRICS,
        Signal::Traces => &TRACES,
    }
}

const fn shape<T>(fields: &'static [Field]) -> Shape {
    assert!(fields.len() <= MAX_FIELDS);
    Shape { size: size_of::<T>(), fields }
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

static TRACES: Shape =
    shape::<ExportTraceServiceRequest>(&[many(1, "resourceSpans", Message(&RESOURCE_SPANS))]);
static RESOURCE_SPANS: Shape = shape::<trace::ResourceSpans>(&[
    one(1, "resource", Message(&RESOURCE)),
    many(2, "scopeSpans", Message(&SCOPE_SPANS)),
    one(3, "schemaUrl", Text),
]);
static SCOPE_SPANS: Shape = shape::<trace::ScopeSpans>(&[
    one(1, "scope", Message(&SCOPE)),
    many(2, "spans", Message(&SPAN)),
    one(3, "schemaUrl", Text),
]);
static SPAN: Shape = shape::<trace::Span>(&[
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
static EVENT: Shape = shape::<trace::span::Event>(&[
    one(1, "timeUnixNano", Fixed64),
    one(2, "name", Text),
    many(3, "attributes", Message(&KEY_VALUE)),
    one(4, "droppedAttributesCount", Varint),
]);
static LINK: Shape = shape::<trace::span::Link>(&[
    one(1, "traceId", Hex),
    one(2, "spanId", Hex),
    one(3, "traceState", Text),
    many(4, "attributes", Message(&KEY_VALUE)),
    one(5, "droppedAttributesCount", Varint),
    one(6, "flags", Fixed32),
]);
static STATUS: Shape = shape::<trace::Status>(&[one(2, "message", Text), one(3, "code", Enum(status_code))]);
static RESOURCE: Shape = shape::<Resource>(&[
    many(1, "attributes", Message(&KEY_VALUE)),
    one(2, "droppedAttributesCount", Varint),
    many(3, "entityRefs", Message(&ENTITY)),
]);
static ENTITY: Shape = shape::<common::EntityRef>(&[
    one(1, "schemaUrl", Text),
    one(2, "type", Text),
    many(3, "idKeys", Text),
    many(4, "descriptionKeys", Text),
]);
static SCOPE: Shape = shape::<common::InstrumentationScope>(&[
    one(1, "name", Text),
    one(2, "version", Text),
    many(3, "attributes", Message(&KEY_VALUE)),
    one(4, "droppedAttributesCount", Varint),
]);
static KEY_VALUE: Shape =
    shape::<common::KeyValue>(&[one(1, "key", Text), one(2, "value", Message(&ANY_VALUE))]);
static ANY_VALUE: Shape = shape::<common::AnyValue>(&[
    one(1, "stringValue", Text),
    one(2, "boolValue", Varint),
    one(3, "intValue", Varint),
    one(4, "doubleValue", Double),
    one(5, "arrayValue", Message(&ARRAY)),
    one(6, "kvlistValue", Message(&KEY_VALUES)),
    one(7, "bytesValue", Base64),
]);
static ARRAY: Shape = shape::<common::ArrayValue>(&[many(1, "values", Message(&ANY_VALUE))]);
static KEY_VALUES: Shape = shape::<common::KeyValueList>(&[many(1, "values", Message(&KEY_VALUE))]);
static METRICS: Shape =
    shape::<ExportMetricsServiceRequest>(&[many(1, "resourceMetrics", Message(&RESOURCE_METRICS))]);
static RESOURCE_METRICS: Shape = shape::<metrics::ResourceMetrics>(&[
    one(1, "resource", Message(&RESOURCE)),
    many(2, "scopeMetrics", Message(&SCOPE_METRICS)),
    one(3, "schemaUrl", Text),
]);
static SCOPE_METRICS: Shape = shape::<metrics::ScopeMetrics>(&[
    one(1, "scope", Message(&SCOPE)),
    many(2, "metrics", Message(&METRIC)),
    one(3, "schemaUrl", Text),
]);
static METRIC: Shape = shape::<metrics::Metric>(&[
    one(1, "name", Text),
    one(2, "description", Text),
    one(3, "unit", Text),
    one(5, "gauge", Message(&GAUGE)),
    one(7, "sum", Message(&SUM)),
    one(9, "histogram", Message(&HISTOGRAM)),
    one(10, "exponentialHistogram", Message(&EXPONENTIAL)),
    one(11, "summary", Message(&SUMMARY)),
    many(12, "metadata", Message(&KEY_VALUE)),
]);
static GAUGE: Shape = shape::<metrics::Gauge>(&[many(1, "dataPoints", Message(&NUMBER_POINT))]);
static SUM: Shape = shape::<metrics::Sum>(&[
    many(1, "dataPoints", Message(&NUMBER_POINT)),
    one(2, "aggregationTemporality", Varint),
    one(3, "isMonotonic", Varint),
]);
static HISTOGRAM: Shape = shape::<metrics::Histogram>(&[
    many(1, "dataPoints", Message(&HISTOGRAM_POINT)),
    one(2, "aggregationTemporality", Varint),
]);
static EXPONENTIAL: Shape = shape::<metrics::ExponentialHistogram>(&[
    many(1, "dataPoints", Message(&EXPONENTIAL_POINT)),
    one(2, "aggregationTemporality", Varint),
]);
static SUMMARY: Shape = shape::<metrics::Summary>(&[many(1, "dataPoints", Message(&SUMMARY_POINT))]);
static NUMBER_POINT: Shape = shape::<metrics::NumberDataPoint>(&[
    one(2, "startTimeUnixNano", Fixed64),
    one(3, "timeUnixNano", Fixed64),
    one(4, "asDouble", Double),
    many(5, "exemplars", Message(&EXEMPLAR)),
    one(6, "asInt", Fixed64),
    many(7, "attributes", Message(&KEY_VALUE)),
    one(8, "flags", Varint),
]);
static HISTOGRAM_POINT: Shape = shape::<metrics::HistogramDataPoint>(&[
    one(2, "startTimeUnixNano", Fixed64),
    one(3, "timeUnixNano", Fixed64),
    one(4, "count", Fixed64),
    one(5, "sum", Double),
    many(6, "bucketCounts", Fixed64),
    many(7, "explicitBounds", Double),
    many(8, "exemplars", Message(&EXEMPLAR)),
    many(9, "attributes", Message(&KEY_VALUE)),
    one(10, "flags", Varint),
    one(11, "min", Double),
    one(12, "max", Double),
]);
static EXPONENTIAL_POINT: Shape = shape::<metrics::ExponentialHistogramDataPoint>(&[
    many(1, "attributes", Message(&KEY_VALUE)),
    one(2, "startTimeUnixNano", Fixed64),
    one(3, "timeUnixNano", Fixed64),
    one(4, "count", Fixed64),
    one(5, "sum", Double),
    one(6, "scale", Zigzag),
    one(7, "zeroCount", Fixed64),
    one(8, "positive", Message(&BUCKETS)),
    one(9, "negative", Message(&BUCKETS)),
    one(10, "flags", Varint),
    many(11, "exemplars", Message(&EXEMPLAR)),
    one(12, "min", Double),
    one(13, "max", Double),
    one(14, "zeroThreshold", Double),
]);
static BUCKETS: Shape = shape::<metrics::exponential_histogram_data_point::Buckets>(&[
    one(1, "offset", Zigzag),
    many(2, "bucketCounts", Varint),
]);
static SUMMARY_POINT: Shape = shape::<metrics::SummaryDataPoint>(&[
    one(2, "startTimeUnixNano", Fixed64),
    one(3, "timeUnixNano", Fixed64),
    one(4, "count", Fixed64),
    one(5, "sum", Double),
    many(6, "quantileValues", Message(&QUANTILE)),
    many(7, "attributes", Message(&KEY_VALUE)),
    one(8, "flags", Varint),
]);
static QUANTILE: Shape = shape::<metrics::summary_data_point::ValueAtQuantile>(&[
    one(1, "quantile", Double),
    one(2, "value", Double),
]);
static EXEMPLAR: Shape = shape::<metrics::Exemplar>(&[
    one(2, "timeUnixNano", Fixed64),
    one(3, "asDouble", Double),
    one(4, "spanId", Hex),
    one(5, "traceId", Hex),
    one(6, "asInt", Fixed64),
    many(7, "filteredAttributes", Message(&KEY_VALUE)),
]);
