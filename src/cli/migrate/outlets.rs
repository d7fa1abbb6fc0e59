//! Finds the output metrics that hold a family's figures, and chooses the ones to rebuild it from.

use std::sync::Arc;

use super::families::{Wanted, is_served};
use crate::config::{Layout, Metrics, Settings, Unmapped};
use crate::engine::setup::Setup;
use crate::engine::{Buckets, Policy};
use crate::model::translation::Naming;
use crate::model::{Descriptor, Kind};
use crate::prom::{Part, canonical};
use crate::schema::{Family, Rule, Source, Take};

/// How the metrics reach the backend: by the first exporter, or else by `/metrics`.
pub struct Export<'a> {
    pub policy: Policy,
    pub layout: Layout,
    naming: Naming,
    metrics: &'a Metrics,
    /// The default settings with every group on, to learn the names of what the user's leave out.
    everything: Policy,
}

impl<'a> Export<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        let settings = &setup.settings;
        let (layout, naming) = match settings.exporters.first() {
            Some(exporter) => (exporter.histograms, exporter.naming()),
            None => (settings.text_layout(), Naming::Prometheus),
        };
        let mut everything = Settings::default();
        everything.metrics.groups.clear();
        Self {
            policy: setup.policy(),
            layout,
            // Recording rules are for backends that translate names.
            naming: if naming == Naming::Verbatim { Naming::Prometheus } else { naming },
            metrics: &settings.metrics,
            everything: Policy::new(&everything, setup.catalog.clone()),
        }
    }

    /// The best outlets of one kind of a family's series. There are several where each has only some of them.
    pub fn outlets<'w>(&self, wanted: &Wanted<'w>, part: Part) -> Vec<Outlet<'w>> {
        let mut outlets = self.passed_through(wanted, part);
        outlets.extend(self.mapped(wanted, part));
        outlets.sort_by_key(|outlet| {
            let is_refined = outlet.metric.kind == Kind::Histogram
                && self.policy.buckets(&outlet.metric, self.layout) != Buckets::Servers;
            let rivals = outlet.mapping.map(|(rule, source)| rivals(wanted, rule, source).len());
            (!outlet.changes.is_empty(), !self.has_name(outlet, wanted, part), rivals, is_refined)
        });
        let mut chosen: Vec<Outlet> = Vec::new();
        for outlet in outlets {
            if chosen.iter().all(|earlier| earlier.is_apart_from(&outlet)) {
                chosen.push(outlet);
            }
        }
        chosen
    }

    /// Whether the backend stores the outlet's series under the server's name already.
    pub fn has_name(&self, outlet: &Outlet, wanted: &Wanted, part: Part) -> bool {
        self.naming.stored_name(&outlet.metric) + outlet.suffix(part) == wanted.name.clone() + suffix(part)
    }

    /// The server's own name comes first: where a backend would join it with another, only it is sent.
    fn passed_through<'w>(&self, wanted: &Wanted, part: Part) -> Vec<Outlet<'w>> {
        let under = |policy: &Policy| policy.passed_through(wanted.scope.schema, &wanted.name, wanted.kind);
        let exported = under(&self.policy).into_iter().rev().map(|passed| (passed, Vec::new()));
        let possible = under(&self.everything).into_iter().map(|passed| {
            let is_runtime = self.policy.catalog.is_runtime(&canonical(&wanted.name));
            let mut changes =
                self.policy.changes_to_export(&passed.metric.name, if is_runtime { "runtime" } else { "" });
            if !is_runtime && self.metrics.unmapped == Unmapped::Drop {
                changes.push("set metrics.unmapped: keep".to_owned());
            }
            if wanted.facts.is_some() && !self.metrics.old_names {
                changes.push("set metrics.old_names: true".to_owned());
            }
            (passed, changes)
        });
        let outlets = exported.chain(possible).filter_map(|(passed, changes)| {
            let metric = if part == Part::Quantile { passed.quantiles? } else { passed.metric };
            Some(Outlet { metric, mapping: None, changes })
        });
        outlets.collect()
    }

    fn mapped<'w>(&self, wanted: &Wanted<'w>, part: Part) -> Vec<Outlet<'w>> {
        let gives_part = |source: &Source| match source.take {
            Take::Whole => part != Part::Quantile,
            Take::Sum => part == Part::Sum,
            Take::Count => part == Part::Count,
            Take::Quantiles => part == Part::Quantile,
            Take::LabelProduct(_) | Take::LabelItems(_) => false,
        };
        let usable = mappings(wanted).filter(|(_, source)| gives_part(source) && !source.adds);
        let outlets = usable.map(|(rule, source)| Outlet {
            metric: rule.metric.clone(),
            mapping: Some((rule, source)),
            changes: self.policy.changes_to_export(&rule.metric.name, &rule.group),
        });
        outlets.collect()
    }
}

/// An output metric that a family feeds.
pub struct Outlet<'a> {
    pub metric: Arc<Descriptor>,
    /// `None` where the family passes through, with all its labels.
    pub mapping: Option<(&'a Rule, &'a Source)>,
    /// What must change in the settings for it to be exported.
    pub changes: Vec<String>,
}

impl Outlet<'_> {
    /// What follows the metric's stored name in the series that holds this part of the family.
    pub fn suffix(&self, part: Part) -> &'static str {
        if self.metric.kind == Kind::Histogram { suffix(part) } else { "" }
    }

    /// Whether the two take different series of the family: by a label, or by what else their models have.
    fn is_apart_from(&self, other: &Self) -> bool {
        let (Some((_, one)), Some((_, other))) = (self.mapping, other.mapping) else { return false };
        let excludes = |one: &Source, other: &Source| !one.beside.is_empty() && !other.not_beside.is_empty();
        one.select != other.select || excludes(one, other) || excludes(other, one)
    }
}

pub fn suffix(part: Part) -> &'static str {
    match part {
        Part::Value | Part::Quantile => "",
        Part::Bucket => "_bucket",
        Part::Sum => "_sum",
        Part::Count => "_count",
        Part::Created => "_created",
    }
}

/// Each rule that the family feeds, with the source by which it does.
pub fn mappings<'a>(wanted: &Wanted<'a>) -> impl Iterator<Item = (&'a Rule, &'a Source)> {
    let family = wanted.facts;
    let rules = wanted.scope.schema.metrics.iter();
    let all = rules.flat_map(|rule| rule.sources.iter().map(move |source| (rule, source)));
    all.filter(move |(_, source)| family.is_some_and(|family| is_source(family, source)))
}

fn is_source(family: &Family, source: &Source) -> bool {
    source.prefixed == family.prefixed && canonical(&source.family) == *family.key
}

/// The other families whose figures the rule's metric may hold, leaving out those that merely rename this one.
/// A less preferred one matters only where this family can be absent.
pub fn rivals<'a>(wanted: &Wanted<'a>, rule: &'a Rule, own: &Source) -> Vec<(&'a Family, &'a Source)> {
    let Some(family) = wanted.facts else { return Vec::new() };
    let preferred = rule.sources.iter().take_while(|source| !std::ptr::eq(*source, own)).count();
    let others = rule.sources.iter().enumerate().filter_map(|(at, source)| {
        let other = wanted.scope.schema.facts.families.iter().find(|other| is_source(other, source))?;
        let replaces = |old: &Family, new: &Family| old.replaced_by.iter().any(|name| **name == *new.name);
        let is_same = other.key == family.key || replaces(family, other) || replaces(other, family);
        let matters = at < preferred || source.adds || family.needs.is_some();
        (!is_same && matters && is_served(wanted.scope, wanted.prefix, other)).then_some((other, source))
    });
    others.collect()
}
