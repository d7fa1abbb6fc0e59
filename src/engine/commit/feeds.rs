//! Merges the gains and gauges of series into the streams that they feed.

use crate::engine::plan::{Feed, FeedInput, Plan, Series, scaled};
use crate::engine::stream::Stream;
use crate::model::{Histogram, Totals};
use crate::schema::Merge;

/// September 2001, in seconds. A smaller timestamp is by some other clock.
const LEAST_UNIX_TIME: f64 = 1e9;
/// Unix times that differ by this factor are over half a year apart, so they must be sums of different
/// numbers of clocks: 64 against 63 gives 1.016.
const SUMMED_CLOCK_RATIO: f64 = 1.01;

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
    for copies in feeds.chunk_by(|a, b| a.copy_group == b.copy_group) {
        if let Some(leader) = leader_of(copies, plan) {
            add_gain(stream, &leader, plan);
        }
    }
}

/// The copy of a counter or histogram that counts in this scrape.
struct Leader<'a> {
    feed: &'a Feed,
    series: &'a Series,
    /// How much of its gain other copies have already brought.
    counted: f64,
}

/// Copies count by the growth of the greatest, so one that lags a scrape behind adds nothing when it catches
/// up. If copies at 2 and 0 go to 2 and 5, the second leads, and 3 of its 5 are new.
fn leader_of<'a>(copies: &'a [Feed], plan: &'a Plan) -> Option<Leader<'a>> {
    let present = || copies.iter().filter_map(|feed| Some((feed, series_of(feed, plan)?)));
    let gain = |series: &Series| match &series.distribution {
        Some(distribution) => distribution.gained.totals.count as f64,
        None => series.gain.amount,
    };
    let before = |series: &Series| series.gain.level - gain(series);
    let (feed, series) = present().max_by(|(_, a), (_, b)| {
        a.gain.level.total_cmp(&b.gain.level).then(before(a).total_cmp(&before(b)))
    })?;
    let greatest_before = present().map(|(_, series)| before(series)).fold(f64::MIN, f64::max);
    Some(Leader { feed, series, counted: greatest_before - before(series) })
}

fn add_gain(stream: &mut Stream, leader: &Leader, plan: &Plan) {
    let Leader { feed, series, counted } = *leader;
    let distribution = series.distribution.as_deref();
    let thinned_gain;
    let gained = match distribution {
        Some(distribution) if counted > 0.0 => {
            thinned_gain = thinned(&distribution.gained, counted);
            Some(&thinned_gain)
        }
        Some(distribution) => Some(&distribution.gained),
        None => None,
    };
    let sum = distribution.and_then(|distribution| plan.number(distribution.sum)).unwrap_or(f64::NAN);
    let (change, level) = match (&feed.input, gained) {
        (FeedInput::Sum, Some(gained)) => {
            (scaled(gained.totals.sum().unwrap_or_default().max(0.0), feed.scale), sum)
        }
        (FeedInput::Count, Some(gained)) => {
            (scaled(gained.totals.count as f64, feed.scale), series.gain.level)
        }
        (FeedInput::Buckets(bounds), Some(gained)) => {
            let totals =
                Totals::new(gained.totals.count, gained.totals.sum().map(|sum| scaled(sum, feed.scale)));
            stream.gains_mut(bounds).add_counts(bounds, &gained.counts, &totals);
            stream.latest.server_count = stream.latest.server_count.saturating_add(series.gain.level as u64);
            (totals.count as f64, sum)
        }
        _ => (scaled(series.gain.amount - counted, feed.scale), series.gain.level),
    };
    stream.latest.fed = true;
    stream.latest.change += change.max(0.0);
    stream.latest.level += scaled(level, feed.scale);
}

/// A histogram without `removed` of its values, which go evenly, by rounding its cumulative counts.
fn thinned(whole: &Histogram, removed: f64) -> Histogram {
    let share = (1.0 - removed / whole.totals.count as f64).max(0.0);
    let mut part = whole.clone();
    let mut seen = 0.0;
    let mut taken: u64 = 0;
    for count in &mut part.counts {
        seen += *count as f64;
        *count = ((seen * share).round() as u64).saturating_sub(taken);
        taken += *count;
    }
    part.totals = Totals::new(taken, whole.totals.sum().map(|sum| sum * share));
    part
}

/// Takes the greatest gauge of each group of copies, then merges the groups as the rule says.
fn merged(feeds: &[Feed], merge: Merge, plan: &Plan) -> Option<f64> {
    let greatest = |feeds: &[Feed]| {
        feeds.iter().filter_map(|feed| gauge_of(feed, plan)).map(|gauge| gauge.value).reduce(f64::max)
    };
    match merge {
        Merge::Sum | Merge::Mean | Merge::Max => {
            merge.combine(feeds.chunk_by(|a, b| a.copy_group == b.copy_group).filter_map(greatest))
        }
        Merge::Newest => newest(feeds, plan),
    }
}

/// The value with the latest timestamp. A server with several processes may add up their timestamps, and then
/// none is known to be the latest: there is a value only if all agree.
fn newest(feeds: &[Feed], plan: &Plan) -> Option<f64> {
    let gauges = || feeds.iter().filter_map(|feed| gauge_of(feed, plan));
    let latest = gauges().max_by(|a, b| a.sample.total_cmp(&b.sample))?;
    let is_summed = gauges()
        .any(|gauge| gauge.sample > LEAST_UNIX_TIME && latest.sample > gauge.sample * SUMMED_CLOCK_RATIO);
    if is_summed && gauges().any(|gauge| gauge.value != latest.value) { None } else { Some(latest.value) }
}
