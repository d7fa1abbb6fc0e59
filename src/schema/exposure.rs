//! What one release of a server exposes, and which output metrics that gives.

use std::collections::BTreeMap;

use serde::Serialize;

use super::facts::{Family, FamilyType};
use super::version::Release;
use super::{Recipe, Schema, Source};
use crate::model::{Kind, names};
use crate::prom::canonical;

const SYNCHRONOUS: &str = "the model in metrics.synchronous_models";

/// One release of one of a server's variants.
#[derive(Debug, Clone, Copy)]
pub struct Exposure<'a> {
    pub schema: &'a Schema,
    pub release: Release,
    variant: usize,
}

#[derive(Debug, Serialize)]
pub struct Exposed<'a> {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FamilyType,
    /// The flag or feature without which it is absent.
    pub needs: Option<&'a str>,
    pub deprecated: bool,
    pub metrics: Vec<&'a str>,
}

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

/// One way to come by an output metric.
#[derive(Clone, Copy)]
struct Way<'a> {
    derived: bool,
    needs: Option<&'a str>,
}

impl<'a> Exposure<'a> {
    /// Without a `variant`, the one that the release runs unless told otherwise.
    pub fn of(schema: &'a Schema, release: Release, variant: Option<&str>) -> Result<Self, String> {
        let facts = &schema.facts;
        let alive = || facts.variants.iter().enumerate().filter(|(_, it)| it.life.contains(release));
        let found = match variant {
            Some(name) => alive().find(|(_, it)| it.name.eq_ignore_ascii_case(name)),
            None => alive().min_by_key(|(_, it)| (it.prefix.is_some(), !it.usual.contains(release))),
        };
        found.map(|(variant, _)| Self { schema, release, variant }).ok_or_else(|| {
            let names: Vec<_> = alive().map(|(_, it)| &*it.name).filter(|name| !name.is_empty()).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            let (release, variant) = (facts.releases.name(release), variant.unwrap_or_default());
            format!("{} {release} has no variant {variant:?}; it has {names}", facts.title)
        })
    }

    pub fn variant(&self) -> Option<&'a str> {
        let variant = self.schema.facts.variants.get(self.variant)?;
        Some(variant.name.as_str()).filter(|name| !name.is_empty())
    }

    pub(super) fn name_of(&self, family: &Family) -> String {
        let facts = &self.schema.facts;
        let own = facts.variants.get(self.variant).and_then(|variant| variant.prefix.as_ref());
        family.full_name(own.or(facts.prefixes.first()).map_or("", String::as_str))
    }

    pub(super) fn has(&self, family: &Family) -> bool {
        family.exists(self.release, self.variant)
    }

    pub fn families(&self) -> Vec<Exposed<'a>> {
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
        let exposed = facts.families.iter().filter(|family| self.has(family)).map(|family| Exposed {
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
            let mut ways = self.measured(&metric.name);
            ways.extend(rule.recipes.iter().filter_map(|recipe| self.composed(recipe)));
            if metric.name == names::STALL_TIME {
                for pending in [names::RUNNING, names::WAITING] {
                    let progress = [names::TOKENS, names::FINISHED].into_iter();
                    ways.extend(progress.filter_map(|progress| self.made_from(&[pending, progress])));
                }
            }
            let best = ways.iter().min_by_key(|way| way.needs.is_some())?;
            let mut needs: Vec<_> =
                best.needs.and(Some(&ways)).into_iter().flatten().flat_map(|way| way.needs).collect();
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

    fn measured(&self, metric: &str) -> Vec<Way<'a>> {
        let rules = self.schema.metrics.iter().filter(|rule| rule.metric.name == metric);
        let families = rules.flat_map(|rule| &rule.sources).filter_map(|source| self.family_of(source));
        families
            .map(|family| Way { derived: false, needs: self.schema.facts.flag_of(family, self.release) })
            .collect()
    }

    fn composed(&self, recipe: &Recipe) -> Option<Way<'a>> {
        let way = self.made_from(&recipe.inputs())?;
        let is_limited = matches!(recipe, Recipe::Mean { synchronous_only: true, .. });
        Some(if is_limited { Way { needs: Some(SYNCHRONOUS), ..way } } else { way })
    }

    fn made_from(&self, inputs: &[&str]) -> Option<Way<'a>> {
        let needs = inputs.iter().try_fold(None, |needs: Option<&str>, input| {
            let easiest = self.measured(input).into_iter().min_by_key(|way| way.needs.is_some())?;
            Some(needs.or(easiest.needs))
        })?;
        Some(Way { derived: true, needs })
    }
}
