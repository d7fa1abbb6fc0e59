//! Binds a series to the streams that it feeds, by a schema's rule or unchanged.

use std::sync::Arc;

use super::gather::{Gathered, Labels, label};
use super::labels::{Mapping, PageLabels};
use super::planner::{Origin, Planner};
use crate::engine::class::Class;
use crate::engine::plan::{Cell, Feed, FeedInput, Series, scaled};
use crate::model::{Attributes, Bounds, Descriptor, Kind, StableHash, names};
use crate::prom::{Part, canonical};
use crate::schema::{Merge, Take};

/// One series on its way into the plan.
pub struct Binding<'a> {
    pub gathered: &'a Gathered<'a>,
    pub labels: &'a Labels<'a>,
    pub series: &'a Series,
    pub index: u32,
    pub feeds: &'a mut Vec<Feed>,
}

impl Binding<'_> {
    fn quantiles(&self) -> impl Iterator<Item = (String, Cell)> {
        self.gathered.lines_of(Part::Quantile).map(|line| (line.position.to_string(), line.cell))
    }

    /// All of a counter or a histogram, if the series has its lines.
    fn whole(&self, kind: Kind, scale: f64) -> Option<FeedInput> {
        if kind == Kind::Counter {
            return self.series.value.map(|_| FeedInput::Amount);
        }
        let bounds = &self.series.distribution.as_ref()?.gained.bounds;
        Some(FeedInput::Buckets(if scale == 1.0 { bounds.clone() } else { rescaled(bounds, scale) }))
    }
}

/// How a series feeds the stream that it is mapped to.
#[derive(Clone, Copy)]
pub struct Feeding {
    pub rank: u32,
    pub scale: f64,
    pub exported: bool,
    /// The server is not counting, if the series reads 0.
    pub zero_is_absent: bool,
}

impl Planner<'_> {
    /// Returns the streams that the series feeds: one, or one for each quantile.
    pub fn bind_mapped(
        &mut self,
        binding: &mut Binding,
        mapping: Mapping,
        feeding: Feeding,
        page_labels: &PageLabels,
        scope: &Attributes,
    ) -> Vec<u64> {
        let Mapping { rule, source, .. } = mapping;
        let Feeding { rank, scale, exported, zero_is_absent } = feeding;
        let labels = binding.labels;
        let gauge = |cell: Cell, from_labels: Option<f64>| FeedInput::Gauge {
            cell,
            from_labels,
            offset: source.offset,
            min: source.min.unwrap_or(f64::MIN),
            merge: rule.merge,
        };
        let value = binding.series.value;
        let inputs: Vec<(FeedInput, Option<String>)> = match (&source.take, rule.metric.kind) {
            (Take::Quantiles, _) => {
                binding.quantiles().map(|(quantile, cell)| (gauge(cell, None), Some(quantile))).collect()
            }
            (take, kind) => {
                let part = |part| binding.gathered.lines_of(part).next().map(|line| line.cell);
                let input = match (take, kind) {
                    (Take::LabelProduct(names), _) => {
                        let product: Option<f64> =
                            names.iter().map(|name| label(labels, name)?.parse::<f64>().ok()).product();
                        value.zip(product).map(|(cell, product)| gauge(cell, Some(product)))
                    }
                    (Take::LabelItems(name), _) => {
                        let items = label(labels, name)
                            .unwrap_or_default()
                            .split(',')
                            .filter(|item| !item.trim().is_empty());
                        value.map(|cell| gauge(cell, Some(items.count() as f64)))
                    }
                    (Take::Sum, Kind::Gauge) => part(Part::Sum).map(|cell| gauge(cell, None)),
                    (Take::Count, Kind::Gauge) => part(Part::Count).map(|cell| gauge(cell, None)),
                    (Take::Sum, _) => Some(FeedInput::Sum),
                    (Take::Count, _) => Some(FeedInput::Count),
                    (_, Kind::Gauge) => value.map(|cell| gauge(cell, None)),
                    (_, kind) => binding.whole(kind, scale),
                };
                input.map(|input| (input, None)).into_iter().collect()
            }
        };
        let model = scope.get(names::MODEL).unwrap_or_default();
        let choice = StableHash::of(&rule.metric.name).and_pairs(rule.attributes.iter()).and(model).finish();
        let copy_group = mapping.copy_group(&source.family, labels);
        let mut kept = page_labels.of_stream(mapping, labels);
        kept.retain(|(key, _)| *key != names::ENGINE || self.checkpoint.several_engines);
        let mut streams = Vec::new();
        for (input, quantile) in inputs {
            let quantile = quantile.as_deref().map(|quantile| (names::QUANTILE, quantile));
            let more: Vec<_> = kept.iter().copied().chain(quantile).collect();
            let is_runtime = self.policy.catalog.is_runtime(&canonical(&source.family));
            let (id, stream) = self.rule_stream(rule, scope, &more, Origin::Server);
            stream.exported = exported;
            stream.class = Class::mapped_if(!is_runtime);
            binding.feeds.push(Feed {
                choice,
                rank,
                stream: id,
                copy_group,
                series: binding.index,
                scale,
                zero_is_absent,
                input,
            });
            streams.push(id);
        }
        streams
    }

    pub fn bind_pass_through(
        &mut self,
        binding: &mut Binding,
        metric: &Arc<Descriptor>,
        quantiles: Option<&Arc<Descriptor>>,
        model_labels: &[String],
    ) {
        let labels = binding.labels;
        let gauge = |cell| FeedInput::Gauge {
            cell,
            from_labels: None,
            offset: 0.0,
            min: f64::MIN,
            merge: Merge::Max,
        };
        let whole = if metric.kind == Kind::Gauge {
            binding.series.value.map(gauge)
        } else {
            binding.whole(metric.kind, 1.0)
        };
        let mut inputs: Vec<_> = whole.map(|input| (metric, input, None)).into_iter().collect();
        if let Some(metric) = quantiles {
            inputs.extend(binding.quantiles().map(|(quantile, cell)| (metric, gauge(cell), Some(quantile))));
        }
        let model =
            model_labels.iter().find_map(|name| label(labels, name)).or(self.identity.model.as_deref());
        let provider =
            self.recognition.schema.as_ref().map(|schema| (names::PROVIDER, schema.server.as_str()));
        for (metric, input, quantile) in inputs {
            let own = labels.iter().map(|(key, value)| (&**key, &**value));
            let ours =
                model.map(|model| (names::MODEL, model)).into_iter().chain(provider).chain(self.role(labels));
            let attributes = own
                .chain(ours)
                .chain(quantile.as_deref().map(|quantile| (names::QUANTILE, quantile)))
                .collect();
            let (id, _) = self.stream(metric, attributes, Class::Unmapped, Origin::Server);
            binding.feeds.push(Feed {
                choice: id,
                rank: 0,
                stream: id,
                copy_group: 0,
                series: binding.index,
                scale: 1.0,
                zero_is_absent: false,
                input,
            });
        }
    }
}

/// Bounds that rounding or overflow would make equal are kept one float apart.
fn rescaled(bounds: &[f64], scale: f64) -> Bounds {
    let mut below = f64::MIN;
    let each = bounds.iter().map(|bound| {
        below = scaled(*bound, scale).min(f64::MAX / 2.0).max(below.next_up());
        below
    });
    each.collect()
}
