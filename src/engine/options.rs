//! The settings that bear on one target's engine.

use std::sync::Arc;

use wildmatch::WildMatch;

use crate::config::{Limits, Metrics, Objective, Settings, Target, Unmapped};
use crate::model::time::nanos;
use crate::model::{Attributes, Nanos, Role, StableHash, names};
use crate::schema::Catalog;

/// The group of the request latencies.
const LATENCY_GROUP: &str = "latency";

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
}

impl Policy {
    pub fn new(settings: &Settings, catalog: Arc<Catalog>) -> Self {
        Self {
            catalog,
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
        self.metrics.groups.get(group).copied().unwrap_or(true) && !matches_any(&self.metrics.exclude, metric)
    }

    pub(super) fn keeps_unmapped(&self) -> bool {
        self.metrics.unmapped == Unmapped::Keep
    }

    pub(super) fn wants_model(&self, model: &str) -> bool {
        let models = &self.metrics.models;
        (models.include.is_empty() || matches_any(&models.include, model))
            && !matches_any(&models.exclude, model)
    }

    pub(super) fn refines(&self, metric: &str) -> bool {
        names::REQUEST_LATENCIES.contains(&metric) || matches_any(&self.metrics.refine, metric)
    }

    pub(super) fn is_synchronous(&self, model: &str) -> bool {
        matches_any(&self.metrics.synchronous_models, model)
    }

    /// Changes when the choice of what to export may have. It is stored, so a new setting must add
    /// nothing to it while it has its default.
    pub(super) fn fingerprint(&self) -> u64 {
        let Metrics {
            groups,
            exclude,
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
            ("exclude", exclude),
            ("models.include", &models.include),
            ("models.exclude", &models.exclude),
            ("refine", refine),
            ("synchronous_models", synchronous_models),
        ] {
            hash = hash.and_pairs(globs.iter().map(|glob| (key, glob.as_str())));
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
