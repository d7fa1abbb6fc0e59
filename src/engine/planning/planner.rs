//! Finds or creates the output streams of a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::gather::{Labels, label};
use super::labels::{Mapping, PageLabels};
use crate::engine::checkpoint::Checkpoint;
use crate::engine::class::Class;
use crate::engine::latency::MetricBounds;
use crate::engine::options::{Identity, Policy};
use crate::engine::stream::{Standing, Stream, part_id, stream_id};
use crate::model::{Attributes, Descriptor, Kind, Nanos, names};
use crate::schema::{Correction, Recognition, Rule};

pub struct Planner<'a> {
    pub policy: &'a Policy,
    pub identity: &'a Identity,
    pub recognition: &'a Recognition,
    pub checkpoint: &'a mut Checkpoint,
    pub now: Nanos,
}

/// The mapped streams of one model and engine, by metric name.
pub type ScopeStreams = BTreeMap<String, BTreeMap<u64, Option<Correction>>>;

/// Whether the server measures a stream's values, or we derive them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Server,
    Derived,
}

impl Planner<'_> {
    /// The attributes that say which model, replica and engine a series is about: its *scope*.
    pub(super) fn scope(&self, mapping: Mapping, labels: &Labels, page_labels: &PageLabels) -> Attributes {
        let schema = mapping.schema;
        let model = schema
            .model_labels
            .iter()
            .find_map(|name| label(labels, name))
            .or(self.identity.model.as_deref());
        let kept = page_labels
            .of_scope(mapping, labels)
            .filter(|(key, _)| *key != names::ENGINE || self.checkpoint.several_engines);
        kept.chain([(names::PROVIDER, schema.server.as_str())])
            .chain(model.map(|model| (names::MODEL, model)))
            .chain(self.role(labels))
            .collect()
    }

    /// The role attribute of a series with these labels.
    pub(super) fn role(&self, labels: &Labels) -> Option<(&'static str, &'static str)> {
        let role = self.recognition.roles.of_series(|name| label(labels, name))?;
        Some((names::ROLE, role.as_str()))
    }

    /// The stream of `rule` in `scope`, made if need be.
    pub fn rule_stream(
        &mut self,
        rule: &Rule,
        scope: &Attributes,
        more: &[(&str, &str)],
        origin: Origin,
    ) -> (u64, &mut Stream) {
        let name = rule.metric.name.as_str();
        let is_convention = names::REQUEST_LATENCIES.contains(&name);
        let operation = is_convention.then_some((names::OPERATION, self.policy.metrics.operation.as_str()));
        let source = match origin {
            Origin::Derived => Some((names::SOURCE, "derived")),
            Origin::Server if is_convention => Some((names::SOURCE, "server")),
            Origin::Server => None,
        };
        let attributes = scope
            .iter()
            .chain(more.iter().copied())
            .chain(rule.attributes.iter())
            .chain(operation)
            .chain(source)
            .collect();
        self.stream(&rule.metric, attributes, Class::Mapped, origin)
    }

    pub fn stream(
        &mut self,
        metric: &Arc<Descriptor>,
        attributes: Attributes,
        class: Class,
        origin: Origin,
    ) -> (u64, &mut Stream) {
        let (id, standing) = match self.policy.without_dropped(&attributes) {
            Some(merged) => (part_id(metric, &attributes), Standing::part_of(metric, merged)),
            None => (stream_id(metric, &attributes), Standing::Own),
        };
        let start = self.checkpoint.last_good_scrape.unwrap_or(self.checkpoint.watching_since).min(self.now);
        let stream = self
            .checkpoint
            .streams
            .entry(id)
            .or_insert_with(|| Stream::new(metric.clone(), attributes, class, start));
        stream.metric = metric.clone();
        stream.last_seen = self.now;
        stream.exported = true;
        stream.standing = standing;
        stream.set_refined(
            metric.kind == Kind::Histogram
                && (origin == Origin::Derived || self.policy.refines(&metric.name)),
        );
        if let Some(refined) = stream.refined() {
            let bounds = self.policy.bounds_of(&metric.name);
            refined.set_explicit_bounds(bounds.as_ref().unwrap_or(&MetricBounds::of(metric).explicit));
        }
        (id, stream)
    }
}

/// The streams of these metrics in one scope.
pub fn streams_of(scoped: &ScopeStreams, metrics: &[impl AsRef<str>]) -> Vec<u64> {
    let named = metrics.iter().filter_map(|name| scoped.get(name.as_ref()));
    named.flat_map(|streams| streams.keys().copied()).collect()
}
