//! Applies a page that has been read: series become gains, and gains become totals.

use super::baseline::{Baseline, Circumstances};
use super::memory::{Memory, Tracked};
use super::plan::{Cell, Distribution, Feed, Gain, Plan, Reading, Series, Taking, number_in, scaled};
use super::repairs::{Repair, RepairCounts};
use super::stream::Stream;
use crate::model::drops::{DropCounts, DropReason};
use crate::model::time::seconds;
use crate::model::{Kind, Nanos, Totals};
use crate::schema::Merge;

/// A start time this far ahead of our clock says nothing about what we saw.
const MAX_CLOCK_LEAD_SECONDS: f64 = 60.0;
/// How long a server may take from its start to opening its port.
const LONGEST_LOAD_SECONDS: f64 = 1800.0;
/// Larger counts are not exact as floats, and no server reaches them.
const MAX_COUNT: f64 = (1u64 << 60) as f64;

pub struct Commit<'a> {
    pub plan: &'a mut Plan,
    pub memory: &'a mut Memory,
    pub drops: &'a mut DropCounts,
    pub repairs: &'a mut RepairCounts,
    pub now: Nanos,
    pub interrupted: bool,
    pub damaged: bool,
    /// The number that the page ends in, where the server usually ends it with a newline.
    pub open_end: Option<Cell>,
    /// Count every first reading whole, as for a recording.
    pub from_zero: bool,
    pub stall_grace: Nanos,
}

impl Commit<'_> {
    /// Returns whether the server had work.
    pub fn apply(mut self) -> bool {
        self.count_series();
        let Self { plan, memory, repairs, now, .. } = self;
        for stream in memory.streams.values_mut() {
            (stream.fresh.fed, stream.fresh.change, stream.fresh.server_count) = (false, 0.0, 0);
        }
        for alternatives in plan.feeds.chunk_by(|a, b| a.choice == b.choice) {
            for feeds in preferred(alternatives, plan).chunk_by(|a, b| a.stream == b.stream) {
                if let Some(stream) = feeds.first().and_then(|feed| memory.streams.get_mut(&feed.stream)) {
                    feed_stream(stream, feeds, plan);
                }
            }
        }
        plan.corrections.iter().for_each(|correcting| memory.correct(correcting, repairs));
        let from = memory.last_good_scrape.unwrap_or_default();
        for stream in memory.streams.values_mut() {
            if stream.fresh.fed {
                stream.last_seen = now;
                stream.settle(from, now);
            } else if stream.metric.kind == Kind::Gauge {
                stream.set_gauge(None);
            }
        }
        plan.derivations.iter().for_each(|derivation| memory.derive(derivation, from, now));
        plan.stalls.iter().for_each(|watch| memory.watch_stall(watch, self.stall_grace, now));
        let mut signs = plan.activity.iter().filter_map(|id| memory.streams.get(id));
        signs.any(|stream| stream.gauge().unwrap_or(stream.fresh.change) > 0.0)
            || plan.slots.iter().filter_map(|id| memory.streams.get(id)?.gauge()).any(is_several_slots)
    }

    fn count_series(&mut self) {
        let page = Circumstances {
            created: None,
            process_start: self.plan.number(self.plan.process_start).filter(|start| start.is_finite()),
            previous_scrape: seconds(self.memory.last_good_scrape.unwrap_or_default()),
            interrupted: self.interrupted,
            damaged: self.damaged,
            may_be_cut: false,
            torn: false,
        };
        let watched = seconds(self.memory.watching_since)..seconds(self.now) + MAX_CLOCK_LEAD_SECONDS;
        // A port that was closed on a server this old was a tunnel's or a proxy's.
        let was_unreachable = self.memory.last_good_scrape.is_none()
            && page.process_start.is_some_and(|start| start < watched.start - LONGEST_LOAD_SECONDS);
        let Plan { series, cells, .. } = &mut *self.plan;
        for series in series {
            series.gain = Gain::default();
            let Some(tracked) = self.memory.series.get_mut(&series.key) else { continue };
            let last_seen = std::mem::replace(&mut tracked.last_seen, self.now);
            if series.counted {
                let number_or_sum = series.distribution.as_ref().map_or(series.value, |it| it.sum);
                let around = Circumstances {
                    created: number_in(cells, series.created).filter(|at| at.is_finite()),
                    interrupted: page.interrupted || Some(last_seen) != self.memory.last_good_scrape,
                    may_be_cut: self.open_end.is_some() && self.open_end == number_or_sum,
                    ..page
                };
                let began_watched = |start: f64| watched.contains(&start);
                let is_new = tracked.is_new.unwrap_or_else(|| match around.created {
                    Some(created) => began_watched(created),
                    None => {
                        (tracked.was_absent && !was_unreachable)
                            || page.process_start.is_some_and(began_watched)
                    }
                });
                let is_new = is_new || self.from_zero;
                series.gain = count(series, cells, tracked, is_new, &around, self.drops, self.repairs)
                    .unwrap_or_default();
                // Decided at first sight, even if this reading was unreadable.
                tracked.is_new = Some(is_new);
            } else {
                tracked.is_new = Some(false);
            }
        }
    }
}

/// The number of slots is not told, but one of them is always 1/n.
fn is_several_slots(share: f64) -> bool {
    share > 0.0 && (share.recip() - share.recip().round()).abs() > 0.01
}

fn count(
    series: &mut Series,
    cells: &[Reading],
    tracked: &mut Tracked,
    is_new: bool,
    around: &Circumstances,
    drops: &mut DropCounts,
    repairs: &mut RepairCounts,
) -> Option<Gain> {
    let first = tracked.baseline.is_none();
    let (level, amount) = match &mut series.distribution {
        Some(distribution) => {
            let (count, torn) = read_buckets(distribution, cells, drops, repairs)?;
            let sum = match distribution.sum {
                None if around.damaged && first => return None,
                None => None,
                cell => Some(number_in(cells, cell)?),
            };
            Baseline::count_buckets(
                &mut tracked.baseline,
                &mut distribution.gained,
                sum,
                is_new,
                &Circumstances { torn, ..*around },
                repairs,
            );
            (count as f64, 0.0)
        }
        None => {
            let value = usable(number_in(cells, series.value)?, f64::MAX, drops)?;
            (value, Baseline::count(&mut tracked.baseline, value, is_new, around, repairs))
        }
    };
    Some(Gain { present: true, first, amount, level })
}

fn usable(number: f64, max: f64, drops: &mut DropCounts) -> Option<f64> {
    let is_usable = (0.0..=max).contains(&number);
    drops.add(DropReason::UnusableValue, u64::from(!is_usable));
    is_usable.then_some(number)
}

/// Leaves the cumulative counts in `distribution.gained`. Returns the count, and whether the lines disagree.
/// Then the lower figure stands: what it misses comes with the next page, while an excess would look like a reset.
fn read_buckets(
    distribution: &mut Distribution,
    cells: &[Reading],
    drops: &mut DropCounts,
    repairs: &mut RepairCounts,
) -> Option<(u64, bool)> {
    let Distribution { buckets, everything, count, gained, .. } = distribution;
    let mut read = |cell: Cell| Some(usable(number_in(cells, Some(cell))?, MAX_COUNT, drops)? as u64);
    let all = read(everything.or(*count)?)?;
    let counted =
        number_in(cells, *count).filter(|it| (0.0..=MAX_COUNT).contains(it)).map_or(all, |it| it as u64);
    let total = all.min(counted);
    let (mut ceiling, mut torn) = (total, all != counted);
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

fn series_of<'a>(feed: &Feed, plan: &'a Plan) -> Option<&'a Series> {
    let series = plan.series.get(feed.series as usize)?;
    (series.gain.present && !(feed.zero_is_absent && series.gain.level == 0.0)).then_some(series)
}

/// The first alternative that is on the page. One that has only just appeared yields, once, to
/// one that has a baseline: both count the same requests.
fn preferred<'a>(alternatives: &'a [Feed], plan: &Plan) -> &'a [Feed] {
    let ranks = || alternatives.chunk_by(|a, b| a.rank == b.rank);
    let is_settled = |feed: &Feed| {
        gauge_of(feed, plan).is_some() || series_of(feed, plan).is_some_and(|series| !series.gain.first)
    };
    let is_present = |feed: &Feed| series_of(feed, plan).is_some();
    let settled = ranks().find(|feeds| feeds.iter().any(is_settled));
    settled.or_else(|| ranks().find(|feeds| feeds.iter().any(is_present))).unwrap_or_default()
}

/// The sample, and the value that it gives.
fn gauge_of(feed: &Feed, plan: &Plan) -> Option<(f64, f64)> {
    let Taking::Gauge { cell, from_labels, offset, min, .. } = feed.take else { return None };
    let sample = plan.number(Some(cell)).filter(|sample| sample.is_finite() && *sample >= min)?;
    Some((sample, scaled(from_labels.unwrap_or(sample), feed.scale) + offset))
}

fn feed_stream(stream: &mut Stream, feeds: &[Feed], plan: &Plan) {
    if let Some(Taking::Gauge { merge, .. }) = feeds.first().map(|feed| &feed.take) {
        return stream.set_gauge(merged(feeds, *merge, plan));
    }
    for feed in feeds {
        let Some(series) = series_of(feed, plan) else { continue };
        let gained = series.distribution.as_ref().map(|distribution| &distribution.gained);
        let change = match (&feed.take, gained) {
            (Taking::Sum, Some(gained)) => {
                scaled(gained.totals.sum().unwrap_or_default().max(0.0), feed.scale)
            }
            (Taking::Count, Some(gained)) => scaled(gained.totals.count as f64, feed.scale),
            (Taking::Buckets(bounds), Some(gained)) => {
                let totals =
                    Totals::new(gained.totals.count, gained.totals.sum().map(|sum| scaled(sum, feed.scale)));
                stream.gaining(bounds).add_counts(bounds, &gained.counts, &totals);
                stream.fresh.server_count =
                    stream.fresh.server_count.saturating_add(series.gain.level as u64);
                totals.count as f64
            }
            _ => scaled(series.gain.amount, feed.scale),
        };
        stream.fresh.fed = true;
        stream.fresh.change += change.max(0.0);
    }
}

fn merged(feeds: &[Feed], merge: Merge, plan: &Plan) -> Option<f64> {
    let greatest = |feeds: &[Feed]| {
        feeds.iter().filter_map(|feed| gauge_of(feed, plan)).map(|read| read.1).reduce(f64::max)
    };
    let views = || feeds.chunk_by(|a, b| a.view == b.view).filter_map(greatest);
    match merge {
        Merge::Sum | Merge::Mean | Merge::Max => merge.combine(views()),
        Merge::Newest => feeds
            .iter()
            .filter_map(|feed| gauge_of(feed, plan))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|read| read.1),
    }
}
