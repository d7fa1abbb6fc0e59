//! The sidecar's own metrics.
//!
//! The SDK's observable instruments read a [`Status`], and `opentelemetry-otlp` exports what they
//! observed. Its request becomes a [`Snapshot`] for each exporter's health lane, and for `/metrics`.

mod decode;
mod exporter;
mod instruments;
mod provider;
mod reader;
mod schedule;

use std::collections::BTreeMap;

use exporter::OtlpExporter;
use provider::Provider;
pub use schedule::{Schedule, Vitals};

use crate::config::Settings;
use crate::model::{Attributes, Nanos, Point, Snapshot, StableHash, Value};
use crate::sidecar::status::Status;

/// The SDK and its request take several times the memory of the points, so a fleet goes through in groups.
const TARGETS_AT_ONCE: usize = 32;

#[derive(Debug, thiserror::Error)]
enum CollectError {
    #[error(transparent)]
    Build(#[from] opentelemetry_otlp::ExporterBuildError),
    #[error(transparent)]
    Sdk(#[from] opentelemetry_sdk::error::OTelSdkError),
    #[error(transparent)]
    Decode(#[from] prost::DecodeError),
}

pub struct Telemetry {
    provider: Option<Provider>,
    exporter: Option<OtlpExporter>,
    started: Nanos,
    /// By stream: what each counter had reached at `started`, where that was not 0.
    counted_before: BTreeMap<u64, f64>,
}

impl Telemetry {
    /// It allocates nothing until the first collection.
    pub fn new(now: Nanos) -> Self {
        Self { provider: None, exporter: None, started: now, counted_before: BTreeMap::new() }
    }

    /// Has the counters start from 0 at `now`.
    pub fn begin_anew(&mut self, status: Status, now: Nanos) {
        self.started = now;
        for point in self.collect_in_groups(status, Vec::new()) {
            if let Value::Counter(total) = point.value {
                self.counted_before.insert(point.id, total);
            }
        }
    }

    /// Takes a group of targets out of a status that has more than one, and returns their points. A caller
    /// can so let other tasks run between the groups, and then give the rest to [`Self::collect_rest`].
    pub fn collect_group(&mut self, status: &mut Status) -> Option<Vec<Point>> {
        let rest = status.targets.len().checked_sub(TARGETS_AT_ONCE).filter(|rest| *rest > 0)?;
        let targets = status.targets.split_off(rest);
        let mut points = self.collect_or_warn(Status { targets, ..Status::default() });
        points.retain(|point| point.attributes.get("server.address").is_some());
        Some(points)
    }

    /// `points` are those of the groups that have been taken out of `status`.
    pub fn collect_rest(
        &mut self,
        status: Status,
        points: Vec<Point>,
        resource: Attributes,
        now: Nanos,
    ) -> Snapshot {
        let mut points = self.collect_in_groups(status, points);
        for point in &mut points {
            if let (Value::Counter(total), Some(before)) =
                (&mut point.value, self.counted_before.get(&point.id))
            {
                *total = (*total - before).max(0.0);
            }
        }
        Snapshot { resource, time: now.max(self.started + 1), points }
    }

    fn collect_or_warn(&mut self, status: Status) -> Vec<Point> {
        self.collect_points(status).unwrap_or_else(|error| {
            tracing::warn!("the sidecar's own metrics cannot be read: {error}");
            Vec::new()
        })
    }

    fn collect_in_groups(&mut self, mut status: Status, mut points: Vec<Point>) -> Vec<Point> {
        while let Some(mut group) = self.collect_group(&mut status) {
            points.append(&mut group);
        }
        points.append(&mut self.collect_or_warn(status));
        points.sort_unstable_by(|a, b| (&a.metric.name, a.id).cmp(&(&b.metric.name, b.id)));
        // Targets whose URLs differ only in the query have the same attributes.
        points.dedup_by_key(|point| point.id);
        points
    }

    fn collect_points(&mut self, status: Status) -> Result<Vec<Point>, CollectError> {
        // Every instrument reads its value from the status, so replacing the provider loses nothing.
        self.provider.take_if(|provider| !provider.has_room_for(&status));
        let provider = self.provider.get_or_insert_with(|| Provider::with_room_for(&status));
        let exporter = match &mut self.exporter {
            Some(exporter) => exporter,
            unset => unset.insert(OtlpExporter::new()?),
        };
        let request = exporter.export(&provider.collect(status)?)?;
        Ok(decode::points(&request, self.started)?)
    }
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
    use crate::model::Value;
    use crate::sidecar::status::ExporterStatus;

    impl Telemetry {
        fn collect(&mut self, status: Status, resource: Attributes, now: Nanos) -> Snapshot {
            self.collect_rest(status, Vec::new(), resource, now)
        }
    }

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
                .map(|point| (point.attributes.get("reason").unwrap().to_owned(), point.value.clone()))
                .collect::<Vec<_>>()
        };
        assert_eq!(dropped("a", 3), [("a".into(), Value::Counter(3.0))]);
        assert_eq!(dropped("a", 5), [("a".into(), Value::Counter(5.0))]);
        assert_eq!(dropped("b", 1), [("b".into(), Value::Counter(1.0))]);
    }

    #[test]
    fn times_are_the_callers_and_not_the_system_clocks() {
        let status = Status { dropped: [("a", 1)].into(), ..Status::default() };
        let snapshot = Telemetry::new(100).collect(status, Attributes::default(), 250);
        assert_eq!(snapshot.named("infertap.dropped").map(|point| point.start).collect::<Vec<_>>(), [100]);
        assert_eq!(snapshot.time, 250);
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
            assert_eq!(named.filter(|point| point.attributes.get("exporter").is_some()).count(), expected);
        }
    }
}
