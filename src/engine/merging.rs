//! `metrics.drop_attributes`: merges the streams that differ only in those attributes.
//!
//! Such a stream is still worked out by itself, as a *part*, so that resets, stalls and latencies are found for
//! each engine. After each scrape, what a part has counted is moved into a *sum*, which is exported in its place.
//! A sum so only grows, whichever parts come and go, and is stored like any other stream. Gauges have no totals,
//! and are merged in each snapshot.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::Engine;
use super::class::Class;
use super::latency::{Interval, Placed, Requests};
use super::stream::{Standing, Stream, Total, stream_id};
use crate::model::{Histogram, Kind, Nanos, Point, Value, names};

impl Engine {
    /// Moves what the parts and the objectives have counted into their sums.
    pub(super) fn add_up_parts(&mut self) {
        let mut parts = Vec::new();
        for (id, stream) in &mut self.checkpoint.streams {
            match &mut stream.standing {
                Standing::Sum { has_parts } => *has_parts = false,
                Standing::Part(_)
                    if stream.metric.kind != Kind::Gauge && stream.exported && !stream.withheld =>
                {
                    parts.push((Reverse(stream.last_seen), *id));
                }
                _ => {}
            }
        }
        // A sum takes its bounds from its first part, so those that are on the page come first.
        parts.sort_unstable();
        for (_, id) in parts {
            self.add_up_part(id);
        }
        if self.sums_objectives() {
            for mut point in self.take_objective_counters() {
                self.drop_attributes_of(&mut point);
                self.add_objective_counter(point);
            }
        }
    }

    fn add_up_part(&mut self, id: u64) {
        let streams = &mut self.checkpoint.streams;
        let Some(mut part) = streams.swap_remove(&id) else { return };
        if let Standing::Part(merged) = &part.standing
            && !matches!(part.total, Total::Absent)
        {
            let sum = streams.entry(merged.id).or_insert_with(|| {
                Stream::new(part.metric.clone(), merged.attributes.clone(), part.class, part.start).into_sum()
            });
            if sum.note_part(part.last_seen) || matches!(sum.total, Total::Absent) {
                sum.metric = part.metric.clone();
                sum.follow(&part.total);
            }
            move_total(&mut part.total, &mut sum.total);
            part.start = part.start.max(part.last_seen);
        }
        streams.insert(id, part);
    }

    /// Whether the objectives' counters go out through sums. Once they do, their totals are there.
    pub(super) fn sums_objectives(&self) -> bool {
        let is_objective =
            |stream: &Stream| stream.is_sum() && stream.attributes.get(names::SLO_NAME).is_some();
        self.checkpoint.objectives.judge_count() > 0
            && (self.policy.drops_attributes() || self.checkpoint.streams.values().any(is_objective))
    }

    /// For new settings. What the objectives counted before they went through sums keeps its attributes, since a
    /// backend already has some of it under those.
    pub(super) fn close_objective_counters(&mut self) {
        if self.policy.drops_attributes() {
            for point in self.take_objective_counters() {
                if point.value != Value::Counter(0.0) {
                    self.add_objective_counter(point);
                }
            }
        }
    }

    fn take_objective_counters(&mut self) -> Vec<Point> {
        let mut points = self.objective_points();
        points.retain(|point| point.metric.kind == Kind::Counter);
        self.checkpoint.objectives.restart_counters();
        points
    }

    fn add_objective_counter(&mut self, Point { id, metric, attributes, start, value, .. }: Point) {
        let now = self.checkpoint.last_good_scrape.unwrap_or(start);
        let new = || Stream::new(metric, attributes, Class::Mapped, start).into_sum();
        let sum = self.checkpoint.streams.entry(id).or_insert_with(new);
        sum.note_part(now);
        sum.add_derived(value.number().unwrap_or_default(), now);
    }

    pub(super) fn drop_attributes_of(&self, point: &mut Point) {
        if let Some(attributes) = self.policy.without_dropped(&point.attributes) {
            point.id = stream_id(&point.metric, &attributes);
            point.attributes = attributes;
        }
    }

    /// Merges neighbouring gauges that have one identity, by their metric's rule.
    pub(super) fn merge_gauges(&self, points: &mut Vec<Point>) {
        let is_same_gauge = |a: &Point, b: &Point| a.id == b.id && a.metric.kind == Kind::Gauge;
        for same in points.chunk_by_mut(is_same_gauge).filter(|same| same.len() > 1) {
            let values = same.iter().filter_map(|point| point.value.number());
            let merged = self.recognition.merge_of(&same[0].metric.name).combine(values);
            same[0].value = Value::Gauge(merged.unwrap_or(f64::MAX));
        }
        points.dedup_by(|a, b| is_same_gauge(a, b));
    }

    /// For the first plan under new settings, which was made `now`. A total that now goes on in a sum keeps
    /// its attributes, and ends once it is delivered: nothing is lost, and nothing arrives under both.
    pub(super) fn regroup(&mut self, now: Nanos) {
        let Self { checkpoint, policy, .. } = self;
        checkpoint.streams.retain(|_, stream| match &stream.standing {
            Standing::Part(merged) => {
                policy.without_dropped(&stream.attributes).as_ref() == Some(&merged.attributes)
            }
            _ => true,
        });
        let sum_of = |stream: &Stream| match &stream.standing {
            Standing::Part(merged) => Some(merged.id),
            _ => None,
        };
        let sums: HashSet<u64> = checkpoint.streams.values().filter_map(sum_of).collect();
        for (id, stream) in &mut checkpoint.streams {
            let gives_way = matches!(stream.standing, Standing::Own)
                && stream.last_seen != now
                && stream.exported
                && !stream.withheld
                && stream.metric.kind != Kind::Gauge
                && (sums.contains(id) || policy.without_dropped(&stream.attributes).is_some());
            if gives_way || stream.is_sum() {
                stream.standing = Standing::Sum { has_parts: false };
                stream.last_seen = now;
            }
        }
    }

    /// Removes the sums that have no parts left, once they are safe with the exporters.
    pub(super) fn remove_ended_sums(&mut self) {
        self.checkpoint.streams.retain(|_, stream| {
            !matches!(stream.standing, Standing::Sum { has_parts: false })
                || stream.last_seen > self.delivered
        });
    }
}

impl Stream {
    fn into_sum(mut self) -> Self {
        self.standing = Standing::Sum { has_parts: false };
        self
    }

    /// Returns whether it is a sum's first part in this round.
    fn note_part(&mut self, last_seen: Nanos) -> bool {
        self.last_seen = self.last_seen.max(last_seen);
        match &mut self.standing {
            Standing::Sum { has_parts } => !std::mem::replace(has_parts, true),
            _ => false,
        }
    }

    /// Takes on the part's bounds, and is refined if that is.
    fn follow(&mut self, part: &Total) {
        self.set_refined(matches!(part, Total::Refined(_)));
        match (&mut self.total, part) {
            (Total::Absent, Total::Counter(_)) => self.total = Total::Counter(0.0),
            (Total::Absent, Total::Histogram(part)) => {
                self.total = Total::Histogram(Histogram::empty(part.bounds.clone()));
            }
            (Total::Histogram(sum), Total::Histogram(part)) if sum.bounds != part.bounds => {
                *sum = sum.with_bounds(&part.bounds);
            }
            (Total::Refined(sum), Total::Refined(part)) => {
                sum.follow_bounds(part.server_bounds());
                sum.set_explicit_bounds(part.explicit_bounds());
                sum.release(Nanos::MAX, &mut Placed::default(), None);
            }
            _ => {}
        }
    }
}

fn move_total(part: &mut Total, sum: &mut Total) {
    match (part, sum) {
        (Total::Counter(part), Total::Counter(sum)) => *sum = (*sum + std::mem::take(part)).min(f64::MAX),
        (Total::Histogram(part), Total::Histogram(sum)) => {
            sum.add(part);
            part.clear();
        }
        (Total::Refined(part), Total::Refined(sum)) => {
            sum.add_totals_of(part);
            part.clear_totals();
        }
        // Without `infertap.source`, a derived histogram may meet one that is not refined.
        (Total::Refined(part), Total::Histogram(sum)) => {
            sum.add(part.server_layout());
            part.clear_totals();
        }
        (Total::Histogram(part), Total::Refined(sum)) if part.totals.count > 0 => {
            sum.hold(Interval::new(0, 0, Requests::Counted(part.clone())));
            part.clear();
        }
        _ => {}
    }
}
