//! The keys of a file that describe the server as a whole.

use serde_saphyr::Spanned;

use super::file::{Clues, File};
use super::{Mistake, at};
use crate::prom::canonical;
use crate::schema::Schema;
use crate::schema::facts::{Clue, Facts, Presence, Sign, Variant};
use crate::schema::version::Range;

pub fn check_name(name: &str) -> Result<(), String> {
    super::check_name("server", name)?;
    match name {
        "auto" | "infertap" => Err(format!("{name:?} is reserved; give the server another name")),
        _ => Ok(()),
    }
}

/// Lists grow, and single values are replaced.
pub fn describe(schema: &mut Schema, file: &mut File) -> Result<(), Mistake> {
    let facts = &mut schema.facts;
    for release in &file.releases {
        facts.releases.push(&release.value).map_err(at(release))?;
    }
    facts.prefixes.append(&mut file.prefixes);
    for (name, variant) in file.variants.0.drain(..) {
        if facts.variants.iter().any(|known| known.name == name.value) {
            return Err(Mistake::at(&name, format!("the variant {} is described already", name.value)));
        }
        if let Some(prefix) = variant.prefix.as_ref().filter(|prefix| !facts.prefixes.contains(prefix)) {
            return Err(Mistake::at(&name, format!("{prefix:?} is not one of the `prefixes`")));
        }
        let life = facts.releases.range(&variant.releases).map_err(at(&name))?;
        let usual = facts.releases.range(&variant.usual).map_err(at(&name))?;
        let (prefix, expects, with) = (variant.prefix, variant.expects, variant.with);
        facts.variants.push(Variant { name: name.value, life, usual, prefix, expects, with });
    }
    facts.signs.append(&mut file.signs);
    facts.switches.append(&mut file.switches);
    facts.title = file.title.take().unwrap_or(std::mem::take(&mut facts.title));
    facts.hidden_flag = file.hidden_flag.take().or(facts.hidden_flag.take());

    schema.model_labels.splice(0..0, file.model_labels.drain(..));
    schema.replica_labels.append(&mut file.replica_labels);
    for (label, attribute) in file.labels.0.drain(..) {
        super::check_name("attribute", &attribute).map_err(at(&label))?;
        schema.labels.insert(label.value, attribute);
    }
    if let Some(path) = file.version_path.take() {
        if !path.value.starts_with('/') || path.value.parse::<http::uri::PathAndQuery>().is_err() {
            return Err(Mistake::at(&path, "`version_path` must be a path such as /version"));
        }
        schema.version_path = Some(path.value);
    }
    if let Some(grace) = &file.stall_grace {
        let wrong =
            |error| Mistake::at(grace, format!("`stall_grace` must be a duration such as 30s: {error}"));
        schema.stall_grace = humantime::parse_duration(&grace.value).map_err(wrong)?;
    }
    schema.closed_port_advice = file.closed_port_advice.take().or(schema.closed_port_advice.take());
    schema.spans = file.spans.take().or(schema.spans.take());
    Ok(())
}

pub fn add_clues(facts: &mut Facts, clues: Vec<Spanned<Clues>>) -> Result<(), Mistake> {
    for place in &clues {
        let Clues { family, labels, variants, strict } = &place.value;
        super::families::check_known(facts, family).map_err(at(place))?;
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

/// Reads a list such as `[V0, V1 0.7.3]`.
pub fn presence(facts: &Facts, written: &[String]) -> Result<Presence, String> {
    let unlisted = |variant: &Variant| if variant.prefix.is_some() { Range::ALL } else { Range::NONE };
    let mut ranges: Vec<_> = facts.variants.iter().map(unlisted).collect();
    for item in written {
        let (name, range) = item.split_once(' ').unwrap_or((item, ""));
        let slot = facts.variants.iter().zip(&mut ranges).find(|(variant, _)| variant.name == name);
        *slot.ok_or_else(|| format!("{name} is not one of the `variants`"))?.1 =
            facts.releases.range(range.trim())?;
    }
    Ok(Presence(ranges.into()))
}

/// The sign of a server that states none: a name with one of its prefixes.
pub fn sign_of(prefixes: &[String]) -> Option<Sign> {
    let patterns: Vec<_> =
        prefixes.iter().filter(|prefix| !prefix.is_empty()).map(|prefix| format!("{prefix}*")).collect();
    let families =
        crate::schema::facts::Patterns::try_from(patterns).ok().filter(|patterns| !patterns.is_empty())?;
    Some(Sign { families, labels: Vec::new(), without_labels: Vec::new(), priority: 0, weak: false })
}
