//! The keys of a file that describe the server as a whole.

use serde_saphyr::Spanned;

use super::error::{Invalid, LineError, at};
use super::file::{Clues, File};
use super::names::{check_known_family, check_name};
use crate::prom::canonical;
use crate::schema::facts::{Clue, Facts, Patterns, Presence, Sign, Variant};
use crate::schema::version::Range;
use crate::schema::{Meaning, Schema};

/// Merges the file's keys into the schema: lists are extended, and single values are replaced.
pub fn describe(schema: &mut Schema, file: &mut File) -> Result<(), LineError> {
    let facts = &mut schema.facts;
    for release in &file.releases {
        facts.releases.push(&release.value).map_err(at(release))?;
    }
    facts.prefixes.append(&mut file.prefixes);
    for (name, variant) in file.variants.0.drain(..) {
        if facts.variants.iter().any(|known| known.name == name.value) {
            return Err(LineError::at(&name, format!("the variant {} is described already", name.value)));
        }
        if let Some(prefix) = variant.prefix.as_ref().filter(|prefix| !facts.prefixes.contains(prefix)) {
            return Err(LineError::at(&name, format!("{prefix:?} is not one of the `prefixes`")));
        }
        let life = facts.releases.range(&variant.releases).map_err(at(&name))?;
        let usual = facts.releases.range(&variant.usual).map_err(at(&name))?;
        facts.variants.push(Variant {
            name: name.value,
            life,
            usual,
            prefix: variant.prefix,
            expects: variant.expects,
            with: variant.with,
        });
    }
    facts.signs.append(&mut file.signs);
    facts.shares_page = file.shares_page.unwrap_or(facts.shares_page);
    facts.role_labels.append(&mut file.role_labels);
    facts.notices.append(&mut file.notices);
    facts.switches.append(&mut file.switches);
    if let Some(title) = file.title.take() {
        facts.title = title;
    }
    facts.hidden_flag = file.hidden_flag.take().or(facts.hidden_flag.take());

    schema.model_labels.splice(0..0, file.model_labels.drain(..));
    for (label, attribute) in file.labels.0.drain(..) {
        check_name("attribute", &attribute).map_err(at(&label))?;
        schema.labels.declare(&label.value, Meaning::Kept(attribute));
    }
    if let Some(path) = file.version_path.take() {
        schema.version_path = Some(checked_path(path, "`version_path` must be a path such as /version")?);
    }
    if let Some(path) = file.metrics_path.take() {
        schema.metrics_path = Some(checked_path(path, "`metrics_path` must be a path such as /metrics")?);
    }
    schema.metrics_port = file.metrics_port.or(schema.metrics_port);
    if let Some(grace) = &file.stall_grace {
        let wrong =
            |error| LineError::at(grace, format!("`stall_grace` must be a duration such as 30s: {error}"));
        schema.stall_grace = humantime::parse_duration(&grace.value).map_err(wrong)?;
    }
    schema.single_process = file.single_process.unwrap_or(schema.single_process);
    schema.closed_port_advice = file.closed_port_advice.take().or(schema.closed_port_advice.take());
    schema.spans = file.spans.take().or(schema.spans.take());
    Ok(())
}

fn checked_path(path: Spanned<String>, refusal: &str) -> Result<String, LineError> {
    if !path.value.starts_with('/') || path.value.parse::<http::uri::PathAndQuery>().is_err() {
        return Err(LineError::at(&path, refusal));
    }
    Ok(path.value)
}

pub fn add_clues(facts: &mut Facts, clues: Vec<Spanned<Clues>>) -> Result<(), LineError> {
    for place in &clues {
        let Clues { family, labels, variants, strict } = &place.value;
        check_known_family(facts, family).map_err(at(place))?;
        let variants =
            variants.as_deref().map(|names| presence(facts, names)).transpose().map_err(at(place))?;
        for (label, range) in &labels.0 {
            facts.clues.push(Clue {
                family: canonical(family),
                label: label.value.clone(),
                life: facts.releases.range(range).map_err(at(label))?,
                variants: variants.clone().unwrap_or_default(),
                strict: *strict,
            });
        }
    }
    Ok(())
}

/// Reads an `in` list such as `[V0, V1 0.7.3]`. A variant that it leaves out never has the thing, unless it
/// is a repackaging, which may have anything.
pub fn presence(facts: &Facts, written: &[String]) -> Result<Presence, Invalid> {
    let unlisted = |variant: &Variant| if variant.prefix.is_some() { Range::ALL } else { Range::NONE };
    let mut ranges: Vec<_> = facts.variants.iter().map(unlisted).collect();
    for item in written {
        let (name, range) = item.split_once(' ').unwrap_or((item, ""));
        let range = facts.releases.range(range.trim())?;
        let Some(position) = facts.variants.iter().position(|variant| variant.name == name) else {
            return Err(Invalid(format!("{name} is not one of the `variants`")));
        };
        ranges[position] = range;
    }
    Ok(Presence(ranges.into()))
}

/// The sign of a server that states none: a name with one of its prefixes.
pub fn sign_of(prefixes: &[String]) -> Option<Sign> {
    let patterns: Vec<_> =
        prefixes.iter().filter(|prefix| !prefix.is_empty()).map(|prefix| format!("{prefix}*")).collect();
    if patterns.is_empty() {
        return None;
    }
    let families = Patterns::try_from(patterns).ok()?;
    Some(Sign {
        families,
        labels: Vec::new(),
        without_labels: Vec::new(),
        priority: 0,
        weak: false,
        role: None,
    })
}
