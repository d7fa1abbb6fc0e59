//! An OTLP backend that keeps the latest point of each series, read from the wire.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{self as otlp, metric::Data, number_data_point};
use tokio::net::TcpListener;

use crate::model::{Attributes, Exponential, Histogram, Totals, Value};
use crate::net;
use crate::spans::receive;

const MAX_CONNECTIONS: usize = 16;
const MAX_REQUEST_BYTES: usize = 4 << 20;

#[derive(Clone, Default)]
pub struct Receiver(Rc<RefCell<BTreeMap<(String, Attributes), Value>>>);

impl Receiver {
    /// Serves until dropped.
    pub async fn serve(self, listener: TcpListener) {
        let handler = move |request, _| {
            let receiver = self.clone();
            async move {
                let stored = receive::read(request, MAX_REQUEST_BYTES).await.and_then(|received| {
                    receiver.store(received.metrics()?);
                    Ok(received)
                });
                stored.map_or_else(|refusal| refusal.response(), |received| received.accepted())
            }
        };
        net::serve(listener, MAX_CONNECTIONS, || {}, handler).await;
    }

    pub fn series(&self) -> usize {
        self.0.borrow().len()
    }

    pub fn points(&self, metric: &str) -> Vec<(Attributes, Value)> {
        let all = self.0.borrow();
        let named = all.iter().filter(|((name, _), _)| name == metric);
        named.map(|((_, attributes), value)| (attributes.clone(), value.clone())).collect()
    }

    fn store(&self, request: ExportMetricsServiceRequest) {
        let scopes = request.resource_metrics.into_iter().flat_map(|resource| resource.scope_metrics);
        for metric in scopes.flat_map(|scope| scope.metrics) {
            let points = match metric.data {
                Some(Data::Gauge(gauge)) => {
                    gauge.data_points.into_iter().map(|point| number(point, Value::Gauge)).collect()
                }
                Some(Data::Sum(sum)) => {
                    sum.data_points.into_iter().map(|point| number(point, Value::Counter)).collect()
                }
                Some(Data::Histogram(data)) => data.data_points.into_iter().map(histogram).collect(),
                Some(Data::ExponentialHistogram(data)) => {
                    data.data_points.into_iter().map(exponential).collect()
                }
                _ => Vec::new(),
            };
            let keyed =
                points.into_iter().map(|(pairs, value)| ((metric.name.clone(), attributes(&pairs)), value));
            self.0.borrow_mut().extend(keyed);
        }
    }
}

fn number(point: otlp::NumberDataPoint, kind: fn(f64) -> Value) -> (Vec<KeyValue>, Value) {
    let number = match point.value {
        Some(number_data_point::Value::AsDouble(number)) => number,
        Some(number_data_point::Value::AsInt(number)) => number as f64,
        None => 0.0,
    };
    (point.attributes, kind(number))
}

fn histogram(point: otlp::HistogramDataPoint) -> (Vec<KeyValue>, Value) {
    let bounds = point.explicit_bounds.into();
    let totals = Totals::new(point.count, point.sum);
    (point.attributes, Value::Histogram(Histogram { bounds, counts: point.bucket_counts, totals }))
}

fn exponential(point: otlp::ExponentialHistogramDataPoint) -> (Vec<KeyValue>, Value) {
    let positive = point.positive.unwrap_or_default();
    let histogram = Exponential {
        scale: point.scale,
        offset: positive.offset,
        counts: positive.bucket_counts,
        zeros: point.zero_count,
        totals: Totals::new(point.count, point.sum),
    };
    (point.attributes, Value::Exponential(histogram))
}

fn attributes(pairs: &[KeyValue]) -> Attributes {
    let texts = pairs.iter().filter_map(|pair| match pair.value.as_ref()?.value.as_ref()? {
        any_value::Value::StringValue(text) => Some((&pair.key, text)),
        _ => None,
    });
    texts.collect()
}
