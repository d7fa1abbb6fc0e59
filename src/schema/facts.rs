//! What a schema says about its server, apart from the mapping: how to tell it, and what each release
//! exposes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::version::{Range, Release, Releases};
use crate::model::Role;
use crate::prom::{Inventory, Sample, canonical};

#[derive(Debug, Default)]
pub struct Facts {
    /// The server's name in prose.
    pub title: String,
    /// Never empty once loaded. The first is the usual one.
    pub prefixes: Vec<String>,
    pub releases: Releases,
    /// Never empty once loaded.
    pub variants: Vec<Variant>,
    pub signs: Vec<Sign>,
    /// Its families may stand beside another server's on one page, and then both schemas apply.
    pub shares_page: bool,
    /// Labels whose value may name a role.
    pub role_labels: Vec<String>,
    pub clues: Vec<Clue>,
    pub switches: Vec<Switch>,
    pub notices: Vec<Notice>,
    /// The server's flag that shows hidden families.
    pub hidden_flag: Option<String>,
    /// Sorted by `prefixed`, then `key`.
    pub families: Vec<Family>,
}

impl Facts {
    /// The position of the family that has this canonical name on a page with this canonical prefix.
    pub fn position(&self, prefix: &str, key: &str) -> Option<usize> {
        key.strip_prefix(prefix)
            .and_then(|rest| self.search(true, rest).ok())
            .or_else(|| self.search(false, key).ok())
    }

    /// A binary search of `families`: `Err` holds the position at which the family would go.
    pub fn search(&self, prefixed: bool, key: &str) -> Result<usize, usize> {
        self.families.binary_search_by(|family| (family.prefixed, &*family.key).cmp(&(prefixed, key)))
    }

    /// The flag or feature without which this release leaves the family out.
    pub fn flag_of<'a>(&'a self, family: &'a Family, release: Release) -> Option<&'a str> {
        match &self.hidden_flag {
            Some(flag) if family.is_hidden(release) => Some(flag),
            _ => family.needs.as_deref(),
        }
    }

    /// The prefix that most of the page's families have. Of equals, the first listed.
    pub fn prefix_on(&self, page: &Inventory) -> &str {
        let uses = |prefix: &&String| {
            let prefix = canonical(prefix);
            let fits = |key: &str| {
                if prefix.is_empty() { self.search(true, key).is_ok() } else { key.starts_with(&prefix) }
            };
            page.families.iter().filter(|family| fits(&family.key)).count()
        };
        self.prefixes.iter().rev().max_by_key(uses).map_or("", |prefix| prefix)
    }

    /// The variants that a page with this prefix may come from, with their positions.
    pub fn variants_for(&self, prefix: &str) -> impl Iterator<Item = (usize, &Variant)> {
        let has_own_variants = self.variants.iter().any(|variant| variant.prefix.as_deref() == Some(prefix));
        let wanted = if has_own_variants { Some(prefix) } else { None };
        self.variants.iter().enumerate().filter(move |(_, variant)| variant.prefix.as_deref() == wanted)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FamilyType {
    Counter,
    Gauge,
    Histogram,
    Summary,
}

impl FamilyType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
            Self::Summary => "summary",
        }
    }
}

/// A metric family that some releases of the server expose.
#[derive(Debug, Clone)]
pub struct Family {
    /// As the server writes it, without the prefix if `prefixed`.
    pub name: Box<str>,
    /// The canonical form of `name`.
    pub key: Box<str>,
    pub prefixed: bool,
    pub kind: FamilyType,
    /// The releases that have it.
    pub life: Range,
    pub deprecated: Option<Release>,
    pub hidden: Option<Release>,
    pub variants: Presence,
    /// The flag or feature without which it is absent.
    pub needs: Option<Arc<str>>,
    /// It is expected only on a page that has one of these families.
    pub with: Patterns,
    /// It is not expected of a server in these roles.
    pub not_for: Box<[Role]>,
    /// If not empty, it is reported as missing only after one of these kinds of traffic.
    pub after: Box<[Traffic]>,
    /// It is never reported as missing.
    pub optional: bool,
    /// It is there even with statistics off, so it does not show that they are on.
    pub without_stats: bool,
    /// `false` if it lacks the label that tells the server's engines apart.
    pub per_engine: bool,
    pub replaced_by: Box<[String]>,
    /// A histogram's default bounds, for each range of releases.
    pub bounds: Box<[(Range, Box<[f64]>)]>,
}

impl Family {
    pub fn full_name(&self, prefix: &str) -> String {
        format!("{}{}", if self.prefixed { prefix } else { "" }, self.name)
    }

    pub fn exists(&self, release: Release, variant: usize) -> bool {
        self.life.contains(release) && self.variants.covers(release, variant)
    }

    pub fn bounds(&self, release: Release) -> Option<&[f64]> {
        self.bounds.iter().find(|(range, _)| range.contains(release)).map(|(_, bounds)| &**bounds)
    }

    pub fn is_deprecated(&self, release: Release) -> bool {
        self.deprecated.is_some_and(|since| since <= release)
    }

    pub fn is_hidden(&self, release: Release) -> bool {
        self.hidden.is_some_and(|since| since <= release)
    }
}

/// For each variant, by position, the releases that have a family or label. A variant beyond the end of the
/// list has it in every release.
#[derive(Debug, Clone, Default)]
pub struct Presence(pub Box<[Range]>);

impl Presence {
    pub fn covers(&self, release: Release, variant: usize) -> bool {
        self.0.get(variant).is_none_or(|range| range.contains(release))
    }
}

/// One of a server's implementations, whose families differ within one release.
#[derive(Debug)]
pub struct Variant {
    pub name: String,
    pub life: Range,
    /// The releases in which it may be the default.
    pub usual: Range,
    /// Set for a repackaging, such as Ray's, that is told by its prefix. It may have any of the server's
    /// families.
    pub prefix: Option<String>,
    /// If not empty, only these are expected.
    pub expects: Patterns,
    /// If not empty, nothing is reported missing until one of these appears.
    pub with: Patterns,
}

/// Families and labels that identify a server's page.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    /// Whole names, prefix included.
    pub families: Patterns,
    #[serde(default)]
    pub labels: Vec<String>,
    #[serde(default)]
    pub without_labels: Vec<String>,
    #[serde(default)]
    pub priority: i32,
    /// Other programs use these names too, so the schema must know all the rest of the page.
    #[serde(default)]
    pub weak: bool,
    /// The role of a server that shows this sign.
    pub role: Option<Role>,
}

impl Sign {
    pub fn is_on(&self, page: &Inventory) -> bool {
        page.families.iter().any(|family| {
            self.families.matches(&family.key)
                && self.labels.iter().all(|label| family.label(label).is_some())
                && self.without_labels.iter().all(|label| family.label(label).is_none())
        })
    }
}

/// A label that only some releases put on a family.
#[derive(Debug)]
pub struct Clue {
    pub family: String,
    pub label: String,
    pub life: Range,
    pub variants: Presence,
    /// Lacking the label rules a release out, as having it does.
    pub strict: bool,
}

/// A setting of the server that turns statistics on, and how to tell that it is off.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    pub advice: String,
    /// Named when the page has no statistics at all, and no symptom tells why.
    #[serde(default)]
    pub main: bool,
    /// A healthy server may look the same.
    #[serde(default)]
    pub possible: bool,
    pub when: Option<Symptom>,
}

/// Why a healthy server's page has no model's metrics.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notice {
    pub text: String,
    #[serde(default)]
    pub when: Symptom,
}

/// Traffic that a page shows, as one total over another: more tokens than requests, say.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Traffic {
    pub more: String,
    pub than: String,
    /// A factor on `than`.
    pub times: Option<f64>,
    /// Only series whose labels have one of these values count.
    #[serde(default)]
    pub select: BTreeMap<String, Vec<String>>,
}

impl Traffic {
    pub fn is_on(&self, page: &Inventory, prefix: &str) -> bool {
        let is_selected = |sample: &Sample| {
            self.select.iter().all(|(label, values)| {
                let found = sample.label(label).unwrap_or_default();
                values.iter().any(|value| *value == found)
            })
        };
        let total = |family: &str| page.total(&canonical(&format!("{prefix}{family}")), is_selected);
        total(&self.more) > total(&self.than) * self.times.unwrap_or(1.0)
    }
}

/// A condition on a page's families. It holds when every list that is not empty does.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Symptom {
    /// One of these has samples.
    pub has: Patterns,
    /// One of these is declared without samples.
    pub empty: Patterns,
    /// None of these has samples.
    pub lacks: Patterns,
}

impl Symptom {
    pub fn is_on(&self, page: &Inventory, prefix: &str) -> bool {
        let has_samples =
            |patterns: &Patterns| patterns.on(page, prefix).any(|family| family.first.is_some());
        let is_declared_only = self.empty.on(page, prefix).any(|family| family.first.is_none());
        (self.has.is_empty() || has_samples(&self.has))
            && (self.empty.is_empty() || is_declared_only)
            && !has_samples(&self.lacks)
    }
}

/// Family names in canonical form. One that ends in `*` matches every name that starts so.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Patterns(Option<Arc<[String]>>);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a family name; `*` may only end one")]
pub struct PatternError(String);

impl TryFrom<Vec<String>> for Patterns {
    type Error = PatternError;

    fn try_from(names: Vec<String>) -> Result<Self, PatternError> {
        for name in &names {
            if name.is_empty() || name.strip_suffix('*').unwrap_or(name).contains('*') {
                return Err(PatternError(name.clone()));
            }
        }
        if names.is_empty() {
            return Ok(Self(None));
        }
        Ok(Self(Some(names.iter().map(|name| canonical(name)).collect())))
    }
}

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn matches(&self, key: &str) -> bool {
        let mut patterns = self.0.as_deref().unwrap_or_default().iter();
        patterns
            .any(|pattern| pattern.strip_suffix('*').map_or(pattern == key, |start| key.starts_with(start)))
    }

    /// The page's families that match once the canonical `prefix` is taken off.
    pub fn on<'p, 'a>(
        &self,
        page: &'p Inventory<'a>,
        prefix: &str,
    ) -> impl Iterator<Item = &'p crate::prom::Family<'a>> {
        page.families
            .iter()
            .filter(move |family| self.matches(family.key.strip_prefix(prefix).unwrap_or(&family.key)))
    }
}
