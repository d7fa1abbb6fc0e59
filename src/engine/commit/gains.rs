//! Reads one series' cells, and finds what it gained since its baseline.

use crate::engine::checkpoint::TrackedSeries;
use crate::engine::plan::{Cell, CellValue, Distribution, Gain, Series, number_in};
use crate::engine::repairs::{Repair, RepairCounts};
use crate::engine::resets::{Baseline, FirstReading, ResetEvidence};
use crate::model::drops::{DropCounts, DropReason};

/// Larger counts are not exact as floats, and no server reaches them.
const MAX_COUNT: f64 = (1u64 << 60) as f64;

/// `None` if a line that it needs is missing or unusable.
pub fn gain_of(
    series: &mut Series,
    cells: &[CellValue],
    tracked: &mut TrackedSeries,
    first_reading: FirstReading,
    evidence: &ResetEvidence,
    drops: &mut DropCounts,
    repairs: &mut RepairCounts,
) -> Option<Gain> {
    let first = tracked.baseline.is_none();
    let (level, amount) = match &mut series.distribution {
        Some(distribution) => {
            let (count, torn) = read_buckets(distribution, cells, drops, repairs)?;
            let sum = match distribution.sum {
                None if evidence.damaged && first => return None,
                None => None,
                cell => Some(number_in(cells, cell)?),
            };
            Baseline::count_buckets(
                &mut tracked.baseline,
                &mut distribution.gained,
                sum,
                first_reading,
                &ResetEvidence { torn, ..*evidence },
                repairs,
            );
            (count as f64, 0.0)
        }
        None => {
            let value = usable(number_in(cells, series.value)?, f64::MAX, drops)?;
            (value, Baseline::count(&mut tracked.baseline, value, first_reading, evidence, repairs))
        }
    };
    Some(Gain { present: true, first, amount, level })
}

fn usable(number: f64, max: f64, drops: &mut DropCounts) -> Option<f64> {
    if (0.0..=max).contains(&number) {
        Some(number)
    } else {
        drops.add(DropReason::UnusableValue, 1);
        None
    }
}

/// Leaves the cumulative counts in `distribution.gained`. Returns the count, and whether the lines disagree.
///
/// Where they do, the lower figure is used. What that misses comes with the next page, whereas an
/// excess would make the next page look like a reset.
fn read_buckets(
    distribution: &mut Distribution,
    cells: &[CellValue],
    drops: &mut DropCounts,
    repairs: &mut RepairCounts,
) -> Option<(u64, bool)> {
    let Distribution { buckets, infinite_bucket, count, gained, .. } = distribution;
    let mut read = |cell: Cell| Some(usable(number_in(cells, Some(cell))?, MAX_COUNT, drops)? as u64);
    let all = read(infinite_bucket.or(*count)?)?;
    let counted = number_in(cells, *count)
        .filter(|count| (0.0..=MAX_COUNT).contains(count))
        .map_or(all, |count| count as u64);
    let total = all.min(counted);
    let mut ceiling = total;
    let mut torn = all != counted;
    let (last, finite) = gained.counts.split_last_mut()?;
    *last = total;
    for (cell, slot) in buckets.iter().zip(finite).rev() {
        let cumulative = read(*cell)?;
        torn |= cumulative > ceiling;
        ceiling = ceiling.min(cumulative);
        *slot = ceiling;
    }
    repairs.add(Repair::TornScrape, u64::from(torn));
    Some((total, torn))
}
