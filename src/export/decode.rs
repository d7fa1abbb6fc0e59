//! Reads a queued request back into snapshots, so that it can be split or merged. The inverse of `encode`.

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{self as otlp, exemplar, metric::Data, number_data_point};
use prost::Message;

use super::encode::NO_RECORDED_VALUE;
use super::transport::{Damaged, Payload};
use crate::model::{
    Attributes, Descriptor, Exemplar, Exponential, Histogram, Kind, Nanos, Point, Snapshot, Totals, Value,
};

/// The points have no `id`, since a request does not carry it.
pub fn snapshots(payload: &Payload) -> Result<Vec<Snapshot>, Damaged> {
    let request =
        ExportMetricsServiceRequest::decode(payload.decompressed()?.stored()).map_err(|_| Damaged)?;
    let mut snapshots = Vec::new();
    for resource_metrics in request.resource_metrics {
        let resource = attributes(resource_metrics.resource.unwrap_or_default().attributes);
        let mut snapshot = Snapshot { resource, ..Snapshot::default() };
        for metric in resource_metrics.scope_metrics.into_iter().flat_map(|scope| scope.metrics) {
            add_metric(&mut snapshot, metric)?;
        }
        snapshots.push(snapshot);
    }
    Ok(snapshots)
}

/// What all kinds of data point have.
struct DataPoint {
    attributes: Vec<KeyValue>,
    start: Nanos,
    time: Nanos,
    value: Value,
    exemplars: Vec<otlp::Exemplar>,
}

fn add_metric(snapshot: &mut Snapshot, metric: otlp::Metric) -> Result<(), Damaged> {
    let (kind, points): (Kind, Vec<DataPoint>) = match metric.data.ok_or(Damaged)? {
        Data::Gauge(data) => {
            (Kind::Gauge, data.data_points.into_iter().map(|point| number(point, Value::Gauge)).collect())
        }
        Data::Sum(data) => {
            (Kind::Counter, data.data_points.into_iter().map(|point| number(point, Value::Counter)).collect())
        }
        Data::Histogram(data) => (Kind::Histogram, data.data_points.into_iter().map(explicit).collect()),
        Data::ExponentialHistogram(data) => {
            (Kind::Histogram, data.data_points.into_iter().map(exponential).collect())
        }
        Data::Summary(_) => return Err(Damaged),
    };
    let metric =
        Arc::new(Descriptor { name: metric.name, kind, unit: metric.unit, description: metric.description });
    for point in points {
        if kind != Kind::Gauge && !point.value.is_sound() {
            return Err(Damaged);
        }
        snapshot.time = point.time;
        snapshot.points.push(Point {
            id: 0,
            metric: metric.clone(),
            attributes: attributes(point.attributes),
            start: point.start,
            value: point.value,
            exemplars: point.exemplars.into_iter().filter_map(exemplar).collect(),
        });
    }
    Ok(())
}

fn number(point: otlp::NumberDataPoint, value: fn(f64) -> Value) -> DataPoint {
    DataPoint {
        attributes: point.attributes,
        start: point.start_time_unix_nano,
        time: point.time_unix_nano,
        value: match point.value {
            Some(number_data_point::Value::AsDouble(number)) => value(number),
            Some(number_data_point::Value::AsInt(number)) => value(number as f64),
            None => value(NO_RECORDED_VALUE),
        },
        exemplars: point.exemplars,
    }
}

fn explicit(point: otlp::HistogramDataPoint) -> DataPoint {
    DataPoint {
        attributes: point.attributes,
        start: point.start_time_unix_nano,
        time: point.time_unix_nano,
        value: Value::Histogram(Histogram {
            bounds: point.explicit_bounds.into(),
            counts: point.bucket_counts,
            totals: Totals::new(point.count, point.sum),
        }),
        exemplars: point.exemplars,
    }
}

fn exponential(point: otlp::ExponentialHistogramDataPoint) -> DataPoint {
    let positive = point.positive.unwrap_or_default();
    DataPoint {
        attributes: point.attributes,
        start: point.start_time_unix_nano,
        time: point.time_unix_nano,
        value: Value::Exponential(Exponential {
            scale: point.scale,
            offset: positive.offset,
            counts: positive.bucket_counts,
            zeros: point.zero_count,
            totals: Totals::new(point.count, point.sum),
        }),
        exemplars: point.exemplars,
    }
}

fn exemplar(exemplar: otlp::Exemplar) -> Option<Exemplar> {
    let Some(exemplar::Value::AsDouble(value)) = exemplar.value else { return None };
    Some(Exemplar {
        value,
        time: exemplar.time_unix_nano,
        trace_id: exemplar.trace_id.try_into().ok()?,
        span_id: exemplar.span_id.try_into().ok()?,
    })
}

fn attributes(pairs: Vec<KeyValue>) -> Attributes {
    let texts = pairs.into_iter().filter_map(|pair| match pair.value?.value? {
        any_value::Value::StringValue(text) => Some((pair.key, text)),
        any_value::Value::IntValue(number) => Some((pair.key, number.to_string())),
        _ => None,
    });
    texts.collect()
}
