//! What one release of a server exposes, and which output metrics that gives.

use std::collections::BTreeMap;

use serde::Serialize;

use super::error::LookupError;
use super::facts::{Family, FamilyType};
use super::version::Release;
use super::{Recipe, Schema, Source};
use crate::model::{Kind, names};
use crate::prom::canonical;

const NEEDS_SYNCHRONOUS: &str = "the model in metrics.synchronous_models";

/// One release of one of a server's variants.
#[derive(Debug, Clone, Copy)]
pub struct Exposure<'a> {
    pub schema: &'a Schema,
    pub release: Release,
    variant: usize,
}

#[derive(Debug, Serialize)]
pub struct ExposedFamily<'a> {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FamilyType,
    /// The flag or feature without which it is absent.
    pub needs: Option<&'a str>,
    pub deprecated: bool,
    pub metrics: Vec<&'a str>,
}

/// An output metric that a release gives.
#[derive(Debug, Serialize)]
pub struct Output<'a> {
    pub name: &'a str,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub unit: &'a str,
    pub group: &'a str,
    pub description: &'a str,
    /// Composed from other metrics.
    pub derived: bool,
    /// Any one of these gives it. Empty when it is there by default.
    pub needs: Vec<&'a str>,
}

/// One way in which a release can give an output metric.
#[derive(Clone, Copy)]
struct Origin<'a> {
    derived: bool,
    /// The flag or feature that this way needs.
    needs: Option<&'a str>,
}

impl<'a> Exposure<'a> {
    /// Without a `variant`, the one that the release runs unless told otherwise.
    pub fn of(schema: &'a Schema, release: Release, variant: Option<&str>) -> Result<Self, LookupError> {
        let facts = &schema.facts;
        let available =
            || facts.variants.iter().enumerate().filter(|(_, known)| known.life.contains(release));
        let found = match variant {
            Some(name) => available().find(|(_, known)| known.name.eq_ignore_ascii_case(name)),
            // The server's own variants come before repackagings, and the usual one before the others.
            None => {
                available().min_by_key(|(_, known)| (known.prefix.is_some(), !known.usual.contains(release)))
            }
        };
        match found {
            Some((variant, _)) => Ok(Self { schema, release, variant }),
            None => Err(LookupError::Variant {
                release: format!("{} {}", facts.title, facts.releases.name(release)),
                variant: variant.unwrap_or_default().to_owned(),
                known: available()
                    .map(|(_, known)| known.name.clone())
                    .filter(|name| !name.is_empty())
                    .collect(),
            }),
        }
    }

    pub fn variant(&self) -> Option<&'a str> {
        let variant = self.schema.facts.variants.get(self.variant)?;
        if variant.name.is_empty() { None } else { Some(&variant.name) }
    }

    pub(super) fn name_of(&self, family: &Family) -> String {
        let facts = &self.schema.facts;
        let own = facts.variants.get(self.variant).and_then(|variant| variant.prefix.as_ref());
        family.full_name(own.or(facts.prefixes.first()).map_or("", String::as_str))
    }

    pub(super) fn has(&self, family: &Family) -> bool {
        family.exists(self.release, self.variant)
    }

    pub fn families(&self) -> Vec<ExposedFamily<'a>> {
        let mut metrics: BTreeMap<(bool, &str), Vec<&str>> = BTreeMap::new();
        for rule in &self.schema.metrics {
            for family in rule.sources.iter().filter_map(|source| self.family_of(source)) {
                let names = metrics.entry((family.prefixed, &family.key)).or_default();
                if !names.contains(&rule.metric.name.as_str()) {
                    names.push(&rule.metric.name);
                }
            }
        }
        let facts = &self.schema.facts;
        let exposed = facts.families.iter().filter(|family| self.has(family)).map(|family| ExposedFamily {
            name: self.name_of(family),
            kind: family.kind,
            needs: facts.flag_of(family, self.release),
            deprecated: family.is_deprecated(self.release),
            metrics: metrics.remove(&(family.prefixed, &family.key)).unwrap_or_default(),
        });
        let mut exposed: Vec<_> = exposed.collect();
        exposed.sort_by(|a, b| a.name.cmp(&b.name));
        exposed
    }

    /// Sorted by name.
    pub fn outputs(&self) -> Vec<Output<'a>> {
        let rules: BTreeMap<_, _> =
            self.schema.metrics.iter().map(|rule| (&rule.metric.name, rule)).collect();
        let outputs = rules.into_values().filter_map(|rule| {
            let metric = &rule.metric;
            let mut origins = self.measured(&metric.name);
            let namesakes = self.schema.metrics.iter().filter(|other| other.metric.name == metric.name);
            origins
                .extend(namesakes.flat_map(|rule| &rule.recipes).filter_map(|recipe| self.composed(recipe)));
            if metric.name == names::STALL_TIME {
                origins.extend(self.stall_origins());
            }
            for (_, gauge) in names::SATURATION.into_iter().filter(|(name, _)| *name == metric.name) {
                origins.extend(self.made_from(&[gauge]));
            }
            let best = origins.iter().min_by_key(|origin| origin.needs.is_some())?;
            let mut needs = Vec::new();
            if best.needs.is_some() {
                needs.extend(origins.iter().filter_map(|origin| origin.needs));
            }
            needs.sort_unstable();
            needs.dedup();
            Some(Output {
                name: &metric.name,
                kind: metric.kind,
                unit: &metric.unit,
                group: &rule.group,
                description: &metric.description,
                derived: best.derived,
                needs,
            })
        });
        outputs.collect()
    }

    /// The source's family, if this release has what the source takes.
    pub(super) fn family_of(&self, source: &Source) -> Option<&'a Family> {
        let facts = &self.schema.facts;
        let family = facts.families.get(facts.search(source.prefixed, &canonical(&source.family)).ok()?)?;
        (source.since <= self.release && self.has(family)).then_some(family)
    }

    fn measured(&self, metric: &str) -> Vec<Origin<'a>> {
        let Schema { metrics, sign_rules, facts, .. } = self.schema;
        let rules = metrics.iter().chain(sign_rules).filter(|rule| rule.metric.name == metric);
        let origin = |source: &Source| {
            // A recipe's input need not be among the families that the schema describes.
            if facts.search(source.prefixed, &canonical(&source.family)).is_err() {
                return (source.since <= self.release).then_some(Origin { derived: false, needs: None });
            }
            Some(Origin { derived: false, needs: facts.flag_of(self.family_of(source)?, self.release) })
        };
        rules.flat_map(|rule| &rule.sources).filter_map(origin).collect()
    }

    /// Stall time needs a sign of pending work, and a sign of progress that is a count.
    fn stall_origins(&self) -> Vec<Origin<'a>> {
        let Schema { stall, metrics, .. } = self.schema;
        let mut origins = Vec::new();
        for pending in &stall.pending {
            for rule in metrics {
                let name = &rule.metric.name;
                if rule.metric.kind != Kind::Gauge && stall.progress.contains(name) {
                    origins.extend(self.made_from(&[pending, name]));
                }
            }
        }
        origins
    }

    fn composed(&self, recipe: &Recipe) -> Option<Origin<'a>> {
        if !recipe.is_for(self.variant()) {
            return None;
        }
        if let Recipe::Count(count) = recipe {
            return count.of.iter().find_map(|input| self.measured(input).pop());
        }
        let origin = self.made_from(&recipe.inputs())?;
        let is_limited = matches!(recipe, Recipe::Mean { synchronous_only: true, .. });
        Some(if is_limited { Origin { needs: Some(NEEDS_SYNCHRONOUS), ..origin } } else { origin })
    }

    /// The origin of a metric that is derived from `inputs`, if the release measures them all.
    fn made_from(&self, inputs: &[&str]) -> Option<Origin<'a>> {
        let mut needs = None;
        for input in inputs {
            let easiest = self.measured(input).into_iter().min_by_key(|origin| origin.needs.is_some())?;
            needs = needs.or(easiest.needs);
        }
        Some(Origin { derived: true, needs })
    }
}
