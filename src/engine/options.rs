//! The settings that bear on one target's engine.

use std::sync::Arc;

use wildmatch::WildMatch;

use super::globs::{UnknownGlob, unknown_globs};
use crate::config::{Limits, Metrics, Objective, Profile, Settings, Target, Unmapped};
use crate::model::time::nanos;
use crate::model::{Attributes, Bounds, Nanos, Role, StableHash, names};
use crate::schema::Catalog;

/// The group of the request latencies.
const LATENCY_GROUP: &str = "latency";
/// The attributes that are never dropped. Their series are figures of the same requests, not parts of a whole.
pub(super) const UNMERGEABLE: [&str; 3] = [names::QUANTILE, names::SLO_NAME, names::SLO_CRITERION];

/// The settings that all targets share.
#[derive(Debug)]
pub struct Policy {
    pub catalog: Arc<Catalog>,
    pub(super) metrics: Metrics,
    pub(super) objectives: Vec<Objective>,
    pub(super) limits: Limits,
    /// How long an interval waits for its spans; `None` when there are no spans.
    pub(super) span_hold: Option<Nanos>,
    pub(super) export_interval: Nanos,
    /// The globs that only a page can show to be wrong.
    pub(super) unsettled_globs: Vec<UnknownGlob>,
}

impl Policy {
    pub fn new(settings: &Settings, catalog: Arc<Catalog>) -> Self {
        let mut unsettled_globs = unknown_globs(&settings.metrics, &catalog);
        unsettled_globs.retain(|glob| glob.advice.is_none());
        Self {
            catalog,
            unsettled_globs,
            metrics: settings.metrics.clone(),
            objectives: settings.objectives.clone(),
            limits: settings.limits.clone(),
            span_hold: settings.spans.listen.as_ref().map(|_| nanos(settings.spans.hold)),
            export_interval: nanos(settings.export.interval),
        }
    }

    /// For spans that come from somewhere other than `spans.listen`.
    pub fn holding_for_spans(self, hold: Nanos) -> Self {
        Self { span_hold: Some(hold), ..self }
    }

    /// Whether the metric is kept: for the export, or for the objectives.
    pub(super) fn wants(&self, metric: &str, group: &str) -> bool {
        self.judges(metric) || self.is_switched_on(metric, group)
    }

    /// Whether the metric is kept for the objectives alone, and so is not exported.
    pub(super) fn only_judges(&self, metric: &str) -> bool {
        self.judges(metric) && !self.is_switched_on(metric, LATENCY_GROUP)
    }

    fn judges(&self, metric: &str) -> bool {
        !self.objectives.is_empty() && names::REQUEST_LATENCIES.contains(&metric)
    }

    /// Switching this group off is how users ask for one scrape for each export.
    pub(super) fn wants_latencies(&self) -> bool {
        self.metrics.groups.get(LATENCY_GROUP) != Some(&false)
    }

    fn is_switched_on(&self, metric: &str, group: &str) -> bool {
        self.metrics.groups.get(group).copied().unwrap_or(true)
            && self.is_included(metric)
            && !matches_any(&self.metrics.exclude, metric)
    }

    pub(super) fn is_included(&self, metric: &str) -> bool {
        let is_in_profile = match self.metrics.profile {
            Profile::Full => self.metrics.include.is_empty(),
            Profile::Essential => names::ESSENTIAL.contains(&metric),
        };
        is_in_profile || matches_any(&self.metrics.include, metric)
    }

    pub(super) fn drops_attributes(&self) -> bool {
        !self.metrics.drop_attributes.is_empty()
    }

    /// `None` if none of them is dropped.
    pub(super) fn without_dropped(&self, attributes: &Attributes) -> Option<Attributes> {
        let is_dropped =
            |key: &str| matches_any(&self.metrics.drop_attributes, key) && !UNMERGEABLE.contains(&key);
        let has_any = attributes.iter().any(|(key, _)| is_dropped(key));
        has_any.then(|| attributes.iter().filter(|(key, _)| !is_dropped(key)).collect())
    }

    /// The bounds that the settings give a histogram, in place of its usual ones.
    pub(super) fn bounds_of(&self, metric: &str) -> Option<Bounds> {
        // The dashboard shows only its mean.
        let is_mean_only = self.metrics.profile == Profile::Essential
            && metric == names::QUEUE_TIME
            && !matches_any(&self.metrics.include, metric)
            && !self.refines(metric);
        self.buckets_entry(metric).map(Into::into).or_else(|| is_mean_only.then(Bounds::default))
    }

    /// The name itself comes before a glob, and a longer glob before a shorter one.
    fn buckets_entry(&self, metric: &str) -> Option<&[f64]> {
        let matching = self.metrics.buckets.iter().filter(|(glob, _)| WildMatch::new(glob).matches(metric));
        matching.max_by_key(|(glob, _)| (*glob == metric, glob.len())).map(|(_, bounds)| bounds.as_slice())
    }

    pub(super) fn keeps_unmapped(&self) -> bool {
        self.metrics.unmapped == Unmapped::Keep
    }

    pub(super) fn wants_model(&self, model: &str) -> bool {
        let models = &self.metrics.models;
        (models.include.is_empty() || matches_any(&models.include, model))
            && !matches_any(&models.exclude, model)
    }

    /// Bounds of the user's may lie inside the server's buckets, so they need refining too.
    pub(super) fn refines(&self, metric: &str) -> bool {
        names::REQUEST_LATENCIES.contains(&metric)
            || matches_any(&self.metrics.refine, metric)
            || self.buckets_entry(metric).is_some_and(|bounds| !bounds.is_empty())
    }

    pub(super) fn is_synchronous(&self, model: &str) -> bool {
        matches_any(&self.metrics.synchronous_models, model)
    }

    /// Changes when the choice of what to export may have. It is stored, so a new setting must add
    /// nothing to it while it has its default.
    pub(super) fn fingerprint(&self) -> u64 {
        let Metrics {
            profile,
            include,
            groups,
            exclude,
            drop_attributes,
            buckets: _,
            models,
            unmapped,
            native_names,
            old_names,
            refine,
            synchronous_models,
            operation,
        } = &self.metrics;
        let mut hash = StableHash::of(operation);
        for (group, is_on) in groups {
            if !is_on {
                hash = hash.and("group off").and(group);
            }
        }
        for (key, globs) in [
            ("include", include),
            ("exclude", exclude),
            ("drop_attributes", drop_attributes),
            ("models.include", &models.include),
            ("models.exclude", &models.exclude),
            ("refine", refine),
            ("synchronous_models", synchronous_models),
        ] {
            hash = hash.and_pairs(globs.iter().map(|glob| (key, glob.as_str())));
        }
        if *profile == Profile::Essential {
            hash = hash.and("essential");
        }
        if *unmapped == Unmapped::Drop {
            hash = hash.and("drop unmapped");
        }
        if !self.objectives.is_empty() {
            hash = hash.and("objectives");
        }
        if *native_names {
            hash = hash.and("native names");
        }
        if !*old_names {
            hash = hash.and("no old names");
        }
        hash.finish()
    }
}

pub(super) fn matches_any(globs: &[String], text: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(text))
}

/// One target's resource attributes, and what its settings say about its server.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Identity {
    pub resource: Attributes,
    pub server: Option<String>,
    pub version: Option<String>,
    /// For series that name no model.
    pub model: Option<String>,
    pub role: Option<Role>,
}

impl Identity {
    /// `address` is the one behind the URL's host name, where each is a target of its own.
    pub fn new(settings: &Settings, target: &Target, host_name: &str, address: Option<&str>) -> Self {
        let url = &target.url;
        let instance = StableHash::of(host_name).and(&url.distinct_name()).and(address.unwrap_or_default());
        let own = [
            ("service.name", "model-server".to_owned()),
            ("service.instance.id", format!("{host_name}-{:012x}", instance.finish() >> 16)),
            ("server.address", address.unwrap_or(url.host()).to_owned()),
            ("server.port", url.port().to_string()),
        ];
        // One id for several targets would make their streams overwrite each other.
        let several = settings.targets.len() > 1 || address.is_some();
        let shared = settings.resource.iter().map(|(key, value)| match key.as_str() {
            "service.instance.id" if several => {
                (key.as_str(), format!("{value}-{:012x}", instance.finish() >> 16))
            }
            key => (key, value.clone()),
        });
        let particular = target.attributes.iter().map(|(key, value)| (key.as_str(), value.clone()));
        Self {
            resource: own.into_iter().chain(shared).chain(particular).collect(),
            server: target.server.clone(),
            version: target.version.clone(),
            model: target.model.clone(),
            role: target.role,
        }
    }
}
