//! Marks the end of gauges, which Prometheus would otherwise show for five more minutes.

use std::collections::BTreeMap;

use super::encode::NO_RECORDED_VALUE;
use crate::model::{Point, Snapshot, Value};

/// The gauges in each target's latest export.
#[derive(Default)]
pub struct Gauges(BTreeMap<u64, Vec<Point>>);

impl Gauges {
    /// A staleness marker for each gauge that the target had in its last export and has no more.
    pub fn ended(&mut self, target: u64, snapshot: &Snapshot) -> Snapshot {
        let gauges = snapshot.points.iter().filter(|point| matches!(point.value, Value::Gauge(_)));
        let present: foldhash::HashSet<u64> = gauges.clone().map(|point| point.id).collect();
        let mut points = self.0.insert(target, gauges.cloned().collect()).unwrap_or_default();
        points.retain(|point| !present.contains(&point.id));
        for point in &mut points {
            point.value = Value::Gauge(NO_RECORDED_VALUE);
        }
        Snapshot { resource: snapshot.resource.clone(), time: snapshot.time, points }
    }

    pub fn retain_targets(&mut self, is_known: impl Fn(u64) -> bool) {
        self.0.retain(|target, _| is_known(*target));
    }
}
