use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{AggregationTemporality, metric::Data, number_data_point};
use prost::Message;

use crate::export::transport::Payload;
use crate::model::{Nanos, names};

/// Holds what arrives to OTLP's rules, and adds it up as a backend would.
#[derive(Default)]
pub struct Backend {
    /// By metric name, model and `service.instance.id`. Each test server has a model of its own, and one stream of each metric
    /// that is looked at.
    streams: BTreeMap<(String, String, String), Stream>,
    /// The points and bytes of each request.
    pub requests: Vec<(usize, usize)>,
}

/// Which points of a request the backend stores.
#[derive(Clone, Copy)]
pub enum Takes {
    All,
    EveryOther,
    Nothing,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Amount {
    /// A counter's value, or a histogram's count.
    pub value: f64,
    /// A histogram's sum.
    pub sum: f64,
}

struct Point {
    is_delta: bool,
    start: Nanos,
    time: Nanos,
    amount: Amount,
    encoded: Vec<u8>,
}

#[derive(Default)]
struct Stream {
    /// By time.
    seen: BTreeMap<Nanos, Point>,
    /// Refused deltas count too: they are lost by the backend's choice, and must never be sent anew.
    total: Amount,
}

impl Backend {
    pub fn tokens(&self) -> f64 {
        self.totals()[0]
    }

    /// Output tokens, finished requests and latency values, over all servers.
    pub fn totals(&self) -> [f64; 3] {
        [names::TOKENS, names::FINISHED, names::DURATION].map(|wanted| {
            let streams = self.streams.iter().filter(|((name, ..), _)| name == wanted);
            streams.map(|(_, stream)| stream.total.value).sum()
        })
    }

    pub fn total(&self, name: &str, model: &str) -> Amount {
        let mut total = Amount::default();
        for (_, stream) in self.streams.iter().filter(|(key, _)| key.0 == name && key.1 == model) {
            total.value += stream.total.value;
            total.sum += stream.total.sum;
        }
        total
    }

    /// The clock has gone back: later points may be older, and each must begin a new stream.
    pub fn end_streams(&mut self) {
        for stream in self.streams.values_mut() {
            stream.seen.clear();
        }
    }

    /// Returns how many points it refused.
    pub fn receive(&mut self, payload: &Payload, takes: Takes) -> u64 {
        let plain = payload.decompressed().unwrap();
        let request = ExportMetricsServiceRequest::decode(plain.stored()).unwrap();
        let mut points = Vec::new();
        for resource in request.resource_metrics {
            let instance = attribute(&resource.resource.unwrap().attributes, "service.instance.id");
            for metric in resource.scope_metrics.into_iter().flat_map(|scope| scope.metrics) {
                for (model, point) in read_points(metric.data.unwrap()) {
                    points.push(((metric.name.clone(), model, instance.clone()), point));
                }
            }
        }
        self.requests.push((points.len(), plain.len()));
        let mut refused = 0;
        for (index, (stream, point)) in points.into_iter().enumerate() {
            let is_taken = match takes {
                Takes::All => true,
                Takes::EveryOther => index % 2 == 1,
                Takes::Nothing => false,
            };
            refused += u64::from(!is_taken);
            if let Some(point) = point
                && (is_taken || point.is_delta)
            {
                self.streams.entry(stream).or_default().add(point);
            }
        }
        refused
    }
}

/// Each point with its model. A gauge's is `None`, since it adds up to nothing.
fn read_points(data: Data) -> Vec<(String, Option<Point>)> {
    let mut points = Vec::new();
    macro_rules! read {
        ($data:expr, |$point:ident| $amount:expr) => {
            for $point in &$data.data_points {
                let point = Point {
                    is_delta: $data.aggregation_temporality() == AggregationTemporality::Delta,
                    start: $point.start_time_unix_nano,
                    time: $point.time_unix_nano,
                    amount: $amount,
                    encoded: $point.encode_to_vec(),
                };
                points.push((attribute(&$point.attributes, names::MODEL), Some(point)));
            }
        };
    }
    match data {
        Data::Sum(sum) => read!(sum, |point| match point.value.unwrap() {
            number_data_point::Value::AsDouble(value) => Amount { value, sum: 0.0 },
            number_data_point::Value::AsInt(value) => Amount { value: value as f64, sum: 0.0 },
        }),
        Data::Histogram(histogram) => read!(histogram, |point| {
            assert_eq!(point.bucket_counts.iter().sum::<u64>(), point.count);
            Amount { value: point.count as f64, sum: point.sum.unwrap() }
        }),
        Data::ExponentialHistogram(histogram) => read!(histogram, |point| {
            let buckets = &point.positive.as_ref().unwrap().bucket_counts;
            assert_eq!(buckets.iter().sum::<u64>() + point.zero_count, point.count);
            Amount { value: point.count as f64, sum: point.sum.unwrap() }
        }),
        Data::Gauge(gauge) => points.extend(gauge.data_points.iter().map(|_| (String::new(), None))),
        Data::Summary(_) => panic!("summaries are never sent"),
    }
    points
}

fn attribute(attributes: &[KeyValue], key: &str) -> String {
    let pair = attributes.iter().find(|pair| pair.key == key);
    match pair.and_then(|pair| pair.value.clone()?.value) {
        Some(any_value::Value::StringValue(text)) => text,
        _ => String::new(),
    }
}

impl Stream {
    fn add(&mut self, point: Point) {
        let Point { start, time, amount, .. } = point;
        assert!(start < time && amount.value >= 0.0, "{start} {time} {amount:?}");
        if let Some(first) = self.seen.get(&time) {
            return assert_eq!(first.encoded, point.encoded, "a resent point differs from the first");
        }
        let mut counted = Amount::default();
        if let Some(last) = self.seen.values().next_back() {
            assert!(time > last.time, "a point goes back in time");
            if point.is_delta {
                assert!(start >= last.time, "deltas overlap");
            } else if start == last.start {
                assert!(
                    amount.value >= last.amount.value,
                    "a total fell from {:?} to {amount:?}",
                    last.amount
                );
                counted = last.amount;
            }
        }
        self.total.value += amount.value - counted.value;
        self.total.sum += amount.sum - counted.sum;
        self.seen.insert(time, point);
    }
}
