//! Turns running totals into the change since they were last exported.

use std::collections::BTreeMap;

use crate::model::{Nanos, Point, Snapshot, Value};
use crate::state::record;

/// How many streams are remembered after they leave the snapshot, unless a snapshot has had more. A restart
/// from an older checkpoint can bring one back, and a server whose stats were off brings them all back. They
/// must not be counted whole again.
const MAX_ABSENT: usize = 256;

/// How much of each of one resource's streams has been exported.
#[derive(Debug, Default)]
pub struct DeltaTracker {
    totals: BTreeMap<u64, ExportedTotal>,
    most_points: usize,
    /// No stream's first delta starts earlier.
    earliest_start: Nanos,
}

#[derive(Debug)]
struct ExportedTotal {
    /// The stream's start time. If it changes, the stream has begun again from zero.
    start: Nanos,
    time: Nanos,
    value: Value,
}

impl DeltaTracker {
    /// A tracker that takes everything in the snapshot as already exported.
    pub fn starting_from(snapshot: &Snapshot) -> Self {
        let mut tracker = Self::default();
        tracker.restart_from(snapshot);
        tracker
    }

    /// Takes everything in the snapshot as exported, at the snapshot's time.
    pub fn restart_from(&mut self, snapshot: &Snapshot) {
        self.most_points = self.most_points.max(snapshot.points.len());
        for point in snapshot.points.iter().filter(|point| !matches!(point.value, Value::Gauge(_))) {
            let total = ExportedTotal { start: point.start, time: snapshot.time, value: point.value.clone() };
            self.totals.insert(point.id, total);
        }
    }

    /// For an exporter that has turned cumulative: its totals start where its deltas ended.
    pub fn subtract_from(&mut self, snapshot: &mut Snapshot) {
        snapshot.points.retain_mut(|point| {
            let Some(sent) = self.totals.get_mut(&point.id).filter(|sent| sent.start == point.start) else {
                return true;
            };
            if std::mem::discriminant(&sent.value) != std::mem::discriminant(&point.value) {
                sent.time = snapshot.time;
                sent.value = point.value.clone();
            }
            let Some(value) = point.value.since(&sent.value) else { return false };
            point.start = sent.time;
            point.value = value;
            sent.time < snapshot.time
        });
    }

    /// The deltas so far are made to end at `time`, so the next ones start there.
    pub fn extend_to(&mut self, time: Nanos) {
        for total in self.totals.values_mut() {
            total.time = total.time.max(time);
        }
    }

    /// Takes the time of the exporter's latest points. A new stream may continue a series that has deltas
    /// up to then, as when a target returns, and must not overlap them.
    pub fn start_no_earlier_than(&mut self, time: Nanos) {
        self.earliest_start = time;
    }

    pub fn rewind(&mut self, now: Nanos) {
        for total in self.totals.values_mut() {
            total.time = total.time.min(now);
        }
    }

    /// Histograms in other buckets than before cannot be subtracted, so their next deltas start here.
    pub fn change_layout(&mut self, snapshot: &Snapshot) {
        for point in &snapshot.points {
            let same_buckets = |last: &Value| match (last, &point.value) {
                (Value::Histogram(last), Value::Histogram(now)) => last.bounds == now.bounds,
                (last, now) => std::mem::discriminant(last) == std::mem::discriminant(now),
            };
            if let Some(last) = self.totals.get_mut(&point.id).filter(|last| !same_buckets(&last.value)) {
                last.value = point.value.clone();
            }
        }
    }

    /// Each delta starts where its stream's last one ended. Gauges pass through. A counter that has not
    /// moved is left out if its last delta is less than `empty_spacing` old.
    pub fn advance(&mut self, snapshot: &Snapshot, empty_spacing: Nanos) -> Snapshot {
        let points = snapshot
            .points
            .iter()
            .filter_map(|point| self.delta(point, snapshot.time, empty_spacing))
            .collect();
        self.most_points = self.most_points.max(snapshot.points.len());
        if self.totals.len() > snapshot.points.len().saturating_add(self.max_absent()) {
            self.forget_oldest_absent(snapshot);
        }
        Snapshot { resource: snapshot.resource.clone(), time: snapshot.time, points }
    }

    fn max_absent(&self) -> usize {
        self.most_points.max(MAX_ABSENT)
    }

    fn forget_oldest_absent(&mut self, snapshot: &Snapshot) {
        let present: foldhash::HashSet<u64> = snapshot.points.iter().map(|point| point.id).collect();
        let absent = self.totals.iter().filter(|(id, _)| !present.contains(id));
        let mut absent: Vec<(Nanos, u64)> = absent.map(|(id, entry)| (entry.time, *id)).collect();
        absent.sort_unstable();
        for (_, id) in absent.iter().rev().skip(self.max_absent()) {
            self.totals.remove(id);
        }
    }

    /// A point that is left out is not recorded, so the next delta covers its time.
    fn delta(&mut self, point: &Point, time: Nanos, empty_spacing: Nanos) -> Option<Point> {
        if matches!(point.value, Value::Gauge(_)) {
            return Some(point.clone());
        }
        let entry = || ExportedTotal { start: point.start, time, value: point.value.clone() };
        let (start, value) = match self.totals.get_mut(&point.id).filter(|last| last.start == point.start) {
            None => (point.start.max(self.earliest_start), point.value.clone()),
            Some(last) if std::mem::discriminant(&last.value) != std::mem::discriminant(&point.value) => {
                *last = entry();
                return None;
            }
            Some(last) if time.saturating_sub(last.time) < empty_spacing && last.value == point.value => {
                return None;
            }
            Some(last) => (last.time, point.value.since(&last.value)?),
        };
        if start >= time || value.totals().is_some_and(|totals| totals.count == 0) {
            return None;
        }
        self.totals.insert(point.id, entry());
        Some(Point {
            id: point.id,
            metric: point.metric.clone(),
            attributes: point.attributes.clone(),
            start,
            value,
            exemplars: point.exemplars.clone(),
        })
    }
}

impl From<&DeltaTracker> for record::DeltaTracker {
    fn from(tracker: &DeltaTracker) -> Self {
        let streams = tracker.totals.iter().map(|(id, entry)| record::ExportedTotal {
            id: *id,
            start: entry.start,
            time: entry.time,
            value: Some((&entry.value).into()),
        });
        Self { streams: streams.collect(), most_points: tracker.most_points as u64 }
    }
}

impl From<record::DeltaTracker> for DeltaTracker {
    fn from(stored: record::DeltaTracker) -> Self {
        let entries = stored.streams.into_iter().filter_map(|total| {
            Some((
                total.id,
                ExportedTotal { start: total.start, time: total.time, value: total.value?.into() },
            ))
        });
        Self { totals: entries.collect(), most_points: stored.most_points as usize, earliest_start: 0 }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::{Descriptor, Histogram, Kind, Totals};

    fn delta(tracker: &mut DeltaTracker, id: u64, reading: (Nanos, Nanos, Value)) -> Option<(Nanos, Value)> {
        let (start, time, value) = reading;
        let (unit, description, attributes, exemplars, resource) = Default::default();
        let metric = Arc::new(Descriptor { name: "m".into(), kind: Kind::Counter, unit, description });
        let points = vec![Point { id, metric, attributes, start, value, exemplars }];
        tracker
            .advance(&Snapshot { resource, time, points }, 0)
            .points
            .pop()
            .map(|point| (point.start, point.value))
    }

    fn deltas(readings: &[(Nanos, Nanos, Value)]) -> Vec<Option<(Nanos, Value)>> {
        let mut tracker = DeltaTracker::default();
        readings.iter().map(|reading| delta(&mut tracker, 1, reading.clone())).collect()
    }

    #[test]
    fn a_stream_that_has_just_left_is_remembered_however_many_left_before() {
        let mut tracker = DeltaTracker::default();
        for id in 0..3 * MAX_ABSENT as u64 {
            let time = 10 * id + 10;
            delta(&mut tracker, id, (1, time, Value::Counter(5.0)));
            delta(&mut tracker, u64::MAX - id, (1, time + 1, Value::Counter(5.0)));
            let returned = delta(&mut tracker, id, (1, time + 2, Value::Counter(7.0)));
            assert_eq!(returned, Some((time, Value::Counter(2.0))));
            assert!(tracker.totals.len() <= MAX_ABSENT + 1);
        }
    }

    #[test]
    fn a_large_server_whose_streams_all_leave_and_return_is_not_counted_again() {
        let metric = Arc::new(Descriptor {
            name: "m".into(),
            kind: Kind::Counter,
            unit: String::new(),
            description: String::new(),
        });
        let snapshot = |time, streams: usize| {
            let point = |id| Point {
                id: id as u64,
                metric: metric.clone(),
                attributes: Default::default(),
                start: 1,
                value: Value::Counter(5.0),
                exemplars: Vec::new(),
            };
            Snapshot { resource: Default::default(), time, points: (0..streams).map(point).collect() }
        };
        let mut tracker = DeltaTracker::starting_from(&snapshot(10, 3 * MAX_ABSENT));
        tracker.advance(&snapshot(20, 0), 0);
        // The sidecar restarts while they are away.
        let mut tracker = DeltaTracker::from(record::DeltaTracker::from(&tracker));
        tracker.advance(&snapshot(25, 0), 0);
        let returned = tracker.advance(&snapshot(30, 3 * MAX_ABSENT), 0);
        assert_eq!(returned.points.iter().filter_map(|point| point.value.number()).sum::<f64>(), 0.0);
    }

    fn histogram(count: u64) -> Value {
        let totals = Totals::new(count, Some(count as f64));
        Value::Histogram(Histogram { bounds: [2.0].into(), counts: vec![count, 0], totals })
    }

    #[test]
    fn deltas_adjoin_and_a_stream_born_again_counts_whole() {
        let readings = [(1, 10, 5.0), (1, 20, 8.0), (1, 30, 8.0), (35, 40, 2.0)];
        let expected = [(1, 5.0), (10, 3.0), (20, 0.0), (35, 2.0)];
        assert_eq!(
            deltas(&readings.map(|(start, time, total)| (start, time, Value::Counter(total)))),
            expected.map(|(start, delta)| Some((start, Value::Counter(delta))))
        );
    }

    #[test]
    fn a_total_that_is_behind_waits_until_it_has_caught_up() {
        let readings =
            [(10, 9.0), (20, 7.0), (30, 10.0)].map(|(time, total)| (1, time, Value::Counter(total)));
        assert_eq!(deltas(&readings)[1..], [None, Some((10, Value::Counter(1.0)))]);
    }

    #[test]
    fn an_empty_histogram_is_left_out_and_leaves_no_gap() {
        let readings = [(10, 2), (20, 2), (30, 5)].map(|(time, count)| (1, time, histogram(count)));
        assert_eq!(deltas(&readings), [Some((1, histogram(2))), None, Some((10, histogram(3)))]);
    }
}
