//! Snapshots as OTLP messages.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{self as otlp, metric::Data};
use opentelemetry_proto::tonic::resource::v1::Resource;

use crate::config::Temporality;
use crate::model::{Attributes, Nanos, Point, Snapshot, Value};

/// The conventions make these integers; every other attribute is text.
const INTEGER_ATTRIBUTES: [&str; 1] = ["server.port"];

/// One request with the cumulative state of each resource.
pub fn request(snapshots: &[Snapshot]) -> ExportMetricsServiceRequest {
    let encode = |all: &Snapshot| resource_metrics(all, &all.points, Temporality::Cumulative);
    ExportMetricsServiceRequest { resource_metrics: snapshots.iter().map(encode).collect() }
}

/// `points` are some or all of the snapshot's.
pub fn resource_metrics(of: &Snapshot, points: &[Point], temporality: Temporality) -> otlp::ResourceMetrics {
    let temporality = match temporality {
        Temporality::Cumulative => otlp::AggregationTemporality::Cumulative,
        Temporality::Delta => otlp::AggregationTemporality::Delta,
    };
    let is_one_metric = |a: &Point, b: &Point| {
        a.metric.name == b.metric.name && std::mem::discriminant(&a.value) == std::mem::discriminant(&b.value)
    };
    let metrics =
        points.chunk_by(is_one_metric).filter_map(|points| metric(points, of.time, temporality.into()));
    let scope = InstrumentationScope {
        name: env!("CARGO_PKG_NAME").into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    };
    otlp::ResourceMetrics {
        resource: Some(Resource { attributes: attributes(&of.resource), ..Default::default() }),
        scope_metrics: vec![otlp::ScopeMetrics {
            scope: Some(scope),
            metrics: metrics.collect(),
            ..Default::default()
        }],
        ..Default::default()
    }
}

fn metric(points: &[Point], time: Nanos, aggregation_temporality: i32) -> Option<otlp::Metric> {
    let first = points.first()?;
    let numbers = || points.iter().filter_map(|point| number(point, time)).collect();
    let data = match first.value {
        Value::Gauge(_) => Data::Gauge(otlp::Gauge { data_points: numbers() }),
        Value::Counter(_) => {
            Data::Sum(otlp::Sum { data_points: numbers(), aggregation_temporality, is_monotonic: true })
        }
        Value::Histogram(_) => Data::Histogram(otlp::Histogram {
            data_points: points.iter().filter_map(|point| histogram(point, time)).collect(),
            aggregation_temporality,
        }),
        Value::Exponential(_) => Data::ExponentialHistogram(otlp::ExponentialHistogram {
            data_points: points.iter().filter_map(|point| exponential(point, time)).collect(),
            aggregation_temporality,
        }),
    };
    Some(otlp::Metric {
        name: first.metric.name.clone(),
        description: first.metric.description.clone(),
        unit: first.metric.unit.clone(),
        data: Some(data),
        ..Default::default()
    })
}

fn number(point: &Point, time: Nanos) -> Option<otlp::NumberDataPoint> {
    Some(otlp::NumberDataPoint {
        attributes: attributes(&point.attributes),
        start_time_unix_nano: if matches!(point.value, Value::Gauge(_)) { 0 } else { point.start },
        time_unix_nano: time,
        value: Some(otlp::number_data_point::Value::AsDouble(point.value.number()?)),
        ..Default::default()
    })
}

fn histogram(point: &Point, time: Nanos) -> Option<otlp::HistogramDataPoint> {
    let Value::Histogram(histogram) = &point.value else { return None };
    Some(otlp::HistogramDataPoint {
        attributes: attributes(&point.attributes),
        start_time_unix_nano: point.start,
        time_unix_nano: time,
        count: histogram.totals.count,
        sum: histogram.totals.sum(),
        bucket_counts: histogram.counts.clone(),
        explicit_bounds: histogram.bounds.to_vec(),
        exemplars: exemplars(point),
        ..Default::default()
    })
}

fn exponential(point: &Point, time: Nanos) -> Option<otlp::ExponentialHistogramDataPoint> {
    let Value::Exponential(histogram) = &point.value else { return None };
    Some(otlp::ExponentialHistogramDataPoint {
        attributes: attributes(&point.attributes),
        start_time_unix_nano: point.start,
        time_unix_nano: time,
        count: histogram.totals.count,
        sum: histogram.totals.sum(),
        scale: histogram.scale,
        zero_count: histogram.zeros,
        positive: Some(otlp::exponential_histogram_data_point::Buckets {
            offset: histogram.offset,
            bucket_counts: histogram.counts.clone(),
        }),
        exemplars: exemplars(point),
        ..Default::default()
    })
}

fn exemplars(point: &Point) -> Vec<otlp::Exemplar> {
    let encoded = point.exemplars.iter().map(|exemplar| otlp::Exemplar {
        time_unix_nano: exemplar.time,
        trace_id: exemplar.trace_id.to_vec(),
        span_id: exemplar.span_id.to_vec(),
        value: Some(otlp::exemplar::Value::AsDouble(exemplar.value)),
        ..Default::default()
    });
    encoded.collect()
}

fn attributes(attributes: &Attributes) -> Vec<KeyValue> {
    let encoded = attributes.iter().map(|(key, text)| {
        let integer = INTEGER_ATTRIBUTES.contains(&key).then(|| text.parse().ok()).flatten();
        let value =
            integer.map_or_else(|| any_value::Value::StringValue(text.into()), any_value::Value::IntValue);
        KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
    });
    encoded.collect()
}
