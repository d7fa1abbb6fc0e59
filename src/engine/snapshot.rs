//! An engine's totals as points.

use std::sync::{Arc, LazyLock};

use super::Engine;
use super::stream::{Stream, stream_id};
use crate::config::Layout;
use crate::model::translation::Naming;
use crate::model::{Attributes, Descriptor, Kind, Nanos, Point, Snapshot, Value, names};
use crate::schema::StatsState;

impl Engine {
    pub fn snapshot(&self, layout: Layout, now: Nanos) -> Snapshot {
        self.snapshot_with(now, |id, stream| self.point(id, stream, layout))
    }

    /// For readers that keep their own time. Each peak also covers the time between the last two exports, so
    /// that one who reads just after an export does not miss it.
    pub fn snapshot_for_scrapers(&self, layout: Layout, now: Nanos) -> Snapshot {
        self.snapshot_with(now, |id, stream| {
            let mut point = self.point(id, stream, layout)?;
            if let Value::Gauge(value) = &mut point.value
                && let Some(earlier) = stream.readings.as_ref().and_then(|readings| readings.previous_peak)
            {
                *value = value.max(earlier);
            }
            Some(point)
        })
    }

    fn point(&self, id: u64, stream: &Stream, layout: Layout) -> Option<Point> {
        let is_histogram = stream.metric.kind == Kind::Histogram;
        stream.point(id, layout, if is_histogram { self.policy.bounds_of(&stream.metric.name) } else { None })
    }

    fn snapshot_with(&self, now: Nanos, point: impl Fn(u64, &Stream) -> Option<Point>) -> Snapshot {
        for stream in self.checkpoint.streams.values() {
            stream.prefetch_for_export();
        }
        let exported = self.checkpoint.streams.iter().filter(|(_, stream)| self.shows(stream));
        let mut points = Vec::with_capacity(self.checkpoint.streams.len() + 1);
        points.extend(exported.filter_map(|(id, stream)| point(*id, stream)).chain(self.info()));
        points.retain(|point| !self.policy.only_judges(&point.metric.name));
        let mut of_objectives = self.objective_points();
        if self.sums_objectives() {
            of_objectives.retain(|point| point.metric.kind == Kind::Gauge);
            of_objectives.iter_mut().for_each(|point| self.drop_attributes_of(point));
        }
        points.append(&mut of_objectives);
        points.sort_by(|a, b| {
            (&a.metric.name, a.metric.kind, &a.attributes).cmp(&(
                &b.metric.name,
                b.metric.kind,
                &b.attributes,
            ))
        });
        self.merge_gauges(&mut points);
        let time = points.iter().fold(now, |time, point| time.max(point.start.saturating_add(1)));
        Snapshot { resource: self.identity.resource.clone(), time, points }
    }

    /// See [`Snapshot::drop_namesakes`]. Planning keeps all names apart but those of `metrics.native_names`.
    pub fn drop_namesakes(&self, snapshot: &mut Snapshot, naming: Naming) {
        if self.policy.metrics.native_names && naming != Naming::Verbatim {
            snapshot.drop_namesakes(naming);
        }
    }

    /// The longest of its engines' stall times, in seconds, with that engine's attributes.
    pub fn longest_stall(&self) -> Option<(f64, &Attributes)> {
        let streams = self.checkpoint.streams.values();
        let stalls = streams.filter(|stream| stream.metric.name == names::STALL_TIME);
        stalls
            .filter_map(|stream| Some((stream.gauge()?, &stream.attributes)))
            .max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// While stats are off, a total that the page lacks stops once it is delivered: a flat one would pass for
    /// an idle server. It carries on from there when they come back.
    fn shows(&self, stream: &Stream) -> bool {
        let is_gone = Some(stream.last_seen) < self.checkpoint.last_good_scrape;
        let has_stopped =
            is_gone && stream.last_seen <= self.delivered && self.recognition.stats() != StatsState::On;
        stream.exported && !stream.withheld && !has_stopped
    }

    pub(super) fn objective_points(&self) -> Vec<Point> {
        let is_left_out = |id| self.checkpoint.streams.get(&id).is_none_or(|stream| !self.shows(stream));
        let mut points = self.checkpoint.objectives.points(is_left_out);
        points.retain(|point| self.policy.wants(&point.metric.name, ""));
        points
    }

    fn info(&self) -> Option<Point> {
        static METRIC: LazyLock<Arc<Descriptor>> = LazyLock::new(|| {
            let description = "Always 1; the attributes say which server and version was recognised.".into();
            Arc::new(Descriptor {
                name: names::TARGET_INFO.into(),
                kind: Kind::Gauge,
                unit: String::new(),
                description,
            })
        });
        if !self.has_recognised {
            return None;
        }
        let server = self.recognition.server().unwrap_or("unknown");
        let version = self.recognition.server_version().unwrap_or("unknown");
        let role = self.recognition.roles.of_page.map(|role| (names::ROLE, role.as_str()));
        let attributes = [(names::PROVIDER, server), ("inference.server.version", version)]
            .into_iter()
            .chain(role)
            .collect();
        Some(Point {
            id: stream_id(&METRIC, &attributes),
            metric: METRIC.clone(),
            attributes,
            start: self.checkpoint.watching_since,
            value: Value::Gauge(1.0),
            exemplars: Vec::new(),
        })
    }
}
