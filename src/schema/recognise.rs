//! Which server and release a page comes from.

use std::sync::Arc;

use super::facts::{Sign, Switch};
use super::fit::Comparison;
use super::version::Release;
use super::{Catalog, Coverage, Schema, Source, Version};
use crate::prom::{Inventory, canonical};

/// What is known apart from the page.
#[derive(Debug, Default, Clone, Copy)]
pub struct Hints<'a> {
    pub pinned_server: Option<&'a str>,
    pub pinned_version: Option<&'a str>,
    /// The server's answer on its version route. It is ignored where the page's names contradict it.
    pub reported_version: Option<&'a str>,
    /// The server of the last page, which is kept while nothing on this one identifies a server.
    pub previous_server: Option<&'a str>,
}

#[derive(Debug, Default, Clone)]
pub struct Recognition {
    /// `None` for a server that no schema knows.
    pub schema: Option<Arc<Schema>>,
    /// The schema's prefix that this page uses.
    pub prefix: String,
    /// For people: `0.10.2`, or `0.34.0 to 0.35.0` where the names fit several releases.
    pub version: Option<String>,
    /// The page has no samples of a model server's families. See [`Self::stats`] for the whole rule.
    pub(super) stats_off: bool,
    /// For each switch that seems to be off, a sentence on how to turn it on.
    pub switches: Vec<String>,
    /// Those of `switches` that may well be on: the page of a healthy server can look the same.
    pub possible_switches: Vec<String>,
    pub coverage: Arc<Coverage>,
    /// The newest release that the page fits.
    pub release: Release,
    /// The implementation that the page fits, where the server has several and the page tells.
    pub variant: Option<String>,
}

/// Whether the server's statistics are switched on, as far as its page shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatsState {
    On,
    /// The page has some of a model's metrics, but shows that a switch for others is off.
    PartlyOff,
    /// The page has none of a model's metrics, so there is nothing to scrape it often for.
    Off,
}

impl Recognition {
    /// The one rule for "stats off". Users are told of anything but [`StatsState::On`].
    pub fn stats(&self) -> StatsState {
        if self.stats_off {
            StatsState::Off
        } else if self.stats_advice().next().is_some() {
            StatsState::PartlyOff
        } else {
            StatsState::On
        }
    }

    /// How to turn on the statistics that are off; empty while they are on. A switch that only may be
    /// off is named when the page has no statistics at all.
    pub fn stats_advice(&self) -> impl Iterator<Item = &str> {
        let applies = |advice: &&String| self.stats_off || !self.possible_switches.contains(advice);
        self.switches.iter().filter(applies).map(String::as_str)
    }

    /// The canonical name that a source's family has on this page.
    pub fn key(&self, source: &Source) -> String {
        canonical(&format!("{}{}", if source.prefixed { self.prefix.as_str() } else { "" }, source.family))
    }

    /// What to multiply a source's samples by, `scale_before` included. `None` when this
    /// release is known to count in the old unit and the page does not give the factor.
    pub fn scale(&self, source: &Source, page: &Inventory) -> Option<f64> {
        let (Some(before), Some(schema)) = (&source.scale_before, &self.schema) else {
            return Some(source.scale);
        };
        if schema.facts.releases.find(before.version).is_none_or(|changed| self.release >= changed) {
            return Some(source.scale);
        }
        let named = |prefix: &str| page.get(&canonical(&format!("{prefix}{}", before.family)));
        let factor: f64 = named(&self.prefix).or_else(|| named(""))?.label(&before.label)?.parse().ok()?;
        let scale = source.scale * factor;
        (scale.is_finite() && factor > 0.0).then_some(scale)
    }

    fn advise(&mut self, switch: &Switch) {
        self.switches.push(switch.advice.clone());
        // Without a schema, we do not know whose switch applies.
        if switch.possible || self.schema.is_none() {
            self.possible_switches.push(switch.advice.clone());
        }
    }
}

/// How many of a page's families, the runtime's apart, a schema knows and does not know.
struct Overlap {
    known: usize,
    unknown: usize,
}

impl Catalog {
    pub fn recognise(&self, page: &Inventory, hints: &Hints) -> Recognition {
        match self.identify(page, hints) {
            Some(schema) => self.recognise_known(schema, page, hints),
            None => self.recognise_unknown(page),
        }
    }

    /// The page's schema: the pinned one, one with a strong sign, the previous one, or one with a weak sign.
    fn identify(&self, page: &Inventory, hints: &Hints) -> Option<&Arc<Schema>> {
        if let Some(pinned) = hints.pinned_server.and_then(|server| self.get(server)) {
            return Some(pinned);
        }
        if let Some(schema) = self.by_sign(page, |sign, _| !sign.weak) {
            return Some(schema);
        }
        if let Some(previous) = hints.previous_server.and_then(|server| self.get(server)) {
            let overlap = self.overlap(previous, page);
            let is_another_server = overlap.known == 0 && overlap.unknown > 0;
            if !is_another_server {
                return Some(previous);
            }
        }
        self.by_sign(page, |sign, schema| sign.weak && self.overlap(schema, page).unknown == 0)
    }

    /// The schema with the highest-priority sign, among the signs that the page shows and that count.
    fn by_sign(&self, page: &Inventory, counts: impl Fn(&Sign, &Schema) -> bool) -> Option<&Arc<Schema>> {
        let signs = self
            .schemas()
            .iter()
            .flat_map(|schema| schema.facts.signs.iter().map(move |sign| (sign, schema)));
        let shown = signs.filter(|(sign, schema)| sign.is_on(page) && counts(sign, schema));
        shown.max_by_key(|(sign, _)| sign.priority).map(|(_, schema)| schema)
    }

    fn overlap(&self, schema: &Schema, page: &Inventory) -> Overlap {
        let prefix = canonical(schema.facts.prefix_on(page));
        let own = page.families.iter().filter(|family| !self.is_runtime(&family.key));
        let known =
            own.clone().filter(|family| schema.facts.position(&prefix, &family.key).is_some()).count();
        Overlap { known, unknown: own.count() - known }
    }

    fn recognise_known(&self, schema: &Arc<Schema>, page: &Inventory, hints: &Hints) -> Recognition {
        let facts = &schema.facts;
        let releases = &facts.releases;
        let prefix = facts.prefix_on(page);
        let comparison = Comparison::new(facts, page, prefix);
        let pinned =
            hints.pinned_version.and_then(Version::parse).map(|version| releases.find(version).unwrap_or(0));
        let reported = hints.reported_version.and_then(Version::parse);
        let fit = comparison.fit(pinned, reported.and_then(|version| releases.find(version)));
        let version = match (pinned, reported) {
            (Some(_), _) => hints.pinned_version.map(str::to_owned),
            (None, Some(version)) if fit.is_reported => Some(version.to_string()),
            _ if fit.oldest == 0 && fit.newest == releases.newest() => None,
            _ => Some(releases.span(fit.oldest, fit.newest)),
        };
        let unmapped = || comparison.unknown.iter().filter(|family| !self.is_runtime(&family.key));
        let has_known_stats =
            comparison.known().any(|(family, on_page)| on_page.first.is_some() && !family.without_stats);
        let stats_off = !has_known_stats && unmapped().all(|family| family.first.is_none());
        let variant = match facts.variants.get(fit.variant) {
            Some(variant) if !stats_off && !variant.name.is_empty() => Some(variant.name.clone()),
            _ => None,
        };
        // With statistics off the page hides its age, so it lacks only what all the fitting releases have.
        let due_since = if stats_off { fit.oldest } else { fit.newest };
        let coverage = Coverage {
            unmapped: sorted(unmapped().map(|family| family.name)),
            ..comparison.coverage(fit, due_since)
        };
        let mut recognition = Recognition {
            schema: Some(Arc::clone(schema)),
            prefix: prefix.to_owned(),
            version,
            stats_off,
            coverage: coverage.interned(),
            release: fit.newest,
            variant,
            ..Recognition::default()
        };
        let prefix = canonical(prefix);
        for switch in &facts.switches {
            if (switch.main && stats_off)
                || switch.when.as_ref().is_some_and(|symptom| symptom.is_on(page, &prefix))
            {
                recognition.advise(switch);
            }
        }
        recognition
    }

    fn recognise_unknown(&self, page: &Inventory) -> Recognition {
        let own = page.families.iter().filter(|family| !self.is_runtime(&family.key));
        let unmapped = sorted(own.map(|family| family.name));
        let mut recognition = Recognition { stats_off: unmapped.is_empty(), ..Recognition::default() };
        if recognition.stats_off {
            let switches = self.schemas().iter().flat_map(|schema| &schema.facts.switches);
            for switch in switches.filter(|switch| switch.main) {
                recognition.advise(switch);
            }
        }
        recognition.coverage = Coverage { unmapped, ..Coverage::default() }.interned();
        recognition
    }
}

fn sorted<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut names: Vec<_> = names.map(str::to_owned).collect();
    names.sort();
    names
}
