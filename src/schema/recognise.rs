//! Which server and release a page comes from.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use serde::Serialize;

use super::facts::Switch;
use super::fit::Reading;
use super::version::Release;
use super::{Catalog, Schema, Source, Version};
use crate::prom::{Inventory, canonical};

/// What is known apart from the page.
#[derive(Debug, Default, Clone, Copy)]
pub struct Hints<'a> {
    pub pinned_server: Option<&'a str>,
    pub pinned_version: Option<&'a str>,
    /// The server's answer on its version route. Names on the page outrank it.
    pub reported_version: Option<&'a str>,
    /// Stands when the page tells nothing.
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
    /// The page has no token, request-count or queue family, and nothing else of a model server's.
    pub stats_off: bool,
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

/// Family names, sorted.
#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct Coverage {
    pub mapped: Vec<String>,
    /// Not counting the runtime group.
    pub unmapped: Vec<String>,
    pub deprecated: Vec<String>,
    /// Absent until a flag is set, with that flag.
    pub behind_flag: Vec<(String, String)>,
    pub missing: Vec<String>,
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
        Some(source.scale * factor).filter(|scale| scale.is_finite() && factor > 0.0)
    }

    fn advise(&mut self, switch: &Switch, possible: bool) {
        self.switches.push(switch.advice.clone());
        self.possible_switches.extend(possible.then(|| switch.advice.clone()));
    }
}

impl Catalog {
    pub fn recognise(&self, page: &Inventory, hints: &Hints) -> Recognition {
        match self.identify(page, hints) {
            Some(schema) => self.read(schema, page, hints),
            None => self.read_unknown(page),
        }
    }

    fn identify(&self, page: &Inventory, hints: &Hints) -> Option<&Arc<Schema>> {
        let by_sign = |weak: bool, eligible: &dyn Fn(&Schema) -> bool| {
            let signs = self
                .schemas()
                .iter()
                .flat_map(|schema| schema.facts.signs.iter().map(move |sign| (sign, schema)));
            let shown =
                signs.filter(|(sign, schema)| sign.weak == weak && sign.is_on(page) && eligible(schema));
            shown.max_by_key(|(sign, _)| sign.priority).map(|(_, schema)| schema)
        };
        // How many of the page's families, the runtime's apart, the schema knows and does not know.
        let tally = |schema: &Schema| {
            let prefix = canonical(schema.facts.prefix_on(page));
            let own = page.families.iter().filter(|family| !self.is_runtime(&family.key));
            let known =
                own.clone().filter(|family| schema.facts.position(&prefix, &family.key).is_some()).count();
            (known, own.count() - known)
        };
        let previous =
            || self.get(hints.previous_server?).filter(|schema| !matches!(tally(schema), (0, 1..)));
        (hints.pinned_server.and_then(|server| self.get(server)))
            .or_else(|| by_sign(false, &|_| true))
            .or_else(previous)
            .or_else(|| by_sign(true, &|schema| tally(schema).1 == 0))
    }

    fn read(&self, schema: &Arc<Schema>, page: &Inventory, hints: &Hints) -> Recognition {
        let (facts, releases) = (&schema.facts, &schema.facts.releases);
        let prefix = facts.prefix_on(page);
        let reading = Reading::new(facts, page, prefix);
        let pinned =
            hints.pinned_version.and_then(Version::parse).map(|version| releases.find(version).unwrap_or(0));
        let reported = hints.reported_version.and_then(Version::parse);
        let (fit, confirmed) = reading.fit(pinned, reported.and_then(|version| releases.find(version)));
        let version = match (pinned, reported) {
            (Some(_), _) => hints.pinned_version.map(str::to_owned),
            (None, Some(version)) if confirmed => Some(version.to_string()),
            _ if fit.oldest == 0 && fit.newest == releases.newest() => None,
            _ => Some(releases.span(fit.oldest, fit.newest)),
        };
        let unmapped = || reading.unknown.iter().filter(|family| !self.is_runtime(&family.key));
        let stats_off =
            !reading.known().any(|(family, on_page)| on_page.first.is_some() && !family.without_stats)
                && unmapped().all(|family| family.first.is_none());
        let variant =
            facts.variants.get(fit.variant).filter(|variant| !stats_off && !variant.name.is_empty());
        let mut recognition = Recognition {
            schema: Some(Arc::clone(schema)),
            prefix: prefix.to_owned(),
            version,
            stats_off,
            coverage: shared(Coverage {
                unmapped: sorted(unmapped().map(|family| family.name)),
                ..reading.coverage(fit, stats_off)
            }),
            release: fit.newest,
            variant: variant.map(|variant| variant.name.clone()),
            ..Recognition::default()
        };
        let prefix = canonical(prefix);
        for switch in &facts.switches {
            if (switch.main && stats_off)
                || switch.when.as_ref().is_some_and(|symptom| symptom.is_on(page, &prefix))
            {
                recognition.advise(switch, switch.possible);
            }
        }
        recognition
    }

    fn read_unknown(&self, page: &Inventory) -> Recognition {
        let own = page.families.iter().filter(|family| !self.is_runtime(&family.key));
        let unmapped = sorted(own.map(|family| family.name));
        let mut recognition = Recognition { stats_off: unmapped.is_empty(), ..Recognition::default() };
        if recognition.stats_off {
            let switches = self.schemas().iter().flat_map(|schema| &schema.facts.switches);
            switches.filter(|switch| switch.main).for_each(|switch| recognition.advise(switch, true));
        }
        recognition.coverage = shared(Coverage { unmapped, ..Coverage::default() });
        recognition
    }
}

/// The servers of a fleet mostly have the same coverage, so they share one copy.
fn shared(coverage: Coverage) -> Arc<Coverage> {
    const REMEMBERED: usize = 16;
    thread_local!(static RECENT: RefCell<Vec<Weak<Coverage>>> = const { RefCell::new(Vec::new()) });
    RECENT.with_borrow_mut(|recent| {
        recent.iter().filter_map(Weak::upgrade).find(|known| **known == coverage).unwrap_or_else(|| {
            let coverage = Arc::new(coverage);
            recent.retain(|known| known.strong_count() > 0);
            recent.insert(0, Arc::downgrade(&coverage));
            recent.truncate(REMEMBERED);
            coverage
        })
    })
}

fn sorted<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut names: Vec<_> = names.map(str::to_owned).collect();
    names.sort();
    names
}
