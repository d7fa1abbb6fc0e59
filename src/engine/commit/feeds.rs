//! Merges the gains and gauges of series into the streams that they feed.

use crate::engine::plan::{Feed, FeedInput, Plan, Series, scaled};
use crate::engine::stream::Stream;
use crate::model::Totals;
use crate::schema::Merge;

fn series_of<'a>(feed: &Feed, plan: &'a Plan) -> Option<&'a Series> {
    let series = plan.series.get(feed.series as usize)?;
    let is_not_counting = feed.zero_is_absent && series.gain.level == 0.0;
    if series.gain.present && !is_not_counting { Some(series) } else { None }
}

/// The feeds of the first alternative that is on the page. One that has just appeared gives way, for
/// this scrape, to one that has a baseline: both count the same requests, and only that one knows the gain.
pub fn preferred<'a>(alternatives: &'a [Feed], plan: &Plan) -> &'a [Feed] {
    let ranks = || alternatives.chunk_by(|a, b| a.rank == b.rank);
    let has_baseline = |feed: &Feed| {
        gauge_of(feed, plan).is_some() || series_of(feed, plan).is_some_and(|series| !series.gain.first)
    };
    let is_present = |feed: &Feed| series_of(feed, plan).is_some();
    let established = ranks().find(|feeds| feeds.iter().any(has_baseline));
    established.or_else(|| ranks().find(|feeds| feeds.iter().any(is_present))).unwrap_or_default()
}

struct Gauge {
    /// The number on the line. For [`Merge::Newest`] it is a timestamp.
    sample: f64,
    /// In output units.
    value: f64,
}

fn gauge_of(feed: &Feed, plan: &Plan) -> Option<Gauge> {
    let FeedInput::Gauge { cell, from_labels, offset, min, .. } = feed.input else { return None };
    let sample = plan.number(Some(cell)).filter(|sample| sample.is_finite() && *sample >= min)?;
    Some(Gauge { sample, value: scaled(from_labels.unwrap_or(sample), feed.scale) + offset })
}

pub fn feed_stream(stream: &mut Stream, feeds: &[Feed], plan: &Plan) {
    if let Some(FeedInput::Gauge { merge, .. }) = feeds.first().map(|feed| &feed.input) {
        return stream.set_gauge(merged(feeds, *merge, plan));
    }
    for feed in feeds {
        let Some(series) = series_of(feed, plan) else { continue };
        let gained = series.distribution.as_ref().map(|distribution| &distribution.gained);
        let change = match (&feed.input, gained) {
            (FeedInput::Sum, Some(gained)) => {
                scaled(gained.totals.sum().unwrap_or_default().max(0.0), feed.scale)
            }
            (FeedInput::Count, Some(gained)) => scaled(gained.totals.count as f64, feed.scale),
            (FeedInput::Buckets(bounds), Some(gained)) => {
                let totals =
                    Totals::new(gained.totals.count, gained.totals.sum().map(|sum| scaled(sum, feed.scale)));
                stream.gains_mut(bounds).add_counts(bounds, &gained.counts, &totals);
                stream.latest.server_count =
                    stream.latest.server_count.saturating_add(series.gain.level as u64);
                totals.count as f64
            }
            _ => scaled(series.gain.amount, feed.scale),
        };
        stream.latest.fed = true;
        stream.latest.change += change.max(0.0);
    }
}

/// Takes the greatest gauge of each replica group, then merges the groups as the rule says.
fn merged(feeds: &[Feed], merge: Merge, plan: &Plan) -> Option<f64> {
    let greatest = |feeds: &[Feed]| {
        feeds.iter().filter_map(|feed| gauge_of(feed, plan)).map(|gauge| gauge.value).reduce(f64::max)
    };
    let groups = || feeds.chunk_by(|a, b| a.replica_group == b.replica_group).filter_map(greatest);
    match merge {
        Merge::Sum | Merge::Mean | Merge::Max => merge.combine(groups()),
        Merge::Newest => feeds
            .iter()
            .filter_map(|feed| gauge_of(feed, plan))
            .max_by(|a, b| a.sample.total_cmp(&b.sample))
            .map(|gauge| gauge.value),
    }
}
