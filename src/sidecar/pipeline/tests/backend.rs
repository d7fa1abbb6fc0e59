use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{AggregationTemporality, metric::Data, number_data_point};
use prost::Message;

use crate::export::transport::Payload;
use crate::model::{Nanos, names};

/// Holds what arrives to OTLP's rules, and adds it up as a backend would.
#[derive(Default)]
pub struct Backend {
    /// By metric name; the test server has one stream of each that is looked at.
    streams: BTreeMap<String, Stream>,
    /// The points and bytes of each request.
    pub requests: Vec<(usize, usize)>,
}

#[derive(Default)]
struct Stream {
    /// Each point's start and encoding, by its time.
    seen: BTreeMap<Nanos, (Nanos, Vec<u8>)>,
    last: f64,
    total: f64,
}

impl Backend {
    pub fn tokens(&self) -> f64 {
        self.total(names::TOKENS)
    }

    /// Output tokens, finished requests and latency values.
    pub fn totals(&self) -> [f64; 3] {
        [names::TOKENS, names::FINISHED, names::DURATION].map(|name| self.total(name))
    }

    fn total(&self, name: &str) -> f64 {
        self.streams.get(name).map_or(0.0, |stream| stream.total)
    }

    pub fn receive(&mut self, payload: &Payload) {
        let plain = payload.decompressed().unwrap();
        let request = ExportMetricsServiceRequest::decode(plain.stored()).unwrap();
        let scopes = request.resource_metrics.into_iter().flat_map(|resource| resource.scope_metrics);
        let mut points = 0;
        for metric in scopes.flat_map(|scope| scope.metrics) {
            let stream = self.streams.entry(metric.name).or_default();
            macro_rules! take {
                ($data:expr, |$point:ident| $value:expr) => {
                    for $point in &$data.data_points {
                        let is_delta = $data.aggregation_temporality() == AggregationTemporality::Delta;
                        let times = ($point.start_time_unix_nano, $point.time_unix_nano);
                        stream.take(is_delta, times, $value, $point.encode_to_vec());
                        points += 1;
                    }
                };
            }
            match metric.data.unwrap() {
                Data::Sum(sum) => take!(sum, |point| match point.value.unwrap() {
                    number_data_point::Value::AsDouble(number) => number,
                    number_data_point::Value::AsInt(number) => number as f64,
                }),
                Data::Histogram(histogram) => take!(histogram, |point| {
                    assert_eq!(point.bucket_counts.iter().sum::<u64>(), point.count);
                    point.count as f64
                }),
                Data::ExponentialHistogram(histogram) => take!(histogram, |point| {
                    let buckets = &point.positive.as_ref().unwrap().bucket_counts;
                    assert_eq!(buckets.iter().sum::<u64>() + point.zero_count, point.count);
                    point.count as f64
                }),
                Data::Gauge(gauge) => points += gauge.data_points.len(),
                Data::Summary(_) => panic!("summaries are never sent"),
            }
        }
        self.requests.push((points, plain.len()));
    }
}

impl Stream {
    fn take(&mut self, is_delta: bool, (start, time): (Nanos, Nanos), value: f64, encoded: Vec<u8>) {
        assert!(start < time && value >= 0.0, "{start} {time} {value}");
        if let Some((_, first)) = self.seen.get(&time) {
            return assert_eq!(*first, encoded, "a resent point differs from the first");
        }
        let (last_time, last_start) = self.seen.last_key_value().map_or((0, 0), |(time, it)| (*time, it.0));
        assert!(time > last_time, "a point goes back in time");
        if is_delta {
            assert!(start >= last_time, "deltas overlap");
            self.total += value;
        } else if start == last_start {
            assert!(value >= self.last, "a total fell from {} to {value}", self.last);
            self.total += value - self.last;
        } else {
            self.total += value;
        }
        self.last = value;
        self.seen.insert(time, (start, encoded));
    }
}
