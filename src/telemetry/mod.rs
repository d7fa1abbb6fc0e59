//! The sidecar's own health, through the OpenTelemetry SDK's instruments.

mod instruments;
mod reader;

use std::sync::{Arc, Mutex};

use instruments::INSTRUMENTS;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, Metric, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{SdkMeterProvider, Stream};
use reader::SharedReader;

use crate::config::Settings;
use crate::model::{Attributes, Descriptor, Kind, Nanos, Point, Snapshot, StableHash, Value};
use crate::status::Status;

/// The SDK's own cap would merge the series of a few hundred targets.
const MAX_SERIES: usize = 100_000;

pub struct Telemetry {
    /// What the instruments' callbacks read.
    status: Arc<Mutex<Status>>,
    reader: SharedReader,
    started: Nanos,
    _provider: SdkMeterProvider,
}

impl Telemetry {
    pub fn new(now: Nanos) -> Self {
        let (status, reader) = (Arc::<Mutex<Status>>::default(), SharedReader::default());
        let provider = SdkMeterProvider::builder()
            .with_resource(Resource::builder_empty().build())
            .with_view(|_| Stream::builder().with_cardinality_limit(MAX_SERIES).build().ok())
            .with_reader(reader.clone())
            .build();
        let meter = provider.meter("infertap");
        for it in INSTRUMENTS {
            let status = Arc::clone(&status);
            let callback = move |out: &dyn AsyncInstrument<f64>| {
                status.lock().iter().for_each(|status| (it.observe)(status, out));
            };
            if it.kind == Kind::Counter {
                let counter = meter.f64_observable_counter(it.name).with_unit(it.unit);
                counter.with_description(it.description).with_callback(callback).build();
            } else {
                let gauge = meter.f64_observable_gauge(it.name).with_unit(it.unit);
                gauge.with_description(it.description).with_callback(callback).build();
            }
        }
        Self { status, reader, started: now, _provider: provider }
    }

    pub fn collect(&self, status: Status, resource: Attributes, now: Nanos) -> Snapshot {
        let mut collected = ResourceMetrics::default();
        self.show(status);
        if let Err(error) = self.reader.collect(&mut collected) {
            tracing::warn!("the sidecar's own metrics cannot be read: {error}");
        }
        self.show(Status::default());
        let mut metrics: Vec<&Metric> = collected.scope_metrics().flat_map(|scope| scope.metrics()).collect();
        metrics.sort_by_key(|metric| metric.name());
        let points = metrics.into_iter().flat_map(|metric| self.points(metric)).collect();
        Snapshot { resource, time: now.max(self.started + 1), points }
    }

    fn show(&self, status: Status) {
        if let Ok(mut shown) = self.status.lock() {
            *shown = status;
        }
    }

    /// Times are ours rather than the SDK's, whose clock can step back.
    fn points(&self, metric: &Metric) -> Vec<Point> {
        let (kind, values): (Kind, Vec<(Attributes, Value)>) = match metric.data() {
            AggregatedMetrics::F64(MetricData::Gauge(gauge)) => {
                let points = gauge.data_points();
                (
                    Kind::Gauge,
                    points.map(|it| (attributes(it.attributes()), Value::Gauge(it.value()))).collect(),
                )
            }
            AggregatedMetrics::F64(MetricData::Sum(sum)) => {
                let points = sum.data_points();
                (
                    Kind::Counter,
                    points.map(|it| (attributes(it.attributes()), Value::Counter(it.value()))).collect(),
                )
            }
            _ => return Vec::new(),
        };
        let (name, unit, description) =
            (metric.name().into(), metric.unit().into(), metric.description().into());
        let metric = Arc::new(Descriptor { name, kind, unit, description });
        let points = values.into_iter().map(|(attributes, value)| Point {
            id: StableHash::of(&metric.name).and_pairs(attributes.iter()).finish(),
            metric: metric.clone(),
            attributes,
            start: self.started,
            value,
            exemplars: Vec::new(),
        });
        points.collect()
    }
}

fn attributes<'a>(pairs: impl Iterator<Item = &'a KeyValue>) -> Attributes {
    pairs.map(|pair| (pair.key.as_str(), pair.value.as_str())).collect()
}

/// The sidecar is a resource of its own. Were its metrics under a target's, sending them ahead of a
/// backlog would put that target's `target_info` out of order, and Prometheus would refuse the backlog.
pub fn resource(settings: &Settings, host_name: &str) -> Attributes {
    let first_target = settings.targets.first().map(|target| target.url.to_string()).unwrap_or_default();
    let instance = StableHash::of("infertap").and(host_name).and(&first_target).finish() >> 16;
    let own = [
        ("service.name", "infertap".to_owned()),
        ("service.instance.id", format!("{host_name}-{instance:012x}")),
    ];
    settings.resource.iter().map(|(key, value)| (key.as_str(), value.clone())).chain(own).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_list_every_instrument() {
        let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/health.md")).unwrap();
        for instrument in INSTRUMENTS {
            assert!(docs.contains(&format!("| `{}` |", instrument.name)), "{}", instrument.name);
        }
    }

    #[test]
    fn a_series_that_is_no_longer_observed_is_no_longer_exported() {
        let telemetry = Telemetry::new(1);
        let dropped = |reason, count| {
            let status = Status { dropped: [(reason, count)].into(), ..Status::default() };
            let snapshot = telemetry.collect(status, Attributes::default(), 2);
            let points = snapshot.named("infertap.dropped");
            points
                .map(|it| (it.attributes.get("reason").unwrap().to_owned(), it.value.clone()))
                .collect::<Vec<_>>()
        };
        assert_eq!(dropped("a", 3), [("a".into(), Value::Counter(3.0))]);
        assert_eq!(dropped("a", 5), [("a".into(), Value::Counter(5.0))]);
        assert_eq!(dropped("b", 1), [("b".into(), Value::Counter(1.0))]);
    }
}
