//! A file's `stall` key.

use std::sync::Arc;

use super::error::{Invalid, LineError, at};
use super::file::{FamilySign, Stall, StallSign};
use crate::model::{Attributes, Descriptor, Kind};
use crate::schema::{Merge, Rule, SIGN_PREFIX, Schema, Source, Take};

/// Adds the file's signs to those of earlier files.
pub fn add(schema: &mut Schema, stall: &Stall) -> Result<(), LineError> {
    for sign in &stall.pending {
        let name = metric_of(schema, &sign.value, Some(Kind::Gauge)).map_err(at(sign))?;
        schema.stall.pending.push(name);
    }
    for sign in &stall.progress {
        let name = metric_of(schema, &sign.value, None).map_err(at(sign))?;
        schema.stall.progress.push(name);
    }
    for sign in &stall.arrivals {
        let name = metric_of(schema, &sign.value, Some(Kind::Counter)).map_err(at(sign))?;
        schema.stall.arrivals.push(name);
    }
    for sign in &stall.departures {
        let name = metric_of(schema, &sign.value, Some(Kind::Counter)).map_err(at(sign))?;
        schema.stall.departures.push(name);
    }
    Ok(())
}

/// The name of the sign's metric, which has to be of the `required` kind, if there is one.
fn metric_of(schema: &mut Schema, sign: &StallSign, required: Option<Kind>) -> Result<String, Invalid> {
    let name = match sign {
        StallSign::Family(sign) => return add_rule(schema, sign, required.unwrap_or(Kind::Counter)),
        StallSign::Metric(name) => name,
    };
    let Some(rule) = schema.metrics.iter().find(|rule| rule.metric.name == *name && !rule.sources.is_empty())
    else {
        let server = &schema.server;
        return Err(Invalid(format!(
            "no family of {server} maps to the sign {name}; for a family, write {{family: {name}}}"
        )));
    };
    match required {
        Some(kind) if kind != rule.metric.kind => Err(Invalid(format!(
            "this sign must be a {}, but {name} is a {}",
            kind.as_str(),
            rule.metric.kind.as_str()
        ))),
        _ => Ok(name.clone()),
    }
}

/// Maps the family to a metric that is never exported, and returns that metric's name.
pub fn add_rule(schema: &mut Schema, sign: &FamilySign, kind: Kind) -> Result<String, Invalid> {
    let since = sign.since.as_ref().map_or(Ok(0), |release| schema.facts.releases.exact(release))?;
    let name = format!("{SIGN_PREFIX}{}.{}", schema.server, schema.sign_rules.len());
    // The page tells the family's type, and so which of these fits.
    let sources = [Take::Whole, Take::Count].map(|take| Source {
        select: sign.select.clone(),
        since,
        ..Source::new(&sign.family, sign.prefixed.unwrap_or(true), take)
    });
    let metric = Descriptor { name: name.clone(), kind, unit: String::new(), description: String::new() };
    schema.sign_rules.push(Rule {
        metric: Arc::new(metric),
        group: String::new(),
        attributes: Attributes::default(),
        merge: Merge::Sum,
        sources: sources.into(),
        recipes: Vec::new(),
    });
    Ok(name)
}
