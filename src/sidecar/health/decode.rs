//! Reads the exporter's request as points.
//!
//! The request cannot be queued as it is. Its times are from the system clock, which can step back, and
//! each backend has its own temporality and size limits. As points, the sidecar's metrics get our
//! clock's times, and the same deltas, splitting and `/metrics` encoding as a server's.

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{Metric, number_data_point};
use prost::Message;

use crate::model::{Attributes, Descriptor, Kind, Nanos, Point, StableHash, Value};

/// Sorted by metric name. Every point counts from `start`.
pub fn points(request: &[u8], start: Nanos) -> Result<Vec<Point>, prost::DecodeError> {
    let resources = ExportMetricsServiceRequest::decode(request)?.resource_metrics;
    let scopes = resources.into_iter().flat_map(|resource| resource.scope_metrics);
    let mut metrics: Vec<Metric> = scopes.flat_map(|scope| scope.metrics).collect();
    metrics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(metrics.into_iter().flat_map(|metric| points_of(metric, start)).collect())
}

/// Our instruments are all gauges and counters of `f64`.
fn points_of(Metric { name, unit, description, data, .. }: Metric, start: Nanos) -> Vec<Point> {
    let (kind, data_points) = match data {
        Some(Data::Gauge(gauge)) => (Kind::Gauge, gauge.data_points),
        Some(Data::Sum(sum)) => (Kind::Counter, sum.data_points),
        _ => return Vec::new(),
    };
    let metric = Arc::new(Descriptor { name, kind, unit, description });
    let mut points = Vec::with_capacity(data_points.len());
    for point in data_points {
        let Some(number_data_point::Value::AsDouble(number)) = point.value else { continue };
        let attributes: Attributes = point.attributes.into_iter().filter_map(attribute).collect();
        points.push(Point {
            id: StableHash::of(&metric.name).and_pairs(attributes.iter()).finish(),
            metric: Arc::clone(&metric),
            attributes,
            start,
            value: if kind == Kind::Counter { Value::Counter(number) } else { Value::Gauge(number) },
            exemplars: Vec::new(),
        });
    }
    points
}

fn attribute(pair: KeyValue) -> Option<(String, String)> {
    match pair.value?.value? {
        any_value::Value::StringValue(text) => Some((pair.key, text)),
        any_value::Value::IntValue(number) => Some((pair.key, number.to_string())),
        _ => None,
    }
}
