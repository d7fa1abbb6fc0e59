//! A file's `inputs` and `derived` keys.

use std::collections::BTreeMap;

use serde_saphyr::Spanned;

use super::error::{Invalid, LineError, at};
use super::file::{FamilySign, Pairs};
use super::metrics::Metrics;
use super::names::check_name;
use super::stall;
use crate::model::{Attributes, Kind};
use crate::schema::{Recipe, Schema};

/// The unexported metric that stands for each of the file's `inputs`.
type Inputs = BTreeMap<String, String>;

/// Adds a file's recipes. A histogram's go ahead of earlier files', and a counter's replace those.
pub fn add(
    schema: &mut Schema,
    metrics: &Metrics,
    families: Pairs<FamilySign>,
    derived: Pairs<Vec<Spanned<Recipe>>>,
) -> Result<(), LineError> {
    let mut inputs = Inputs::new();
    for (name, family) in &families.0 {
        inputs.insert(name.value.clone(), stall::add_rule(schema, family, Kind::Counter).map_err(at(name))?);
    }
    for (name, recipes) in derived.0 {
        let kind = metrics.get(&name.value).map_err(at(&name))?.metric.kind;
        if recipes.is_empty() {
            metrics.rule(&mut schema.metrics, &name.value, Attributes::default()).map_err(at(&name))?;
        }
        let mut by_rule: BTreeMap<usize, Vec<Recipe>> = BTreeMap::new();
        for written in &recipes {
            let mut recipe = written.value.clone();
            if kind != recipe.makes() {
                let made = recipe.makes().as_str();
                let reason = format!("this recipe makes a {made}, but {} is a {}", name.value, kind.as_str());
                return Err(LineError::at(written, reason));
            }
            let attributes = resolve(schema, &inputs, &name.value, &mut recipe).map_err(at(written))?;
            let position = metrics.rule(&mut schema.metrics, &name.value, attributes).map_err(at(&name))?;
            by_rule.entry(position).or_default().push(recipe);
        }
        for (position, recipes) in by_rule {
            if let Some(rule) = schema.metrics.get_mut(position) {
                let replaced = if kind == Kind::Counter { rule.recipes.len() } else { 0 };
                rule.recipes.splice(0..replaced, recipes);
            }
        }
    }
    Ok(())
}

/// Checks a recipe, and has it name metrics in place of the file's `inputs`. Returns its fixed attributes.
fn resolve(
    schema: &Schema,
    inputs: &Inputs,
    output: &str,
    recipe: &mut Recipe,
) -> Result<Attributes, Invalid> {
    let resolve_total = |input: &mut String| match inputs.get(input) {
        Some(metric) => {
            input.clone_from(metric);
            Ok(())
        }
        None => check_input(schema, output, input, &[Kind::Counter, Kind::Histogram]),
    };
    let (attributes, variants) = match recipe {
        Recipe::Count(count) => {
            if count.of.is_empty() {
                return Err(Invalid("a count needs at least one input under `of`".to_owned()));
            }
            count.inputs_mut().try_for_each(resolve_total)?;
            (&count.attributes, &count.variants)
        }
        Recipe::Remainder(remainder) => {
            resolve_total(&mut remainder.started)?;
            resolve_total(&mut remainder.finished)?;
            for gauge in &remainder.open {
                check_input(schema, output, gauge, &[Kind::Gauge])?;
            }
            (&remainder.attributes, &remainder.variants)
        }
        _ => return check_histogram_recipe(schema, output, recipe).map(|()| Attributes::default()),
    };
    for key in attributes.keys() {
        check_name("attribute", key)?;
    }
    match variants.iter().find(|name| schema.facts.variants.iter().all(|known| known.name != **name)) {
        Some(name) => Err(Invalid(format!("{name} is not one of the `variants`"))),
        None => Ok(attributes.iter().collect()),
    }
}

fn check_histogram_recipe(schema: &Schema, output: &str, recipe: &Recipe) -> Result<(), Invalid> {
    let (kind, quantiles) = match recipe {
        Recipe::Mean { quantiles, .. } => (Kind::Counter, quantiles.as_deref()),
        Recipe::Sum { of } if of.is_empty() => {
            return Err(Invalid("a sum needs at least one histogram".to_owned()));
        }
        _ => (Kind::Histogram, None),
    };
    for input in recipe.inputs() {
        check_input(schema, output, input, &[kind])?;
    }
    quantiles.map_or(Ok(()), |input| check_input(schema, output, input, &[Kind::Gauge]))
}

fn check_input(schema: &Schema, output: &str, input: &str, kinds: &[Kind]) -> Result<(), Invalid> {
    if input == output {
        return Err(Invalid(format!("{output} cannot be made from itself")));
    }
    let rule = schema.metrics.iter().find(|rule| rule.metric.name == input && !rule.sources.is_empty());
    let rule = rule.ok_or_else(|| {
        Invalid(format!("no family of {} maps to the recipe's input {input}", schema.server))
    })?;
    if kinds.contains(&rule.metric.kind) {
        return Ok(());
    }
    let needed = kinds.iter().map(|kind| kind.as_str()).collect::<Vec<_>>().join(" or a ");
    Err(Invalid(format!("the recipe needs a {needed}, but {input} is a {}", rule.metric.kind.as_str())))
}
