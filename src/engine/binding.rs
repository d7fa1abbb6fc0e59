//! One gathered series, in the terms of a plan.

use super::gather::{Gathered, Labels};
use super::plan::{Cell, Distribution, Feed, Series, Taking, scaled};
use crate::model::{Bounds, Histogram, Kind};
use crate::prom::{Family, Part, Type};

/// One series on its way into the plan.
pub struct Binding<'a> {
    pub gathered: &'a Gathered<'a>,
    pub labels: &'a Labels<'a>,
    pub series: &'a Series,
    pub index: u32,
    pub feeds: &'a mut Vec<Feed>,
}

impl Binding<'_> {
    pub fn quantiles(&self) -> impl Iterator<Item = (String, Cell)> {
        self.gathered
            .parts
            .iter()
            .filter(|part| part.0 == Part::Quantile)
            .map(|part| (part.1.to_string(), part.2))
    }

    pub fn whole(&self, kind: Kind, scale: f64) -> Option<Taking> {
        if kind == Kind::Counter {
            return self.series.value.map(|_| Taking::Amount);
        }
        let bounds = &self.series.distribution.as_ref()?.gained.bounds;
        Some(Taking::Buckets(if scale == 1.0 { bounds.clone() } else { rescaled(bounds, scale) }))
    }
}

/// Bounds that rounding or overflow would make equal are kept a hair apart.
fn rescaled(bounds: &[f64], scale: f64) -> Bounds {
    let mut below = f64::MIN;
    let each = bounds.iter().map(|bound| {
        below = scaled(*bound, scale).min(f64::MAX / 2.0).max(below.next_up());
        below
    });
    each.collect()
}

pub fn series_of(gathered: &Gathered, family: &Family, known_bounds: &mut Vec<Bounds>) -> Series {
    let cell = |wanted: Part| gathered.parts.iter().rfind(|part| part.0 == wanted).map(|part| part.2);
    let distribution = matches!(family.kind, Type::Histogram | Type::Summary).then(|| {
        let mut buckets: Vec<(f64, Cell)> = gathered
            .parts
            .iter()
            .filter(|part| part.0 == Part::Bucket)
            .map(|part| (part.1, part.2))
            .collect();
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        buckets.dedup_by_key(|bucket| bucket.0);
        let everything = buckets.pop_if(|bucket| bucket.0.is_infinite()).map(|bucket| bucket.1);
        let bounds: Bounds = buckets.iter().map(|bucket| bucket.0).collect();
        // Neighbouring series mostly have the same bounds, so they share one copy.
        let bounds =
            known_bounds.iter().rev().take(16).find(|known| **known == bounds).cloned().unwrap_or_else(
                || {
                    known_bounds.push(bounds.clone());
                    bounds
                },
            );
        let buckets = buckets.iter().map(|bucket| bucket.1).collect();
        Box::new(Distribution {
            buckets,
            everything,
            count: cell(Part::Count),
            sum: cell(Part::Sum),
            gained: Histogram::empty(bounds),
        })
    });
    Series {
        key: gathered.key,
        value: cell(Part::Value),
        created: cell(Part::Created),
        distribution,
        ..Series::default()
    }
}
