//! Snapshots as OTLP messages, in protobuf.
//!
//! The SDK's data types cannot be built from buckets that a server has counted, so it cannot encode these.
//! The bytes are written directly, and the tests hold them to `opentelemetry-proto`'s structs.

#[cfg(test)]
mod tests;
mod wire;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{AggregationTemporality, DataPointFlags};
use prost::Message;
use wire::Wire;

use crate::config::Temporality;
use crate::model::{Attributes, Exponential, Histogram, Nanos, Point, Snapshot, Totals, Value};

/// The conventions make these integers; every other attribute is text.
const INTEGER_ATTRIBUTES: [&str; 1] = ["server.port"];

/// A gauge with this value is a staleness marker. No reading has it, since readings are finite.
pub(super) const NO_RECORDED_VALUE: f64 = f64::NAN;

/// The cumulative state of one resource.
pub fn request(snapshot: &Snapshot) -> Result<ExportMetricsServiceRequest, prost::DecodeError> {
    let mut protobuf = Vec::new();
    append(&mut protobuf, snapshot, &snapshot.points, Temporality::Cumulative);
    ExportMetricsServiceRequest::decode(protobuf.as_slice())
}

/// Adds a `ResourceMetrics` to a request. `points` are some or all of the snapshot's.
pub fn append(request: &mut Vec<u8>, snapshot: &Snapshot, points: &[Point], temporality: Temporality) {
    let temporality = match temporality {
        Temporality::Cumulative => AggregationTemporality::Cumulative,
        Temporality::Delta => AggregationTemporality::Delta,
    };
    let is_one_metric = |a: &Point, b: &Point| {
        a.metric.name == b.metric.name && std::mem::discriminant(&a.value) == std::mem::discriminant(&b.value)
    };
    Wire(request).message(1, |resource_metrics| {
        resource_metrics.message(1, |resource| attributes(resource, 1, &snapshot.resource));
        resource_metrics.message(2, |scope_metrics| {
            scope_metrics.message(1, |scope| {
                scope.bytes(1, env!("CARGO_PKG_NAME"));
                scope.bytes(2, env!("CARGO_PKG_VERSION"));
            });
            for points in points.chunk_by(is_one_metric) {
                scope_metrics.message(2, |wire| metric(wire, points, snapshot.time, temporality));
            }
        });
    });
}

fn metric(wire: &mut Wire, points: &[Point], time: Nanos, temporality: AggregationTemporality) {
    let Some(first) = points.first() else { return };
    wire.bytes(1, &first.metric.name);
    wire.bytes(2, &first.metric.description);
    wire.bytes(3, &first.metric.unit);
    let (field, has_temporality, is_monotonic) = match first.value {
        Value::Gauge(_) => (5, false, false),
        Value::Counter(_) => (7, true, true),
        Value::Histogram(_) => (9, true, false),
        Value::Exponential(_) => (10, true, false),
    };
    wire.message(field, |data| {
        for point in points {
            data.message(1, |wire| data_point(wire, point, time));
        }
        if has_temporality {
            data.varint(2, temporality as u64);
        }
        if is_monotonic {
            data.varint(3, 1);
        }
    });
}

fn data_point(wire: &mut Wire, point: &Point, time: Nanos) {
    if !matches!(point.value, Value::Gauge(_)) {
        wire.fixed(2, point.start);
    }
    wire.fixed(3, time);
    match &point.value {
        Value::Gauge(number) if number.is_nan() => {
            attributes(wire, 7, &point.attributes);
            wire.varint(8, DataPointFlags::NoRecordedValueMask as u64);
        }
        Value::Gauge(number) | Value::Counter(number) => {
            wire.double(4, *number);
            attributes(wire, 7, &point.attributes);
        }
        Value::Histogram(histogram) => explicit(wire, point, histogram),
        Value::Exponential(histogram) => exponential(wire, point, histogram),
    }
}

fn explicit(wire: &mut Wire, point: &Point, histogram: &Histogram) {
    totals(wire, &histogram.totals);
    wire.packed_fixed(6, histogram.counts.iter().copied());
    wire.packed_fixed(7, histogram.bounds.iter().map(|bound| bound.to_bits()));
    exemplars(wire, 8, point);
    attributes(wire, 9, &point.attributes);
}

fn exponential(wire: &mut Wire, point: &Point, histogram: &Exponential) {
    attributes(wire, 1, &point.attributes);
    totals(wire, &histogram.totals);
    wire.zigzag(6, histogram.scale);
    wire.fixed(7, histogram.zeros);
    wire.message(8, |positive| {
        positive.zigzag(1, histogram.offset);
        positive.packed_varints(2, &histogram.counts);
    });
    exemplars(wire, 11, point);
}

fn totals(wire: &mut Wire, totals: &Totals) {
    wire.fixed(4, totals.count);
    if let Some(sum) = totals.sum() {
        wire.double(5, sum);
    }
}

fn exemplars(wire: &mut Wire, field: u8, point: &Point) {
    for exemplar in &point.exemplars {
        wire.message(field, |wire| {
            wire.fixed(2, exemplar.time);
            wire.double(3, exemplar.value);
            wire.bytes(4, exemplar.span_id);
            wire.bytes(5, exemplar.trace_id);
        });
    }
}

fn attributes(wire: &mut Wire, field: u8, attributes: &Attributes) {
    for (key, text) in attributes.iter() {
        let integer: Option<i64> = if INTEGER_ATTRIBUTES.contains(&key) { text.parse().ok() } else { None };
        wire.message(field, |pair| {
            pair.bytes(1, key);
            pair.message(2, |value| match integer {
                Some(integer) => value.varint(3, integer.cast_unsigned()),
                None => value.bytes(1, text),
            });
        });
    }
}
