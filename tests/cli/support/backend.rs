//! An OTLP/HTTP receiver that adds up what it accepts, and checks it as a strict backend would.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Exemplar, NumberDataPoint, number_data_point,
};
use prost::Message;

use super::mock::{Answer, Mock};
use super::server::TOKENS;

pub const FINISHED: &str = "inference.requests.finished";
pub const DURATION: &str = "gen_ai.server.request.duration";

type Attributes = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Point {
    pub name: String,
    pub resource: Attributes,
    pub attributes: Attributes,
    pub is_delta: bool,
    pub start: u64,
    pub time: u64,
    /// Of a histogram, its count.
    pub value: f64,
    pub exemplars: Vec<Exemplar>,
}

pub struct Backend {
    pub mock: Mock,
    state: Arc<Mutex<State>>,
}

struct State {
    /// Without one, requests hang.
    answer: Option<Answer>,
    accepted: Vec<Point>,
}

impl Backend {
    pub fn start() -> Self {
        Self::answering(Some(Answer::new(200, "")))
    }

    pub fn answering(answer: Option<Answer>) -> Self {
        let state = Arc::new(Mutex::new(State { answer, accepted: Vec::new() }));
        let shared = state.clone();
        let mock = Mock::start(move |request| {
            loop {
                let mut state = shared.lock().unwrap();
                if let Some(answer) = state.answer.clone() {
                    if answer.status == 200 && request.path.starts_with("/v1/metrics") {
                        state.accepted.extend(points(&request.body));
                    }
                    return answer;
                }
                drop(state);
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        });
        Self { mock, state }
    }

    pub fn url(&self) -> String {
        self.mock.url()
    }

    pub fn answer(&self, answer: Option<Answer>) {
        self.state.lock().unwrap().answer = answer;
    }

    /// What was accepted, in order of arrival.
    pub fn named(&self, name: &str) -> Vec<Point> {
        self.state.lock().unwrap().accepted.iter().filter(|point| point.name == name).cloned().collect()
    }

    /// The sum over all streams. A resent point must equal the first, a total must not fall, and deltas must adjoin.
    pub fn total(&self, name: &str) -> f64 {
        let mut streams = BTreeMap::<_, BTreeMap<u64, Point>>::new();
        for point in self.named(name) {
            let stream = streams.entry((point.resource.clone(), point.attributes.clone())).or_default();
            assert_eq!(
                stream.entry(point.time).or_insert_with(|| point.clone()),
                &point,
                "resent and changed"
            );
        }
        let total = |stream: BTreeMap<u64, Point>| {
            let points = stream.into_values();
            let last = points.reduce(|last, point| {
                assert_eq!(
                    point.start,
                    if point.is_delta { last.time } else { last.start },
                    "{last:?} {point:?}"
                );
                assert!(point.is_delta || point.value >= last.value, "{last:?} {point:?}");
                Point { value: point.value + if point.is_delta { last.value } else { 0.0 }, ..point }
            });
            last.unwrap().value
        };
        streams.into_values().map(total).sum()
    }

    #[track_caller]
    pub fn assert_counted(&self, requests: u64) {
        let totals = [FINISHED, "inference.tokens", DURATION].map(|name| self.total(name));
        assert_eq!(totals, [requests, requests * TOKENS, requests].map(|total| total as f64));
    }
}

pub fn points(body: &[u8]) -> Vec<Point> {
    let mut points = Vec::new();
    for resource in ExportMetricsServiceRequest::decode(body).unwrap().resource_metrics {
        for metric in resource.scope_metrics.into_iter().flat_map(|scope| scope.metrics) {
            let point = |temporality: i32, of: &[KeyValue], (start, time), value| Point {
                name: metric.name.clone(),
                resource: attributes(&resource.resource.as_ref().unwrap().attributes),
                attributes: attributes(of),
                is_delta: temporality == AggregationTemporality::Delta as i32,
                start,
                time,
                value,
                exemplars: Vec::new(),
            };
            let number = |temporality, data: &NumberDataPoint| {
                let value = match data.value.unwrap() {
                    number_data_point::Value::AsDouble(value) => value,
                    number_data_point::Value::AsInt(value) => value as f64,
                };
                point(temporality, &data.attributes, (data.start_time_unix_nano, data.time_unix_nano), value)
            };
            match metric.data.as_ref().unwrap() {
                Data::Gauge(gauge) => points.extend(gauge.data_points.iter().map(|data| number(0, data))),
                Data::Sum(sum) => points
                    .extend(sum.data_points.iter().map(|data| number(sum.aggregation_temporality, data))),
                Data::Histogram(histogram) => points.extend(histogram.data_points.iter().map(|data| {
                    let times = (data.start_time_unix_nano, data.time_unix_nano);
                    let point =
                        point(histogram.aggregation_temporality, &data.attributes, times, data.count as f64);
                    Point { exemplars: data.exemplars.clone(), ..point }
                })),
                other => panic!("unexpected: {other:?}"),
            }
        }
    }
    points
}

fn attributes(pairs: &[KeyValue]) -> Attributes {
    let text = |pair: &KeyValue| match pair.value.clone().unwrap().value.unwrap() {
        any_value::Value::StringValue(text) => text,
        any_value::Value::IntValue(number) => number.to_string(),
        other => format!("{other:?}"),
    };
    pairs.iter().map(|pair| (pair.key.clone(), text(pair))).collect()
}
