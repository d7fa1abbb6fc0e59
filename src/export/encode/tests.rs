//! The encoder against `opentelemetry-proto`'s structs, which are generated from the protocol's definition.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{self as otlp, metric::Data};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use crate::config::Temporality;
use crate::model::{
    Attributes, Descriptor, Exemplar, Exponential, Histogram, Kind, Nanos, Point, Snapshot, Totals, Value,
};

#[test]
fn the_bytes_decode_to_the_structs_of_the_same_snapshot() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let points = (0..random.usize(..12)).map(|_| any_point(&mut random)).collect();
        let resource = [("server.port", ["8000", "-1", "none"][random.usize(..3)]), ("empty", "")];
        let snapshot = Snapshot { resource: resource.into_iter().collect(), time: random.u64(..), points };
        let (mut protobuf, mut expected) = (Vec::new(), ExportMetricsServiceRequest::default());
        for temporality in [Temporality::Cumulative, Temporality::Delta] {
            super::append(&mut protobuf, &snapshot, &snapshot.points, temporality);
            expected.resource_metrics.push(resource_metrics(&snapshot, &snapshot.points, temporality));
        }
        assert_eq!(ExportMetricsServiceRequest::decode(protobuf.as_slice()).unwrap(), expected);
    }
}

/// Sizes fall on both sides of the lengths that take one, two and three bytes.
fn any_point(random: &mut fastrand::Rng) -> Point {
    let text = |random: &mut fastrand::Rng| {
        let length = [0, 100, 16_350][random.usize(..3)] + random.usize(..40);
        "x".repeat(length)
    };
    let buckets = [0, 10, 2040][random.usize(..3)] + random.usize(..10);
    let counts: Vec<u64> = (0..=buckets).map(|_| random.u64(..) >> random.u32(..64)).collect();
    let totals = Totals::new(random.u64(..3), random.bool().then(|| f64::from(random.i8(-1..2))));
    let value = match random.u8(..4) {
        0 => Value::Gauge(f64::from(random.i8(-1..2))),
        1 => Value::Counter(random.f64()),
        2 => {
            Value::Histogram(Histogram { bounds: (0..buckets).map(|it| it as f64).collect(), counts, totals })
        }
        _ => {
            let (scale, offset) = (random.i32(-10..21), random.i32(..) >> random.u32(..32));
            Value::Exponential(Exponential { scale, offset, zeros: random.u64(..3), counts, totals })
        }
    };
    let exemplar = Exemplar { time: random.u64(..), value: random.f64(), trace_id: [1; 16], span_id: [2; 8] };
    let (name, unit) = (["a", "b"][random.usize(..2)].into(), ["", "s"][random.usize(..2)].into());
    Point {
        id: 0,
        metric: Descriptor { name, kind: Kind::Gauge, unit, description: text(random) }.into(),
        attributes: [("é", text(random)), ("b", text(random))].into_iter().take(random.usize(..3)).collect(),
        start: random.u64(..),
        value,
        exemplars: vec![exemplar; random.usize(..3)],
    }
}

fn resource_metrics(of: &Snapshot, points: &[Point], temporality: Temporality) -> otlp::ResourceMetrics {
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
        let integer = (key == "server.port").then(|| text.parse().ok()).flatten();
        let value =
            integer.map_or_else(|| any_value::Value::StringValue(text.into()), any_value::Value::IntValue);
        KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
    });
    encoded.collect()
}
