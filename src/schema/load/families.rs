//! A file's families: their facts, and the sources that they give.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::error::{Invalid, LineError, at};
use super::file::{Entry, Metric, Section};
use super::metrics::Metrics;
use super::names::{check_known_family, check_name};
use super::{labels, server};
use crate::model::Kind;
use crate::prom::canonical;
use crate::schema::facts::{Facts, Family, FamilyType};
use crate::schema::version::{Range, Release};
use crate::schema::{ScaleBefore, Schema, Source, Take, Version};

pub fn add(schema: &mut Schema, metrics: &mut Metrics, sections: Vec<Section>) -> Result<(), LineError> {
    let mut mapper = Mapper { schema, metrics, added: BTreeMap::new() };
    for section in &sections {
        let needs = section.needs.as_deref().map(Arc::from);
        for (name, entry) in &section.families.0 {
            let known = mapper.schema.facts.families.len();
            let family = declare(&mut mapper.schema.facts, &name.value, entry, section, needs.as_ref())
                .map_err(at(name))?;
            // An entry that only restates a known family's facts leaves its mapping alone.
            if entry.states_a_mapping() || mapper.schema.facts.families.len() > known {
                mapper.map(&family, entry, section, 0).map_err(at(name))?;
            }
            for also in &entry.also {
                if also.value.states_facts() {
                    return Err(LineError::at(
                        also,
                        "`also` takes a mapping; state the family's own facts beside its `type`",
                    ));
                }
                let since = match &also.value.since {
                    Some(since) => mapper.schema.facts.releases.exact(since).map_err(at(also))?,
                    None => 0,
                };
                mapper.map(&family, &also.value, section, since).map_err(at(also))?;
            }
        }
    }
    // References are checked last, since a family may name one that comes later in the file.
    for section in &sections {
        for (name, entry) in &section.families.0 {
            for traffic in entry.after.iter().chain(&section.after).flatten() {
                check_known_family(&schema.facts, &traffic.more).map_err(at(name))?;
                check_known_family(&schema.facts, &traffic.than).map_err(at(name))?;
            }
        }
    }
    for (name, entry) in sections.iter().flat_map(|section| &section.families.0) {
        for mapping in std::iter::once(&**entry).chain(entry.also.iter().map(|also| &also.value)) {
            let factor = mapping.scale_before.as_ref().map(|before| &before.family);
            for other in mapping.replaced_by.iter().flatten().chain(factor).chain(&mapping.frozen_without) {
                check_known_family(&schema.facts, other).map_err(at(name))?;
            }
        }
    }
    Ok(())
}

/// Records the family. Each fact comes from the entry, or else its section, or else an earlier file.
fn declare(
    facts: &mut Facts,
    name: &str,
    entry: &Entry,
    section: &Section,
    needs: Option<&Arc<str>>,
) -> Result<Family, Invalid> {
    let prefixed = entry.prefixed.or(section.prefixed).unwrap_or(true);
    if name.is_empty() || name.contains('*') {
        return Err(Invalid(format!("{name:?} is not a family name")));
    }
    let key = canonical(name);
    let is_repeated =
        |prefix: &&String| prefixed && !prefix.is_empty() && key.starts_with(&canonical(prefix));
    if let Some(prefix) = facts.prefixes.iter().find(is_repeated) {
        return Err(Invalid(format!("write {name} without the prefix {prefix:?}, or add `prefixed: false`")));
    }
    let position = facts.search(prefixed, &key);
    let mut family = match position.ok().and_then(|at| facts.families.get(at)) {
        Some(known) => known.clone(),
        None => Family {
            name: name.into(),
            key: key.into(),
            prefixed,
            kind: entry.kind.ok_or_else(|| {
                Invalid(format!("{name} needs a `type`: counter, gauge, histogram or summary"))
            })?,
            life: Range::ALL,
            deprecated: None,
            hidden: None,
            variants: Default::default(),
            needs: None,
            with: Default::default(),
            not_for: Default::default(),
            after: Default::default(),
            optional: false,
            without_stats: false,
            per_engine: true,
            replaced_by: Default::default(),
            bounds: Default::default(),
        },
    };
    if let Some(kind) = entry.kind.filter(|kind| *kind != family.kind) {
        return Err(Invalid(format!(
            "{name} is already a {}, so it cannot be a {}",
            family.kind.as_str(),
            kind.as_str()
        )));
    }
    let release = |own: &Option<String>, shared: &Option<String>| {
        own.as_ref().or(shared.as_ref()).map(|text| facts.releases.exact(text)).transpose()
    };
    family.life.since = release(&entry.since, &section.since)?.unwrap_or(family.life.since);
    family.life.until = release(&entry.removed, &section.removed)?.unwrap_or(family.life.until);
    family.deprecated = release(&entry.deprecated, &section.deprecated)?.or(family.deprecated);
    family.hidden = release(&entry.hidden, &section.hidden)?.or(family.hidden);
    let milestones =
        [Some(family.life.since), family.deprecated, family.hidden, family.life.until.checked_sub(1)];
    if family.life.until == 0 || !milestones.iter().flatten().is_sorted() {
        return Err(Invalid(
            "`since`, `deprecated`, `hidden` and `removed` must come in that order".to_owned(),
        ));
    }
    if let Some(variants) = entry.variants.as_ref().or(section.variants.as_ref()) {
        family.variants = server::presence(facts, variants)?;
    }
    family.needs = entry.needs.as_deref().map(Arc::from).or(needs.cloned()).or(family.needs);
    family.with = entry.with.as_ref().or(section.with.as_ref()).cloned().unwrap_or(family.with);
    family.not_for =
        entry.not_for.as_deref().or(section.not_for.as_deref()).map_or(family.not_for, Box::from);
    family.after = entry.after.as_deref().or(section.after.as_deref()).map_or(family.after, Box::from);
    family.optional = entry.optional.or(section.optional).unwrap_or(family.optional);
    family.without_stats = entry.without_stats.or(section.without_stats).unwrap_or(family.without_stats);
    family.per_engine = entry.per_engine.or(section.per_engine).unwrap_or(family.per_engine);
    family.replaced_by = entry.replaced_by.as_deref().map_or(family.replaced_by, Box::from);
    if !entry.bounds.is_empty() {
        family.bounds =
            entry.bounds.iter().map(|each| bounds(facts, family.kind, each)).collect::<Result<_, _>>()?;
    }
    match position {
        Ok(known) => facts.families[known] = family.clone(),
        Err(free) => facts.families.insert(free, family.clone()),
    }
    Ok(family)
}

fn bounds(
    facts: &Facts,
    kind: FamilyType,
    (releases, bounds): (&String, &Vec<f64>),
) -> Result<(Range, Box<[f64]>), Invalid> {
    let ascend =
        bounds.iter().all(|bound| bound.is_finite()) && bounds.is_sorted_by(|lower, upper| lower < upper);
    if kind != FamilyType::Histogram || !ascend {
        return Err(Invalid("`bounds` are a histogram's finite bounds, in ascending order".to_owned()));
    }
    Ok((facts.releases.range(releases)?, bounds.as_slice().into()))
}

/// Adds one file's sources to a schema's rules.
struct Mapper<'a> {
    schema: &'a mut Schema,
    metrics: &'a mut Metrics,
    /// For each rule's position, how many sources this file gave it. They go before earlier files'.
    added: BTreeMap<usize, usize>,
}

impl Mapper<'_> {
    fn map(
        &mut self,
        family: &Family,
        entry: &Entry,
        section: &Section,
        since: Release,
    ) -> Result<(), Invalid> {
        let take = entry.take.clone().unwrap_or(Take::Whole);
        let kind = output_kind(family.kind, &take, entry.output)?;
        let name = entry.to.clone().unwrap_or_else(|| format!("{}.{}", self.schema.server, family.key));
        if let Some(about) = entry.about.clone() {
            let unit = entry
                .unit
                .clone()
                .ok_or_else(|| Invalid(format!("{name} needs a `unit`, such as s, By or \"1\"")))?;
            let group = entry
                .group
                .as_ref()
                .or(section.group.as_ref())
                .ok_or_else(|| Invalid(format!("{name} needs a `group`")))?;
            self.metrics
                .define(&name, Metric { kind, unit, group: group.clone(), about, merge: entry.merge })?;
        } else if entry.unit.is_some() || entry.group.is_some() || entry.merge.is_some() {
            return Err(Invalid(format!(
                "`unit`, `group` and `merge` define {name}, so they need `about` as well"
            )));
        }
        let wanted = self.metrics.get(&name)?.metric.kind;
        if wanted != kind {
            let wanted = wanted.as_str();
            let kind = kind.as_str();
            return Err(Invalid(format!(
                "{name} is a {wanted}, but {} gives a {kind}; see `take` and `as`",
                family.name
            )));
        }
        for attribute in entry.attributes.keys().chain(entry.labels.values()).chain(&entry.keep) {
            check_name("attribute", attribute)?;
        }
        check_options(entry, kind)?;
        let source = Source {
            family: family.name.to_string(),
            prefixed: family.prefixed,
            take,
            select: entry.select.clone(),
            labels: labels::of_mapping(entry)?,
            adds: entry.adds,
            beside: entry.beside.clone(),
            not_beside: entry.not_beside.clone(),
            split_over: entry.split_over.clone(),
            scale: entry.scale.unwrap_or(1.0),
            offset: entry.offset.unwrap_or(0.0),
            min: entry.min,
            scale_before: self.scale_before(entry)?.map(Box::new),
            frozen_without: entry.frozen_without.clone(),
            correction: entry.correction,
            inherits: entry.inherits,
            since,
        };
        let position =
            self.metrics.rule(&mut self.schema.metrics, &name, entry.attributes.iter().collect())?;
        let added = self.added.entry(position).or_default();
        if let Some(rule) = self.schema.metrics.get_mut(position) {
            if entry.replace {
                rule.sources.truncate(*added);
                rule.recipes.clear();
            }
            rule.sources.reserve_exact(1);
            if source.adds && *added == 0 {
                // This file has no family of its own to add to, so it adds to the preferred one.
                if rule.sources.is_empty() {
                    return Err(Invalid(format!("`adds` needs an earlier family that maps to {name}")));
                }
                rule.sources.insert(1, source);
                return Ok(());
            }
            rule.sources.insert(*added, source);
            *added += 1;
        }
        Ok(())
    }

    fn scale_before(&self, entry: &Entry) -> Result<Option<ScaleBefore>, Invalid> {
        let Some(before) = &entry.scale_before else { return Ok(None) };
        self.schema.facts.releases.exact(&before.release)?;
        Ok(Some(ScaleBefore {
            version: Version::from_user(&before.release)?,
            family: before.family.clone(),
            label: before.label.clone(),
        }))
    }
}

/// The kind of output metric that `take` makes of a family of this type. `declared` is the entry's `as`.
fn output_kind(family: FamilyType, take: &Take, declared: Option<Kind>) -> Result<Kind, Invalid> {
    use FamilyType::{Counter, Gauge, Histogram, Summary};
    let kind = match (take, family) {
        (Take::Whole, Counter) if declared == Some(Kind::Gauge) => Kind::Gauge,
        (Take::Whole, Gauge) if declared == Some(Kind::Counter) => Kind::Counter,
        (Take::Whole, Counter) => Kind::Counter,
        (Take::Whole, Gauge) => Kind::Gauge,
        (Take::Whole, Histogram | Summary) => Kind::Histogram,
        (Take::Sum | Take::Count, Histogram | Summary) => Kind::Counter,
        (Take::LabelProduct(labels), _) if labels.is_empty() => {
            return Err(Invalid("`label_product` needs a label".to_owned()));
        }
        (Take::Quantiles, Summary) | (Take::LabelProduct(_) | Take::LabelItems(_), Gauge) => Kind::Gauge,
        _ => {
            let fits =
                "`sum` and `count` need a histogram or summary, `quantiles` a summary, and labels a gauge";
            return Err(Invalid(format!("this `take` does not fit a {}: {fits}", family.as_str())));
        }
    };
    match declared {
        Some(declared) if declared != kind => {
            Err(Invalid("`as` only turns a gauge into a counter, or the reverse".to_owned()))
        }
        _ => Ok(kind),
    }
}

fn check_options(entry: &Entry, kind: Kind) -> Result<(), Invalid> {
    let scale = entry.scale.unwrap_or(1.0);
    let reason = if !scale.is_finite() || scale == 0.0 {
        "`scale` must be a finite number other than 0"
    } else if scale < 0.0 && kind != Kind::Gauge {
        "only a gauge's `scale` may be negative"
    } else if [entry.offset, entry.min].iter().flatten().any(|number| !number.is_finite()) {
        "`offset` and `min` must be finite"
    } else if entry.offset.or(entry.min).is_some() && kind != Kind::Gauge {
        "`offset` and `min` are for gauges"
    } else if entry.split_over.is_some() && kind != Kind::Gauge {
        "`split_over` is for gauges"
    } else if entry.inherits && kind == Kind::Gauge {
        "`inherits` is for counters and histograms"
    } else if entry.correction.is_some() && kind != Kind::Histogram {
        "`correction` is for histograms"
    } else if entry.select.values().any(Vec::is_empty) {
        "`select` needs at least one value for each label"
    } else {
        return Ok(());
    };
    Err(Invalid(reason.to_owned()))
}
