//! Turns a series' gathered lines into its entry in the plan.

use super::gather::Gathered;
use crate::engine::plan::{Cell, Distribution, Series};
use crate::model::{Bounds, Histogram};
use crate::prom::{Family, Part, Type};

/// How many of the latest lists of bounds are searched for an equal one.
const RECENT_BOUNDS: usize = 16;

pub fn series_of(gathered: &Gathered, family: &Family, known_bounds: &mut Vec<Bounds>) -> Series {
    let cell = |part: Part| gathered.lines_of(part).next_back().map(|line| line.cell);
    let mut series = Series {
        key: gathered.key,
        value: cell(Part::Value),
        created: cell(Part::Created),
        ..Series::default()
    };
    if matches!(family.kind, Type::Histogram | Type::Summary) {
        let mut buckets: Vec<(f64, Cell)> =
            gathered.lines_of(Part::Bucket).map(|line| (line.position, line.cell)).collect();
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        buckets.dedup_by_key(|(bound, _)| *bound);
        let infinite_bucket = buckets.pop_if(|(bound, _)| bound.is_infinite()).map(|(_, cell)| cell);
        let bounds = intern(buckets.iter().map(|(bound, _)| *bound).collect(), known_bounds);
        series.distribution = Some(Box::new(Distribution {
            buckets: buckets.iter().map(|(_, cell)| *cell).collect(),
            infinite_bucket,
            count: cell(Part::Count),
            sum: cell(Part::Sum),
            gained: Histogram::empty(bounds),
        }));
    }
    series
}

/// Neighbouring series mostly have the same bounds, so they share one copy.
fn intern(bounds: Bounds, known: &mut Vec<Bounds>) -> Bounds {
    if let Some(same) = known.iter().rev().take(RECENT_BOUNDS).find(|known| **known == bounds) {
        return same.clone();
    }
    known.push(bounds.clone());
    bounds
}
