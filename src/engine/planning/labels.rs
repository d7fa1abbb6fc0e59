//! Applies a schema's declared labels to one page: which series count, which are copies of each other, and
//! which labels become attributes.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::gather::{Gathered, Labels, label, series_labels};
use super::routes::Route;
use crate::model::{Kind, StableHash};
use crate::prom::{Inventory, Line, canonical, lines, name_of, parse_line};
use crate::schema::{Meaning, Merge, Patterns, Recipe, Recognition, Rule, Schema, Source, Take};

/// How many undeclared labels are named to the user. All of them are kept.
const MAX_NAMED: usize = 64;

/// The rule and source by which a series is mapped.
#[derive(Clone, Copy)]
pub struct Mapping<'a> {
    pub schema: &'a Schema,
    pub rule: &'a Rule,
    pub source: &'a Source,
    /// The page's further schemas. A host such as Dynamo puts labels of its own on its engine's series.
    pub companions: &'a [Recognition],
}

impl<'a> Mapping<'a> {
    /// `None` for an undeclared label. A name outranks a pattern, and then a source outranks its schema.
    fn meaning(self, label: &str) -> Option<&'a Meaning> {
        let Self { schema, source, .. } = self;
        let by_name = match (source.labels.by_name(label), schema.labels.by_name(label)) {
            // The source's attribute is an addition, so the series stays with the rest of its engine.
            (Some(Meaning::Kept(_)), shared @ Some(Meaning::Kept(_))) => shared,
            (own, shared) => own.or(shared),
        };
        let is_used = source.select.contains_key(label)
            || source.split_over.as_deref() == Some(label)
            || schema.model_labels.iter().any(|name| name == label);
        if by_name.is_none() && is_used {
            return Some(&Meaning::Share);
        }
        let own =
            by_name.or_else(|| source.labels.by_pattern(label)).or_else(|| schema.labels.by_pattern(label));
        own.or_else(|| self.meaning_to_a_companion(label))
    }

    fn meaning_to_a_companion(self, label: &str) -> Option<&'a Meaning> {
        let mut schemas = self.companions.iter().filter_map(|companion| companion.schema.as_deref());
        schemas.find_map(|schema| match schema.labels.by_name(label) {
            // The attribute that it becomes is for the companion's own series.
            Some(Meaning::Kept(_)) => None,
            None if schema.model_labels.iter().any(|name| name == label) => Some(&Meaning::Share),
            meaning => meaning,
        })
    }

    /// Whether the family's own labels need no declaring: an info family's are its content, and a stall
    /// sign's only break it down.
    fn has_free_labels(self) -> bool {
        matches!(self.source.take, Take::LabelProduct(_) | Take::LabelItems(_))
            || self.rule.merge == Merge::Newest
            || self.rule.is_sign()
    }

    /// Equal for the series of a family that are copies of one figure.
    pub fn copy_group(self, family: &str, labels: &Labels) -> u64 {
        let is_copied = |key: &str| match self.meaning(key) {
            Some(Meaning::Copy) => true,
            Some(Meaning::Process) => self.rule.metric.kind == Kind::Gauge,
            _ => false,
        };
        hash_without(family, labels, is_copied)
    }
}

/// What has to be known of the whole page before one series can be bound.
#[derive(Default)]
pub struct PageLabels {
    /// Each undeclared label, with how many of `recipe_inputs` have it.
    undeclared: BTreeMap<String, usize>,
    /// How many series feed a recipe.
    recipe_inputs: usize,
    /// For each `keep_if_several` label, its only value so far; `None` once there are several.
    only_values: BTreeMap<String, Option<String>>,
    /// How many series of a family differ in one label alone, by [`siblings_key`]. Only for `split_over`.
    siblings: HashMap<u64, HashSet<u64>>,
    /// The [`siblings_key`] of each series that is a total.
    totals: HashSet<u64>,
    /// For each family that a `beside` or `not_beside` names, without its prefix: the models that have it.
    models: BTreeMap<String, HashSet<Option<String>>>,
}

impl PageLabels {
    pub fn survey(
        recognition: &Recognition,
        page: &Inventory,
        routes: &[Vec<Route>],
        found: &[Gathered],
        body: &[u8],
    ) -> Self {
        let mut survey = Self::default();
        let recipes = recognition.rules().flat_map(Rule::compositions);
        let inputs: HashSet<&str> = recipes.flat_map(Recipe::inputs).collect();
        for gathered in found {
            let (Some(family), Some(routes)) =
                (page.families.get(gathered.family), routes.get(gathered.family))
            else {
                continue;
            };
            let labels = series_labels(&gathered.sample, family.kind);
            for route in routes {
                if let &Route::Mapped { schema, rule, source, .. } = route {
                    let mapping = Mapping { schema, rule, source, companions: &recognition.companions };
                    survey.note(mapping, gathered.key, &labels);
                    if inputs.contains(rule.metric.name.as_str()) {
                        survey.note_recipe_input(mapping, &labels);
                    }
                }
            }
        }
        for (schema, part) in recognition.parts() {
            survey.find_models(schema, &canonical(&part.prefix), page, body);
        }
        survey
    }

    fn note(&mut self, mapping: Mapping, series: u64, labels: &Labels) {
        let source = mapping.source;
        for (key, value) in labels {
            match mapping.meaning(key) {
                None if !mapping.has_free_labels() && !self.undeclared.contains_key(&**key) => {
                    self.undeclared.insert(key.to_string(), 0);
                }
                Some(Meaning::KeptIfSeveral) => {
                    let only = self.only_values.entry(key.to_string()).or_insert(Some(value.to_string()));
                    only.take_if(|only| only != value);
                }
                _ => {}
            }
        }
        for (key, total) in source.labels.totals().chain(mapping.schema.labels.totals()) {
            if label(labels, key).unwrap_or_default() == total {
                self.totals.insert(siblings_key(source, labels, key));
            }
        }
        if let Some(key) = &source.split_over {
            self.siblings.entry(siblings_key(source, labels, key)).or_default().insert(series);
        }
    }

    fn note_recipe_input(&mut self, mapping: Mapping, labels: &Labels) {
        self.recipe_inputs += 1;
        for (key, _) in labels.iter().filter(|(key, _)| mapping.meaning(key).is_none()) {
            if let Some(inputs) = self.undeclared.get_mut(&**key) {
                *inputs += 1;
            }
        }
    }

    /// A recipe finds its inputs in one scope, so a label that only some of them have stays out of scopes.
    fn splits_recipes(&self, key: &str) -> bool {
        self.undeclared.get(key).is_some_and(|inputs| (1..self.recipe_inputs).contains(inputs))
    }

    /// Reads the page itself, since the families in question may be switched off.
    fn find_models(&mut self, schema: &Schema, prefix: &str, page: &Inventory, body: &[u8]) {
        let sources = schema.metrics.iter().flat_map(|rule| &rule.sources);
        let named: HashSet<&str> = sources
            .flat_map(|source| source.beside.on(page, prefix).chain(source.not_beside.on(page, prefix)))
            .map(|family| family.key.as_str())
            .collect();
        if named.is_empty() {
            return;
        }
        for line in lines(body) {
            if let Ok(name) = std::str::from_utf8(name_of(line))
                && let Some(family) = page.locate(name).and_then(|(at, _)| page.families.get(at))
                && named.contains(family.key.as_str())
                && let Line::Sample(sample) = parse_line(line)
            {
                let mut models = schema.model_labels.iter().filter_map(|name| sample.label(name));
                let model = models.find(|model| !model.is_empty()).map(String::from);
                let key = family.key.strip_prefix(prefix).unwrap_or(&family.key);
                self.models.entry(key.to_owned()).or_default().insert(model);
            }
        }
    }

    /// Whether the series counts for this source.
    pub fn admits(&self, mapping: Mapping, labels: &Labels) -> bool {
        let Mapping { schema, source, .. } = mapping;
        let is_selected = source
            .select
            .iter()
            .all(|(key, values)| values.iter().any(|value| value == label(labels, key).unwrap_or_default()));
        let is_beside = |patterns: &Patterns| {
            let model = schema.model_labels.iter().find_map(|name| label(labels, name)).map(str::to_owned);
            self.models.iter().any(|(family, models)| patterns.matches(family) && models.contains(&model))
        };
        is_selected
            && (source.beside.is_empty() || is_beside(&source.beside))
            && (source.not_beside.is_empty() || !is_beside(&source.not_beside))
            && !self.is_part_of_a_total(mapping, labels)
    }

    fn is_part_of_a_total(&self, mapping: Mapping, labels: &Labels) -> bool {
        let source = mapping.source;
        source.labels.totals().chain(mapping.schema.labels.totals()).any(|(key, _)| {
            matches!(mapping.meaning(key), Some(Meaning::Total(total)) if total != label(labels, key).unwrap_or_default())
                && self.totals.contains(&siblings_key(source, labels, key))
        })
    }

    /// How many series repeat the sum that this one shows.
    pub fn repeats(&self, source: &Source, labels: &Labels) -> usize {
        let siblings = source.split_over.as_ref().map(|key| siblings_key(source, labels, key));
        siblings.and_then(|key| self.siblings.get(&key)).map_or(1, HashSet::len)
    }

    /// The labels that tell replicas and engines apart, under their attribute names. An undeclared label
    /// may do so. Among free labels, one is taken for such if other families have it too.
    pub fn of_scope<'a>(
        &'a self,
        mapping: Mapping<'a>,
        labels: &'a Labels,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        labels.iter().filter_map(move |(key, value)| {
            let attribute = match mapping.meaning(key) {
                Some(Meaning::Kept(_)) => mapping.schema.labels.attribute(key)?,
                Some(Meaning::KeptIfSeveral) if self.only_values.get(&**key) == Some(&None) => key,
                None if self.undeclared.contains_key(&**key) && !self.splits_recipes(key) => key,
                _ => return None,
            };
            Some((attribute, &**value))
        })
    }

    /// The labels that tell a metric's streams apart within a scope, under their attribute names.
    pub fn of_stream<'a>(&self, mapping: Mapping<'a>, labels: &'a Labels) -> Vec<(&'a str, &'a str)> {
        let kept = labels.iter().filter_map(|(key, value)| {
            let attribute = match mapping.meaning(key) {
                None if self.splits_recipes(key) => key,
                _ => mapping.source.labels.attribute(key)?,
            };
            Some((attribute, &**value))
        });
        kept.collect()
    }

    /// The labels of mapped families that no schema declares, sorted.
    pub fn undeclared(self) -> Vec<String> {
        self.undeclared.into_keys().take(MAX_NAMED).collect()
    }
}

/// Equal for the series of a family that differ in the label `key` alone.
fn siblings_key(source: &Source, labels: &Labels, key: &str) -> u64 {
    hash_without(&format!("{} {key}", source.family), labels, |other| other == key)
}

fn hash_without(start: &str, labels: &Labels, is_left_out: impl Fn(&str) -> bool) -> u64 {
    let rest = labels.iter().map(|(key, value)| (&**key, &**value)).filter(|(key, _)| !is_left_out(key));
    StableHash::of(start).and_pairs(rest).finish()
}
