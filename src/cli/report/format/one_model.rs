//! Chooses the model to write, for the formats that hold only one.

use crate::cli::report::document::{CounterStats, Metric, MetricStats, Model, Report};
use crate::summary::Stats;

/// A model, and the metrics of the server as a whole.
pub struct OneModel<'a> {
    pub model: &'a Model,
    shared: &'a [Metric],
}

impl<'a> OneModel<'a> {
    /// Warns if other models are left out.
    pub fn busiest(report: &'a Report, warnings: &mut Vec<String>) -> Option<Self> {
        let (model, others) = report.models.split_first()?;
        if !others.is_empty() {
            let name = model.model.as_deref().unwrap_or_default();
            let count = report.models.len();
            warnings
                .push(format!("this format holds one model: {name}, the busiest of {count}; see --model"));
        }
        Some(Self { model, shared: &report.shared_metrics })
    }

    fn named(&self, name: &'a str) -> impl Iterator<Item = &'a Metric> {
        self.model.metrics.iter().chain(self.shared).filter(move |metric| metric.name == name)
    }

    /// The metric of this name that has no attributes.
    pub fn metric(&self, name: &'a str) -> Option<&'a MetricStats> {
        self.named(name).find(|metric| metric.attributes.is_empty()).map(|metric| &metric.stats)
    }

    pub fn stats(&self, name: &'a str) -> Stats {
        self.metric(name).and_then(MetricStats::stats).unwrap_or_default()
    }

    /// A counter's total over all its attributes.
    pub fn total(&self, name: &'a str) -> Option<f64> {
        CounterStats::sum(self.named(name)).map(|counter| counter.total)
    }
}
