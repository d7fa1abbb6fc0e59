//! The output metrics that all servers draw on: one name has one type and one unit.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::error::Invalid;
use super::file::Metric;
use super::names::check_name;
use crate::model::text::nearest;
use crate::model::{Attributes, Descriptor, Kind, names};
use crate::schema::{Merge, Rule};

/// OpenTelemetry's limit for a unit.
const MAX_UNIT_BYTES: usize = 63;

pub struct Definition {
    pub metric: Arc<Descriptor>,
    pub group: String,
    pub merge: Merge,
}

#[derive(Default)]
pub struct Metrics(BTreeMap<String, Definition>);

impl Metrics {
    /// A second definition may change the group, the description and the merge rule.
    pub fn define(&mut self, name: &str, metric: Metric) -> Result<(), Invalid> {
        let Metric { kind, unit, group, about, merge } = metric;
        check_name("metric", name)?;
        if name.starts_with("infertap.") {
            return Err(Invalid(format!("{name}: names that start with `infertap.` are the sidecar's own")));
        }
        if unit.len() > MAX_UNIT_BYTES || !unit.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Invalid(format!(
                "{unit:?} is not a legal unit: use up to {MAX_UNIT_BYTES} ASCII characters, as in s, By or {{token}}"
            )));
        }
        if group.is_empty() || !group.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
            return Err(Invalid(format!(
                "{group:?} is not a legal group name: use lower-case letters, digits and `_`"
            )));
        }
        if merge.is_some() && kind != Kind::Gauge {
            return Err(Invalid(format!(
                "`merge` is for gauges; {name} is a {}, which always adds up",
                kind.as_str()
            )));
        }
        let earlier = self.0.get(name);
        if let Some(Definition { metric: known, .. }) = earlier
            && (known.kind != kind || known.unit != unit)
        {
            let was = known.kind.as_str();
            let is = kind.as_str();
            return Err(Invalid(format!(
                "{name} is already a {was} in {}, so it cannot be a {is} in {unit}",
                known.unit
            )));
        }
        let merge = merge.or(earlier.map(|known| known.merge)).unwrap_or(Merge::Sum);
        let metric = Arc::new(Descriptor { name: name.to_owned(), kind, unit, description: about });
        self.0.insert(name.to_owned(), Definition { metric, group, merge });
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<&Definition, Invalid> {
        check_name("metric", name)?;
        self.0.get(name).ok_or_else(|| {
            let near = nearest(name, self.0.keys().map(String::as_str));
            let near = near.map(|near| format!(" (the nearest is {near})")).unwrap_or_default();
            let remedy = "to define it, give `about`, `unit` and `group`";
            Invalid(format!("no metric is named {name}{near}; {remedy}"))
        })
    }

    /// The position of the schema's rule for this metric and these attributes, added if need be.
    pub fn rule(&self, rules: &mut Vec<Rule>, name: &str, attributes: Attributes) -> Result<usize, Invalid> {
        let Definition { metric, group, merge } = self.get(name)?;
        let is_wanted = |rule: &Rule| rule.metric.name == name && rule.attributes == attributes;
        if let Some(position) = rules.iter().position(is_wanted) {
            return Ok(position);
        }
        rules.push(Rule {
            metric: Arc::clone(metric),
            group: group.clone(),
            attributes,
            merge: *merge,
            sources: Vec::new(),
            recipes: Vec::new(),
        });
        Ok(rules.len() - 1)
    }

    /// Gives every server that has one of their gauges the saturation metrics.
    pub fn add_saturation(&self, rules: &mut Vec<Rule>) {
        for (metric, gauge) in names::SATURATION {
            if rules.iter().any(|rule| rule.metric.name == gauge) {
                // The built-in files define these, so each is found.
                let _ = self.rule(rules, metric, Attributes::default());
            }
        }
    }

    /// Updates each rule to its metric's last definition, which may come from a later file than the rule.
    pub fn apply_last_definitions(&self, rules: &mut Vec<Rule>) {
        for rule in rules.iter_mut() {
            if let Some(last) = self.0.get(&rule.metric.name) {
                rule.metric = Arc::clone(&last.metric);
                rule.merge = last.merge;
                rule.group.clone_from(&last.group);
            }
            rule.sources.shrink_to_fit();
        }
        rules.shrink_to_fit();
    }
}
