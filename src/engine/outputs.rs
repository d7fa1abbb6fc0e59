//! What the settings would make of a family or a metric, for those who have no page.

use std::sync::Arc;

use super::latency::MetricBounds;
use super::options::{Policy, matches_any};
use super::planning::{Route, routes};
use crate::config::Layout;
use crate::model::{Attributes, Bounds, Descriptor};
use crate::prom::Inventory;
use crate::schema::{FamilyType, Hints, Schema};

/// The buckets that a histogram is exported with.
#[derive(Debug, PartialEq)]
pub enum Buckets {
    Servers,
    Fixed(Bounds),
    Exponential,
}

/// A name under which a family goes out with all its labels.
pub struct PassedThrough {
    pub metric: Arc<Descriptor>,
    /// For a summary.
    pub quantiles: Option<Arc<Descriptor>>,
}

impl Policy {
    /// Plans a page of the server's newest release that has only this family.
    pub fn passed_through(&self, schema: &Schema, name: &str, kind: FamilyType) -> Vec<PassedThrough> {
        let has_parts = matches!(kind, FamilyType::Histogram | FamilyType::Summary);
        let suffix = if has_parts { "_count" } else { "" };
        let text = format!("# TYPE {name} {}\n{name}{suffix} 0\n", kind.as_str());
        let page = Inventory::of(text.as_bytes(), |_| true);
        let releases = &schema.facts.releases;
        let pinned_version = (!releases.is_empty()).then(|| releases.name(releases.newest()));
        let hints = Hints { pinned_server: Some(&schema.server), pinned_version, ..Hints::default() };
        let recognition = self.catalog.recognise(&page, &hints);
        let passed =
            routes(&page, &recognition, self).into_iter().flatten().filter_map(|route| match route {
                Route::PassThrough { metric, quantiles } => Some(PassedThrough { metric, quantiles }),
                Route::Mapped { .. } => None,
            });
        passed.collect()
    }

    /// The changes to the settings without which the metric is not exported.
    pub fn changes_to_export(&self, metric: &str, group: &str) -> Vec<String> {
        let changes = [
            (self.metrics.groups.get(group) == Some(&false), format!("set metrics.groups.{group}: true")),
            (!self.is_included(metric), format!("add {metric} to metrics.include")),
            (matches_any(&self.metrics.exclude, metric), format!("take {metric} out of metrics.exclude")),
        ];
        changes.into_iter().filter_map(|(is_needed, change)| is_needed.then_some(change)).collect()
    }

    pub fn drops_attribute(&self, key: &str) -> bool {
        self.without_dropped(&Attributes::from_iter([(key, "")])).is_some()
    }

    /// For a histogram that the server measures.
    pub fn buckets(&self, metric: &Descriptor, layout: Layout) -> Buckets {
        let usual = MetricBounds::of(metric);
        match (layout, self.bounds_of(&metric.name), self.refines(&metric.name)) {
            (Layout::Server, ..) | (_, None, false) => Buckets::Servers,
            (Layout::Exponential, _, true) => Buckets::Exponential,
            (_, Some(bounds), _) => Buckets::Fixed(bounds),
            (Layout::Compact, None, true) => Buckets::Fixed(usual.compact.clone()),
            (Layout::Explicit, None, true) => Buckets::Fixed(usual.explicit.clone()),
        }
    }
}
