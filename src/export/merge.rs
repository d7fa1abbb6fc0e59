//! Adds up consecutive deltas, series by series. Of a gauge, the latest reading stays.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::model::{Attributes, Kind, Nanos, Point, Snapshot, Value};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    name: String,
    kind: Kind,
    is_exponential: bool,
    attributes: Attributes,
}

struct Sum {
    point: Point,
    /// Where its latest delta ends.
    end: Nanos,
}

/// By resource.
#[derive(Default)]
pub struct Merger(BTreeMap<Attributes, BTreeMap<Series, Sum>>);

impl Merger {
    /// Snapshots must come oldest first.
    pub fn add(&mut self, snapshot: Snapshot) {
        let sums = self.0.entry(snapshot.resource).or_default();
        for point in snapshot.points {
            let series = Series {
                name: point.metric.name.clone(),
                kind: point.metric.kind,
                is_exponential: matches!(point.value, Value::Exponential(_)),
                attributes: point.attributes.clone(),
            };
            match sums.entry(series) {
                Entry::Vacant(entry) => {
                    entry.insert(Sum { point, end: snapshot.time });
                }
                Entry::Occupied(entry) => entry.into_mut().add(point, snapshot.time),
            }
        }
    }

    /// Has every delta end at `time`. Gauges are left out, since a reading is true of its own time only.
    pub fn extend_to(&mut self, time: Nanos) {
        for sums in self.0.values_mut() {
            sums.retain(|series, _| series.kind != Kind::Gauge);
            for sum in sums.values_mut() {
                sum.end = sum.end.max(time);
            }
        }
    }

    /// A snapshot for each resource and time.
    pub fn finish(self) -> impl Iterator<Item = Snapshot> {
        self.0.into_iter().flat_map(|(resource, sums)| {
            let mut by_time = BTreeMap::<Nanos, Vec<Point>>::new();
            for sum in sums.into_values() {
                by_time.entry(sum.end).or_default().push(sum.point);
            }
            by_time.into_iter().map(move |(time, points)| Snapshot {
                resource: resource.clone(),
                time,
                points,
            })
        })
    }
}

impl Sum {
    fn add(&mut self, later: Point, end: Nanos) {
        match (&mut self.point.value, later.value) {
            (Value::Counter(sum), Value::Counter(more)) => *sum = (*sum + more).min(f64::MAX),
            (Value::Histogram(sum), Value::Histogram(more)) => sum.add(&more),
            (Value::Exponential(sum), Value::Exponential(more)) => sum.add(&more),
            (gauge, reading) => *gauge = reading,
        }
        self.point.exemplars = later.exemplars;
        self.end = end;
    }
}
