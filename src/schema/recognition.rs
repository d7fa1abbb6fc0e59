//! What a page was taken for.

use std::sync::Arc;

use super::old_names::OldNaming;
use super::roles::Roles;
use super::version::Release;
use super::{Coverage, Meaning, Merge, Rule, Schema, Source};
use crate::prom::{Inventory, canonical};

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
    /// Why this page lacks a model's metrics, though nothing is wrong.
    pub notices: Vec<String>,
    /// Of the whole page, by all its schemas.
    pub coverage: Arc<Coverage>,
    /// The newest release that the page fits.
    pub release: Release,
    /// The implementation that the page fits, where the server has several and the page tells.
    pub variant: Option<String>,
    /// Labels of mapped families that no schema declares, and so are kept. The engine finds them as it plans.
    pub undeclared_labels: Vec<String>,
    /// The further schemas of the page, such as Dynamo's beside that of the engine that it runs.
    pub companions: Vec<Recognition>,
    /// The first companion outranks `schema`, so the target goes by its name.
    pub(super) is_hosted: bool,
    pub roles: Roles,
    /// `None` where families pass through under their own names.
    pub old_naming: Option<OldNaming>,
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
    /// Each of the page's schemas with its own prefix and release, the main one first.
    pub fn parts(&self) -> impl Iterator<Item = (&Schema, &Self)> + Clone {
        let parts = std::iter::once(self).chain(&self.companions);
        parts.filter_map(|part| Some((part.schema.as_deref()?, part)))
    }

    /// Whether a mapped metric has this attribute only to keep replicas apart, or because no schema declares
    /// the label.
    pub fn keeps_apart(&self, metric: &str, attribute: &str) -> bool {
        let is_replica = |schema: &Schema| schema.labels.by_name(attribute) == Some(&Meaning::KeptIfSeveral);
        if !self.undeclared_labels.iter().any(|label| label == attribute)
            && !self.parts().any(|(schema, _)| is_replica(schema))
        {
            return false;
        }
        let rules = || self.rules().filter(|rule| rule.metric.name == metric);
        let mut own = rules().flat_map(|rule| &rule.sources).flat_map(|source| source.labels.kept());
        rules().next().is_some() && !own.any(|(_, kept)| kept == attribute)
    }

    /// The rules of all the page's schemas.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> + Clone {
        self.parts().flat_map(|(schema, _)| &schema.metrics)
    }

    /// Whether any release of the server gives this metric, with any flags and traffic.
    pub fn can_give(&self, metric: &str) -> bool {
        self.rules().any(|rule| rule.metric.name == metric)
    }

    /// How the series of this gauge are combined. One that no schema maps takes the greatest.
    pub fn merge_of(&self, metric: &str) -> Merge {
        self.rules().find(|rule| rule.metric.name == metric).map_or(Merge::Max, |rule| rule.merge)
    }

    fn outermost(&self) -> &Self {
        match self.companions.first() {
            Some(host) if self.is_hosted => host,
            _ => self,
        }
    }

    /// The kind of server that the target is.
    pub fn server(&self) -> Option<&str> {
        Some(&self.outermost().schema.as_ref()?.server)
    }

    /// The version of [`Self::server`].
    pub fn server_version(&self) -> Option<&str> {
        self.outermost().version.as_deref()
    }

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
}
