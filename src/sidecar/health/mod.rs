//! The sidecar's own health, through the OpenTelemetry SDK's instruments.

mod instruments;
mod reader;
mod schedule;
mod sdk;

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, Metric, MetricData};
pub use schedule::Schedule;
use sdk::Sdk;

use crate::config::Settings;
use crate::model::{Attributes, Descriptor, Kind, Nanos, Point, Snapshot, StableHash, Value};
use crate::sidecar::status::Status;

pub struct Telemetry {
    sdk: Option<Sdk>,
    started: Nanos,
}

impl Telemetry {
    /// It holds nothing until the first collection.
    pub fn new(now: Nanos) -> Self {
        Self { sdk: None, started: now }
    }

    pub fn collect(&mut self, status: Status, resource: Attributes, now: Nanos) -> Snapshot {
        // Every instrument is read from the status, so a new provider loses nothing.
        self.sdk.take_if(|sdk| !sdk.has_room_for(&status));
        let collected = self.sdk.get_or_insert_with(|| Sdk::with_room_for(&status)).collect(status);
        let mut metrics: Vec<&Metric> = collected.scope_metrics().flat_map(|scope| scope.metrics()).collect();
        metrics.sort_by_key(|metric| metric.name());
        let points = metrics.into_iter().flat_map(|metric| self.points(metric)).collect();
        Snapshot { resource, time: now.max(self.started + 1), points }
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
    use crate::sidecar::status::ExporterStatus;

    #[test]
    fn the_docs_list_every_instrument() {
        let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/health.md")).unwrap();
        for instrument in instruments::INSTRUMENTS {
            assert!(docs.contains(&format!("| `{}` |", instrument.name)), "{}", instrument.name);
        }
    }

    #[test]
    fn a_series_that_is_no_longer_observed_is_no_longer_exported() {
        let mut telemetry = Telemetry::new(1);
        let mut dropped = |reason, count| {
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

    #[test]
    fn series_are_never_merged_however_many_there_come_to_be() {
        let mut telemetry = Telemetry::new(1);
        for exporters in [1, 2, 3, 40, 2500, 3] {
            let exporters: Vec<_> = (0..exporters).map(|_| ExporterStatus::default()).collect();
            let expected = exporters.len();
            let snapshot =
                telemetry.collect(Status { exporters, ..Status::default() }, Attributes::default(), 2);
            let named = snapshot.named("infertap.export.queue.size");
            assert_eq!(named.filter(|it| it.attributes.get("exporter").is_some()).count(), expected);
        }
    }
}
