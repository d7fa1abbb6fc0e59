//! What must hold of everything that is exported, whatever came in.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{
    ExponentialHistogramDataPoint, HistogramDataPoint, NumberDataPoint,
};
use prost::Message;

use super::Fallible;
use crate::prom::{Line, lines, parse_line};

pub fn check_otlp(protobuf: &[u8]) -> Fallible {
    let resources = ExportMetricsServiceRequest::decode(protobuf)?.resource_metrics;
    let scopes = resources.into_iter().flat_map(|resource| resource.scope_metrics);
    for metric in scopes.flat_map(|scope| scope.metrics) {
        match metric.data.ok_or("a metric has no data")? {
            Data::Gauge(gauge) => {
                for point in &gauge.data_points {
                    check_number(point, f64::MIN);
                }
            }
            Data::Sum(sum) => {
                for point in &sum.data_points {
                    check_number(point, 0.0);
                }
            }
            Data::Histogram(histogram) => {
                for point in &histogram.data_points {
                    check_explicit(point);
                }
            }
            Data::ExponentialHistogram(histogram) => {
                for point in &histogram.data_points {
                    check_exponential(point);
                }
            }
            Data::Summary(_) => return Err("a summary is exported".into()),
        }
    }
    Ok(())
}

fn check_number(point: &NumberDataPoint, least: f64) {
    let is_in_range =
        matches!(point.value, Some(Value::AsDouble(value)) if (least..=f64::MAX).contains(&value));
    assert!(is_in_range, "{point:?}");
}

fn check_explicit(point: &HistogramDataPoint) {
    let bounds = &point.explicit_bounds;
    assert!(bounds.iter().chain(&point.sum).all(|number| number.is_finite()), "{point:?}");
    assert!(bounds.is_sorted_by(|lower, upper| lower < upper), "{point:?}");
    assert_eq!(point.bucket_counts.len(), bounds.len() + 1, "{point:?}");
    assert_eq!(total(point.bucket_counts.iter()), point.count, "{point:?}");
}

fn check_exponential(point: &ExponentialHistogramDataPoint) {
    assert!(point.sum.is_none_or(f64::is_finite) && (-10..=20).contains(&point.scale), "{point:?}");
    let counts = point.positive.iter().flat_map(|buckets| &buckets.bucket_counts);
    assert_eq!(total(counts.chain([&point.zero_count])), point.count, "{point:?}");
}

/// Counts stop at the largest that OTLP can carry.
fn total<'a>(counts: impl Iterator<Item = &'a u64>) -> u64 {
    counts.fold(0, |total, count| total.saturating_add(*count))
}

pub fn check_prometheus(page: &str) {
    for line in lines(page.as_bytes()).filter(|line| !line.starts_with(b"#")) {
        let is_finite =
            matches!(parse_line(line), Line::Sample(sample) if sample.value.is_some_and(f64::is_finite));
        assert!(is_finite, "{}", String::from_utf8_lossy(line));
    }
}
