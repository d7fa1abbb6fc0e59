//! The objectives of one model and engine, and their points.

use std::sync::{Arc, LazyLock};

use super::inbox::Inbox;
use super::judge::Judge;
use super::verdicts::{Latency, PerLatency};
use crate::config::Objective;
use crate::engine::options::matches_any;
use crate::engine::stream::stream_id;
use crate::model::{Attributes, Descriptor, Kind, Nanos, Point, Value, names};
use crate::state::record;

static JUDGED: LazyLock<Arc<Descriptor>> = LazyLock::new(|| {
    describe(names::SLO_JUDGED, Kind::Counter, "{request}", "Requests that were held to an objective's limit")
});
static MET: LazyLock<Arc<Descriptor>> = LazyLock::new(|| {
    describe(names::SLO_MET, Kind::Counter, "{request}", "Requests that met an objective's limit")
});
static TARGET: LazyLock<Arc<Descriptor>> = LazyLock::new(|| {
    describe(names::SLO_TARGET, Kind::Gauge, "1", "The share of requests that should meet an objective")
});

fn describe(name: &str, kind: Kind, unit: &str, description: &str) -> Arc<Descriptor> {
    Arc::new(Descriptor { name: name.into(), kind, unit: unit.into(), description: description.into() })
}

pub fn applies_to(objective: &Objective, scope: &Attributes) -> bool {
    objective.models.is_empty() || matches_any(&objective.models, scope.get(names::MODEL).unwrap_or_default())
}

#[derive(Debug)]
pub struct Scope {
    pub attributes: Attributes,
    pub inboxes: PerLatency<Inbox>,
    pub judges: Vec<Judge>,
}

impl Scope {
    pub fn new(attributes: Attributes, objectives: &[Objective]) -> Self {
        let mut scope = Self { attributes, inboxes: PerLatency::default(), judges: Vec::new() };
        scope.configure(objectives);
        scope
    }

    /// Keeps a judge for each objective that applies to this model. One that keeps its name keeps its totals.
    pub fn configure(&mut self, objectives: &[Objective]) {
        let mut earlier = std::mem::take(&mut self.judges);
        for objective in objectives {
            if applies_to(objective, &self.attributes) {
                let position = earlier.iter().position(|judge| judge.name == objective.name);
                let mut judge = position.map(|position| earlier.swap_remove(position)).unwrap_or_default();
                judge.configure(objective);
                self.judges.push(judge);
            }
        }
    }

    pub fn has_source(&self) -> bool {
        Latency::EACH.into_iter().any(|latency| self.inboxes[latency].has_source())
    }

    pub fn has_estimates(&self) -> bool {
        Latency::EACH.into_iter().any(|latency| !self.inboxes[latency].estimates.is_empty())
    }

    /// Judges what is in the inboxes, and empties them. New counters begin at `start`.
    pub fn judge(&mut self, start: Nanos) {
        for judge in &mut self.judges {
            judge.open_counters(&self.inboxes, start);
            judge.judge_spans(&self.inboxes);
            judge.judge_estimates(&self.inboxes);
        }
        for latency in Latency::EACH {
            self.inboxes[latency].spans.clear();
            self.inboxes[latency].unmatched_spans.clear();
            self.inboxes[latency].estimates.clear();
        }
    }

    /// Leaves out each criterion that rests on a stream for which `is_meaningless` holds.
    pub fn add_points(&self, points: &mut Vec<Point>, is_meaningless: &impl Fn(u64) -> bool) {
        let is_unknown = |latency: Latency| {
            self.inboxes[latency].histogram.as_ref().is_some_and(|source| is_meaningless(source.stream))
        };
        for judge in &self.judges {
            let named = || self.attributes.iter().chain([(names::SLO_NAME, judge.name.as_str())]);
            let mut first_start = None;
            for counter in &judge.counters {
                let uses = |latency: &Latency| judge.uses(counter.criterion, *latency);
                if Latency::EACH.into_iter().filter(uses).any(is_unknown) {
                    continue;
                }
                let source = if counter.is_exact { "server" } else { "derived" };
                let own = [(names::SLO_CRITERION, counter.criterion.as_str()), (names::SOURCE, source)];
                let attributes: Attributes = named().chain(own).collect();
                for (metric, count) in [(&JUDGED, counter.verdicts.requests), (&MET, counter.verdicts.met())]
                {
                    points.push(point(
                        metric,
                        attributes.clone(),
                        counter.start,
                        Value::Counter(count as f64),
                    ));
                }
                first_start.get_or_insert(counter.start);
            }
            if let Some(start) = first_start {
                points.push(point(&TARGET, named().collect(), start, Value::Gauge(judge.target)));
            }
        }
    }
}

fn point(metric: &Arc<Descriptor>, attributes: Attributes, start: Nanos, value: Value) -> Point {
    let id = stream_id(metric, &attributes);
    Point { id, metric: metric.clone(), attributes, start, value, exemplars: Vec::new() }
}

impl From<&Scope> for record::ObjectiveScope {
    fn from(scope: &Scope) -> Self {
        Self {
            attributes: record::Attribute::list(&scope.attributes),
            judges: scope.judges.iter().map(Into::into).collect(),
        }
    }
}

impl From<record::ObjectiveScope> for Scope {
    fn from(stored: record::ObjectiveScope) -> Self {
        Self {
            attributes: stored.attributes.into(),
            inboxes: PerLatency::default(),
            judges: stored.judges.into_iter().map(Into::into).collect(),
        }
    }
}
