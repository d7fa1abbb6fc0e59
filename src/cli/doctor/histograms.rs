//! Latency histograms that cannot be right, or that cannot give a percentile.

use std::collections::BTreeMap;

use super::diagnosis::Subject;
use super::page::is_portable;
use crate::model::{Histogram, Snapshot, Value, names};

/// Fewer values than this prove nothing.
const MIN_VALUES: u64 = 20;
/// No model answers every request within this many seconds.
const IMPOSSIBLY_FAST: f64 = 0.001;

pub fn check(snapshot: &Snapshot, subject: &mut Subject) {
    let mut merged = BTreeMap::new();
    for point in &snapshot.points {
        let name = point.metric.name.as_str();
        let is_latency = point.metric.unit == "s" && is_portable(name);
        if let Value::Histogram(histogram) = &point.value
            && is_latency
            && point.attributes.get(names::SOURCE) != Some("derived")
        {
            let key = (name, point.attributes.get(names::MODEL));
            merged.entry(key).or_insert_with(|| Histogram::empty(histogram.bounds.clone())).add(histogram);
        }
    }
    for ((name, model), histogram) in merged.into_iter() {
        if histogram.totals.count < MIN_VALUES {
            continue;
        }
        let what = model.map_or_else(|| name.to_owned(), |model| format!("{name} of {model}"));
        check_top_bucket(&what, &histogram, subject);
        if names::REQUEST_LATENCIES.contains(&name) {
            check_single_bucket(&what, &histogram, subject);
        }
    }
}

fn check_top_bucket(what: &str, histogram: &Histogram, subject: &mut Subject) {
    let is_beyond =
        |q: &f64| histogram.quantile_bounds(q / 100.0).is_some_and(|(_, upper)| upper.is_infinite());
    let Some(top) = histogram.bounds.last() else { return };
    let Some(beyond) = histogram.counts.last() else { return };
    if let Some(lowest) = [50.0, 90.0, 99.0].into_iter().find(is_beyond) {
        let share = *beyond as f64 / histogram.totals.count as f64 * 100.0;
        let message = format!(
            "{what}: p{lowest} lies beyond the top bucket ({share:.0}% of the values are over {top} s)"
        );
        let remedy = "the server's buckets prove only a lower bound: give it wider ones or less load, or send spans to spans.listen";
        subject.problem("beyond_top_bucket", message, remedy);
    }
}

fn check_single_bucket(what: &str, histogram: &Histogram, subject: &mut Subject) {
    let count = histogram.totals.count;
    let only = histogram.counts.iter().position(|in_bucket| *in_bucket == count);
    let Some(upper) = only.and_then(|bucket| histogram.bounds.get(bucket)) else { return };
    let mean = histogram.totals.sum().map(|sum| format!(" (mean {:.3} ms)", sum / count as f64 * 1e3));
    let message =
        format!("{what}: all {count} values are in one bucket, up to {upper} s{}", mean.unwrap_or_default());
    if *upper <= IMPOSSIBLY_FAST {
        let remedy = "the server measures it wrongly: upgrade it, and until then trust a client's figures";
        subject.problem("one_bucket", format!("{message}, which is implausible"), remedy);
    } else {
        let remedy = "keep histograms: explicit, compact or exponential, which place values within the server's buckets";
        subject.note("one_bucket", message, remedy);
    }
}
