//! Plans busy time, saturated time and the peaks, for each scope that has their gauges.

use super::planner::{Origin, Planner, ScopeStreams};
use crate::engine::plan::{Plan, WatchedGauge};
use crate::model::{Attributes, names};
use crate::schema::Schema;

impl Planner<'_> {
    pub(super) fn plan_saturation(
        &mut self,
        schema: &Schema,
        scope: &Attributes,
        scoped: &ScopeStreams,
        plan: &mut Plan,
    ) {
        let rule_of = |name: &str| schema.metrics.iter().find(|rule| rule.metric.name == name);
        for (metric, gauge) in names::SATURATION {
            if let Some(gauges) = scoped.get(gauge)
                && !scoped.contains_key(metric)
                && let (Some(rule), Some(gauge_rule)) = (rule_of(metric), rule_of(gauge))
                && self.policy.wants(metric, &rule.group)
            {
                plan.watched_gauges.push(WatchedGauge {
                    stream: self.rule_stream(rule, scope, &[], Origin::Derived).0,
                    gauges: gauges.keys().copied().collect(),
                    merge: gauge_rule.merge,
                });
            }
        }
    }
}
