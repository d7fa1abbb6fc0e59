//! Chooses the families to rebuild: those that the files mention, or all that a server has.

use std::collections::{BTreeMap, BTreeSet};

use super::mentions::{Mentions, is_in_name};
use crate::prom::canonical;
use crate::schema::{Family, FamilyType, Release, Schema};

/// What follows a family's name in the names of its series.
const SUFFIXES: [&str; 4] = ["_bucket", "_sum", "_count", "_created"];

/// A server, and the release that the user named.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub schema: &'a Schema,
    pub release: Option<Release>,
}

impl Scope<'_> {
    pub fn release_or_newest(self) -> Release {
        self.release.unwrap_or(self.schema.facts.releases.newest())
    }
}

pub struct Wanted<'a> {
    pub scope: Scope<'a>,
    /// As queries write it, with the prefix.
    pub name: String,
    /// The schema's prefix that the name starts with.
    pub prefix: &'a str,
    pub kind: FamilyType,
    /// `None` if the schema does not know it.
    pub facts: Option<&'a Family>,
}

/// Whether a page with this prefix can have the family, in the named release or else in any.
pub fn is_served(scope: Scope, prefix: &str, family: &Family) -> bool {
    let facts = &scope.schema.facts;
    let releases = scope.release.map_or(0..=facts.releases.newest(), |release| release..=release);
    facts
        .variants_for(prefix)
        .any(|(variant, _)| releases.clone().any(|release| family.exists(release, variant)))
}

/// Under the server's usual prefix.
pub fn all(scope: Scope<'_>) -> Vec<Wanted<'_>> {
    let facts = &scope.schema.facts;
    let prefix = facts.prefixes.first().map_or("", String::as_str);
    let served = facts.families.iter().filter(|family| is_served(scope, prefix, family));
    let wanted = served.map(|family| known(scope, prefix, family, family.full_name(prefix)));
    wanted.filter(|wanted| wanted.name.chars().all(is_in_name)).collect()
}

/// Whatever the release, since old queries may outlive the family that they read.
pub fn mentioned<'a>(scope: Scope<'a>, mentions: &Mentions) -> Vec<Wanted<'a>> {
    let facts = &scope.schema.facts;
    let mut found = BTreeMap::new();
    let mut explained = BTreeSet::new();
    for prefix in &facts.prefixes {
        for family in &facts.families {
            for name in spellings(family, prefix) {
                let series = series_names(&name, family.kind);
                if series.iter().any(|series| mentions.words.contains(series)) {
                    explained.extend(series);
                    found.entry(name.clone()).or_insert(known(scope, prefix, family, name));
                }
            }
        }
    }
    for wanted in all(scope) {
        // A start such as `n.*` is more likely a part of some label's value.
        let is_meant = |start: &String| start.contains([':', '_']) && wanted.name.starts_with(start);
        if mentions.starts.iter().any(is_meant) {
            found.entry(wanted.name.clone()).or_insert(wanted);
        }
    }
    for wanted in mentions.words.difference(&explained).filter_map(|word| unknown(scope, word)) {
        found.entry(wanted.name.clone()).or_insert(wanted);
    }
    found.into_values().collect()
}

fn known<'a>(scope: Scope<'a>, prefix: &'a str, family: &'a Family, name: String) -> Wanted<'a> {
    Wanted { scope, name, prefix, kind: family.kind, facts: Some(family) }
}

/// Some collectors turn a colon into an underscore, and some add `_total` to a counter that lacks it.
fn spellings(family: &Family, prefix: &str) -> Vec<String> {
    let mut names = vec![family.full_name(prefix), family.full_name(&prefix.replace(':', "_"))];
    if family.kind == FamilyType::Counter && !family.name.ends_with("_total") {
        names.push(family.full_name(prefix) + "_total");
    }
    names
}

fn series_names(family: &str, kind: FamilyType) -> Vec<String> {
    match kind {
        FamilyType::Gauge => vec![family.to_owned()],
        FamilyType::Counter => vec![family.to_owned(), created_name(family)],
        FamilyType::Histogram | FamilyType::Summary => {
            SUFFIXES.iter().chain(&[""]).map(|suffix| format!("{family}{suffix}")).collect()
        }
    }
}

/// The series in which some client libraries give the time when a counter or histogram began.
pub fn created_name(family: &str) -> String {
    format!("{}_created", family.strip_suffix("_total").unwrap_or(family))
}

/// A word that looks like one of the server's families, with the type that its suffix suggests.
fn unknown<'a>(scope: Scope<'a>, word: &str) -> Option<Wanted<'a>> {
    let Schema { facts, labels, .. } = scope.schema;
    let is_sign =
        || facts.signs.iter().any(|sign| sign.labels.is_empty() && sign.families.matches(&canonical(word)));
    let usual = facts.prefixes.first()?;
    let own = facts.prefixes.iter().find(|prefix| !prefix.is_empty() && word.starts_with(*prefix));
    let prefix = own.or_else(|| (usual.is_empty() && is_sign()).then_some(usual))?;
    let rest = word.strip_prefix(prefix)?;
    // These would be `vllm:8000`, `vllm:latest`, a recording rule of the user's, a cut-off pattern and a label.
    if !rest.starts_with(|first: char| first.is_ascii_alphabetic())
        || !rest.contains('_')
        || rest.contains(':')
        || rest.ends_with('_')
        || labels.by_name(word).is_some()
    {
        return None;
    }
    let (name, kind) = match SUFFIXES.iter().find_map(|suffix| word.strip_suffix(suffix)) {
        Some(family) => (family, FamilyType::Histogram),
        None if word.ends_with("_total") => (word, FamilyType::Counter),
        None => (word, FamilyType::Gauge),
    };
    // A known family under a wrong suffix is on no page.
    let is_known = facts.position(&canonical(prefix), &canonical(word)).is_some();
    (!is_known).then(|| Wanted { scope, name: name.to_owned(), prefix, kind, facts: None })
}
