//! A schema file as written.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use crate::model::{Kind, Role};
use crate::schema::facts::{FamilyType, Notice, Patterns, Sign, Switch, Traffic};
use crate::schema::spans::SpanRules;
use crate::schema::{Correction, Merge, Recipe, Take};

/// The `format` key alone, so that a file in a later format is refused for that and not for its keys.
#[derive(Deserialize)]
pub struct Header {
    pub format: Spanned<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub format: Option<u32>,
    pub metrics: Pairs<Metric>,
    pub runtime: Patterns,
    pub server: Option<Spanned<String>>,
    pub title: Option<String>,
    pub prefixes: Vec<String>,
    pub signs: Vec<Sign>,
    pub shares_page: Option<bool>,
    pub role_labels: Vec<String>,
    pub notices: Vec<Notice>,
    pub metrics_path: Option<Spanned<String>>,
    pub metrics_port: Option<u16>,
    pub releases: Vec<Spanned<String>>,
    pub variants: Pairs<Variant>,
    pub clues: Vec<Spanned<Clues>>,
    pub model_labels: Vec<String>,
    pub labels: Pairs<String>,
    pub shares: Vec<String>,
    pub copies: Vec<String>,
    pub totals: BTreeMap<String, String>,
    pub keep_if_several: Vec<String>,
    pub replica_labels: Vec<String>,
    pub version_path: Option<Spanned<String>>,
    pub stall_grace: Option<Spanned<String>>,
    pub stall: Option<Stall>,
    pub single_process: Option<bool>,
    pub closed_port_advice: Option<String>,
    pub hidden_flag: Option<String>,
    pub switches: Vec<Switch>,
    pub spans: Option<SpanRules>,
    pub sections: Vec<Section>,
    pub inputs: Pairs<FamilySign>,
    pub derived: Pairs<Vec<Spanned<Recipe>>>,
}

impl File {
    /// Whether it is a whole schema, rather than a change to one.
    pub fn stands_alone(&self) -> bool {
        let has_signs = !self.prefixes.is_empty() || !self.signs.is_empty();
        has_signs && !self.sections.is_empty()
    }

    /// Whether it has a key that means nothing without `server`.
    pub fn describes_a_server(&self) -> bool {
        let lists = [
            self.prefixes.len(),
            self.signs.len(),
            self.role_labels.len(),
            self.notices.len(),
            self.releases.len(),
            self.variants.0.len(),
            self.clues.len(),
            self.model_labels.len(),
            self.labels.0.len(),
            self.shares.len(),
            self.copies.len(),
            self.totals.len(),
            self.keep_if_several.len(),
            self.replica_labels.len(),
            self.switches.len(),
            self.sections.len(),
            self.inputs.0.len(),
            self.derived.0.len(),
        ];
        lists.iter().any(|length| *length > 0)
            || [&self.title, &self.closed_port_advice, &self.hidden_flag].iter().any(|text| text.is_some())
            || self.shares_page.is_some()
            || self.metrics_path.is_some()
            || self.metrics_port.is_some()
            || self.version_path.is_some()
            || self.stall_grace.is_some()
            || self.stall.is_some()
            || self.single_process.is_some()
            || self.spans.is_some()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub unit: String,
    pub group: String,
    pub about: String,
    pub merge: Option<Merge>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Variant {
    pub releases: String,
    pub usual: String,
    pub prefix: Option<String>,
    pub expects: Patterns,
    pub with: Patterns,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Clues {
    pub family: String,
    pub labels: Pairs<String>,
    #[serde(rename = "in")]
    pub variants: Option<Vec<String>>,
    #[serde(default)]
    pub strict: bool,
}

/// A group of families, with the facts that they have by default.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    pub group: Option<String>,
    pub since: Option<String>,
    pub deprecated: Option<String>,
    pub hidden: Option<String>,
    pub removed: Option<String>,
    #[serde(rename = "in")]
    pub variants: Option<Vec<String>>,
    pub needs: Option<String>,
    pub with: Option<Patterns>,
    pub optional: Option<bool>,
    pub without_stats: Option<bool>,
    pub per_engine: Option<bool>,
    pub not_for: Option<Vec<Role>>,
    pub after: Option<Vec<Traffic>>,
    pub prefixed: Option<bool>,
    pub families: Pairs<Box<Entry>>,
}

/// A family's facts and its first mapping; under `also`, one more mapping.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    #[serde(rename = "type")]
    pub kind: Option<FamilyType>,
    pub since: Option<String>,
    pub deprecated: Option<String>,
    pub hidden: Option<String>,
    pub removed: Option<String>,
    pub replaced_by: Option<Vec<String>>,
    #[serde(rename = "in")]
    pub variants: Option<Vec<String>>,
    pub needs: Option<String>,
    pub with: Option<Patterns>,
    pub optional: Option<bool>,
    pub without_stats: Option<bool>,
    pub per_engine: Option<bool>,
    pub not_for: Option<Vec<Role>>,
    pub after: Option<Vec<Traffic>>,
    pub prefixed: Option<bool>,
    pub bounds: BTreeMap<String, Vec<f64>>,
    pub also: Vec<Spanned<Entry>>,

    pub to: Option<String>,
    pub about: Option<String>,
    pub unit: Option<String>,
    pub group: Option<String>,
    pub merge: Option<Merge>,
    #[serde(rename = "as")]
    pub output: Option<Kind>,
    pub attributes: BTreeMap<String, String>,
    pub take: Option<Take>,
    pub select: BTreeMap<String, Vec<String>>,
    pub keep: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub shares: Vec<String>,
    pub copies: Vec<String>,
    pub totals: BTreeMap<String, String>,
    pub adds: bool,
    pub beside: Patterns,
    pub not_beside: Patterns,
    pub split_over: Option<String>,
    pub scale: Option<f64>,
    pub offset: Option<f64>,
    pub min: Option<f64>,
    pub scale_before: Option<Box<ScaleBefore>>,
    pub frozen_without: Option<String>,
    pub correction: Option<Correction>,
    pub inherits: bool,
    pub replace: bool,
}

impl Entry {
    pub fn states_a_mapping(&self) -> bool {
        [&self.to, &self.about, &self.unit, &self.group, &self.frozen_without]
            .iter()
            .any(|text| text.is_some())
            || [self.scale, self.offset, self.min].iter().any(Option::is_some)
            || !self.attributes.is_empty()
            || !self.select.is_empty()
            || !self.keep.is_empty()
            || !self.labels.is_empty()
            || !self.shares.is_empty()
            || !self.copies.is_empty()
            || !self.totals.is_empty()
            || self.adds
            || !self.beside.is_empty()
            || !self.not_beside.is_empty()
            || self.split_over.is_some()
            || self.merge.is_some()
            || self.output.is_some()
            || self.take.is_some()
            || self.scale_before.is_some()
            || self.correction.is_some()
            || self.inherits
            || self.replace
    }

    /// Whether it says something that belongs to a family and not to one of its mappings.
    pub fn states_facts(&self) -> bool {
        [&self.deprecated, &self.hidden, &self.removed, &self.needs].iter().any(|text| text.is_some())
            || [self.optional, self.without_stats, self.per_engine, self.prefixed].iter().any(Option::is_some)
            || self.kind.is_some()
            || self.replaced_by.is_some()
            || self.variants.is_some()
            || self.with.is_some()
            || self.not_for.is_some()
            || self.after.is_some()
            || !self.bounds.is_empty()
            || !self.also.is_empty()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScaleBefore {
    pub release: String,
    pub family: String,
    pub label: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stall {
    pub pending: Vec<Spanned<StallSign>>,
    pub progress: Vec<Spanned<StallSign>>,
    pub arrivals: Vec<Spanned<StallSign>>,
    pub departures: Vec<Spanned<StallSign>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a sign is a metric's name, or a map of `family`, `prefixed` and `select`")]
pub enum StallSign {
    Metric(String),
    Family(FamilySign),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FamilySign {
    pub family: String,
    pub since: Option<String>,
    pub prefixed: Option<bool>,
    #[serde(default)]
    pub select: BTreeMap<String, Vec<String>>,
}

/// A map that keeps its order and the line of each key.
pub struct Pairs<V>(pub Vec<(Spanned<String>, V)>);

impl<V> Default for Pairs<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Pairs<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect<V>(PhantomData<V>);

        impl<'de, V: Deserialize<'de>> Visitor<'de> for Collect<V> {
            type Value = Pairs<V>;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pairs<V>, A::Error> {
                let mut pairs = Vec::new();
                while let Some(pair) = map.next_entry()? {
                    pairs.push(pair);
                }
                Ok(Pairs(pairs))
            }
        }

        deserializer.deserialize_map(Collect(PhantomData))
    }
}
