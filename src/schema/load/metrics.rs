//! The output metrics that all servers draw on: one name has one type and one unit.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_saphyr::Spanned;

use super::file::{Metric, Pairs};
use super::{Mistake, at, check_name};
use crate::model::text::nearest;
use crate::model::{Attributes, Descriptor, Kind};
use crate::schema::{Merge, Recipe, Rule, Schema};

pub struct Definition {
    pub metric: Arc<Descriptor>,
    pub group: String,
    pub merge: Merge,
}

#[derive(Default)]
pub struct Metrics(BTreeMap<String, Definition>);

impl Metrics {
    /// A second definition may change the group, the description and the merge rule.
    pub fn define(&mut self, name: &str, metric: Metric) -> Result<(), String> {
        let Metric { kind, unit, group, about, merge } = metric;
        check_name("metric", name)?;
        if name.starts_with("infertap.") {
            return Err(format!("{name}: names that start with `infertap.` are the sidecar's own"));
        }
        if unit.len() > 63 || !unit.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "{unit:?} is not a legal unit: use up to 63 ASCII characters, as in s, By or {{token}}"
            ));
        }
        if group.is_empty() || !group.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
            return Err(format!(
                "{group:?} is not a legal group name: use lower-case letters, digits and `_`"
            ));
        }
        if merge.is_some() && kind != Kind::Gauge {
            return Err(format!(
                "`merge` is for gauges; {name} is a {}, which always adds up",
                kind.as_str()
            ));
        }
        let earlier = self.0.get(name);
        if let Some(known) =
            earlier.map(|known| &known.metric).filter(|known| known.kind != kind || known.unit != unit)
        {
            let (was, is) = (known.kind.as_str(), kind.as_str());
            return Err(format!(
                "{name} is already a {was} in {}, so it cannot be a {is} in {unit}",
                known.unit
            ));
        }
        let merge = merge.or(earlier.map(|known| known.merge)).unwrap_or(Merge::Sum);
        let metric = Arc::new(Descriptor { name: name.to_owned(), kind, unit, description: about });
        self.0.insert(name.to_owned(), Definition { metric, group, merge });
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<&Definition, String> {
        check_name("metric", name)?;
        self.0.get(name).ok_or_else(|| {
            let near = nearest(name, self.0.keys().map(String::as_str)).unwrap_or_default();
            format!("no metric is named {name} (the nearest is {near}); to define it, give `about`, `unit` and `group`")
        })
    }

    /// The position of the schema's rule for this metric and these attributes, added if need be.
    pub fn rule(&self, rules: &mut Vec<Rule>, name: &str, attributes: Attributes) -> Result<usize, String> {
        let Definition { metric, group, merge } = self.get(name)?;
        Ok(rules
            .iter()
            .position(|rule| rule.metric.name == name && rule.attributes == attributes)
            .unwrap_or_else(|| {
                let (metric, group, merge) = (Arc::clone(metric), group.clone(), *merge);
                rules.push(Rule {
                    metric,
                    group,
                    attributes,
                    merge,
                    sources: Vec::new(),
                    recipes: Vec::new(),
                });
                rules.len() - 1
            }))
    }

    /// Adds a file's recipes, ahead of earlier files'.
    pub fn derive(&self, schema: &mut Schema, derived: Pairs<Vec<Spanned<Recipe>>>) -> Result<(), Mistake> {
        for (name, recipes) in derived.0 {
            let position =
                self.rule(&mut schema.metrics, &name.value, Attributes::default()).map_err(at(&name))?;
            let kind = self.get(&name.value).map_err(at(&name))?.metric.kind;
            for recipe in &recipes {
                if kind != Kind::Histogram {
                    let reason =
                        format!("a recipe makes a histogram, but {} is a {}", name.value, kind.as_str());
                    return Err(Mistake::at(recipe, reason));
                }
                check_inputs(schema, &name.value, &recipe.value).map_err(at(recipe))?;
            }
            if let Some(rule) = schema.metrics.get_mut(position) {
                rule.recipes.splice(0..0, recipes.into_iter().map(|recipe| recipe.value));
            }
        }
        Ok(())
    }

    /// Gives each rule its metric's last definition.
    pub fn settle(&self, rules: &mut Vec<Rule>) {
        for rule in rules.iter_mut() {
            if let Some(last) = self.0.get(&rule.metric.name) {
                (rule.metric, rule.merge) = (Arc::clone(&last.metric), last.merge);
                rule.group.clone_from(&last.group);
            }
            rule.sources.shrink_to_fit();
        }
        rules.shrink_to_fit();
    }
}

fn check_inputs(schema: &Schema, output: &str, recipe: &Recipe) -> Result<(), String> {
    let (kind, quantiles) = match recipe {
        Recipe::Mean { quantiles, .. } => (Kind::Counter, quantiles.as_deref()),
        Recipe::Sum { of } if of.is_empty() => return Err("a sum needs at least one histogram".to_owned()),
        _ => (Kind::Histogram, None),
    };
    for (input, kind) in
        recipe.inputs().into_iter().map(|input| (input, kind)).chain(quantiles.zip(Some(Kind::Gauge)))
    {
        if input == output {
            return Err(format!("{output} cannot be made from itself"));
        }
        let rule = schema.metrics.iter().find(|rule| rule.metric.name == input && !rule.sources.is_empty());
        let rule =
            rule.ok_or_else(|| format!("no family of {} maps to the recipe's input {input}", schema.server))?;
        if rule.metric.kind != kind {
            return Err(format!(
                "the recipe needs a {}, but {input} is a {}",
                kind.as_str(),
                rule.metric.kind.as_str()
            ));
        }
    }
    Ok(())
}
