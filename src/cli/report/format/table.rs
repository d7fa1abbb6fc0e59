//! The report as text tables.

use crate::cli::report::batching::StaticBatching;
use crate::cli::report::document::{CounterStats, Coverage, Metric, MetricStats, Model, Report};
use crate::cli::report::objective::{Attainment, LATENCIES};
use crate::model::text::Printable;
use crate::summary::{HistogramStats, ProvenRange, Stats};

const STATS_TITLES: [&str; 7] = ["mean", "median", "std", "min", "max", "p90", "p99"];
const LEGEND: &str = "A histogram's mean comes from the server's sum; its other figures are estimates.
* beyond the server's top bucket    ~ derived from other metrics or from spans";

type Row = Vec<String>;

pub fn render(report: &Report) -> String {
    let mut blocks = vec![heading(report)];
    for model in &report.models {
        blocks.push(format!("== {} ==", Printable(model.model.as_deref().unwrap_or("(unnamed model)"))));
        blocks.extend(headline(model));
        blocks.extend(details(&model.metrics));
    }
    if !report.shared_metrics.is_empty() {
        blocks.push("== the server as a whole ==".to_owned());
        blocks.extend(details(&report.shared_metrics));
    }
    blocks.push(LEGEND.to_owned());
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn heading(report: &Report) -> String {
    let window = &report.window;
    let names = [report.server.as_deref().or(Some("unknown server")), report.server_version.as_deref()];
    let covered = match (window.coverage, window.seconds) {
        (Coverage::SinceServerStart, _) => "one scrape, counted whole since the server started".to_owned(),
        (_, Some(seconds)) => format!("{} scrapes over {seconds:.1} s", window.scrapes),
        (_, None) => format!("{} saved scrapes", window.scrapes),
    };
    format!("{}: {covered}", Printable(&names.into_iter().flatten().collect::<Vec<_>>().join(" ")))
}

fn headline(model: &Model) -> [String; 5] {
    let counters = [
        ("requests", model.requests),
        ("input_tokens", model.input_tokens),
        ("output_tokens", model.output_tokens),
    ];
    let counters = counters.into_iter().filter_map(|(key, counter)| Some(counter_row(key.into(), counter?)));
    let latencies = model.latencies().into_iter().filter_map(|(key, stats)| Some((key, stats?)));
    let latencies = latencies.flat_map(|(key, stats)| {
        let proven = stats.bounds.as_ref().map(|bounds| {
            let [median, p90, p99] = [bounds.median, bounds.p90, bounds.p99].map(range);
            let blank = String::new;
            vec!["  proven".to_owned(), blank(), blank(), median, blank(), blank(), blank(), p90, p99]
        });
        [histogram_row(key.to_owned(), stats)].into_iter().chain(proven)
    });
    let missing = model.missing.iter().map(|(key, reason)| format!("no {key}: {reason}"));
    [
        columns(&["throughput", "total", "a second"], counters),
        columns(&titles("latency (s)", "count"), latencies),
        columns(&["objective", "requests", "met", "proven"], model.slo.iter().map(objective_row)),
        model.static_batching.as_ref().map(batching).unwrap_or_default(),
        missing.collect::<Vec<_>>().join("\n"),
    ]
}

fn details(metrics: &[Metric]) -> [String; 4] {
    let mut histograms = Vec::new();
    let mut gauges = Vec::new();
    let mut counters = Vec::new();
    let mut idle = 0;
    for metric in
        metrics.iter().filter(|metric| LATENCIES.iter().all(|latency| latency.metric != metric.name))
    {
        match &metric.stats {
            MetricStats::Histogram(histogram) if histogram.count > 0 => {
                histograms.push(histogram_row(label(metric), histogram))
            }
            MetricStats::Gauge(gauge) => gauges.push(stats_row(label(metric), gauge.samples, gauge.stats)),
            MetricStats::Counter(counter) if counter.total > 0.0 => {
                counters.push(counter_row(label(metric), *counter))
            }
            _ => idle += 1,
        }
    }
    [
        columns(&titles("histogram", "count"), histograms),
        columns(&titles("gauge", "samples"), gauges),
        columns(&["counter", "total", "a second"], counters),
        if idle > 0 {
            format!("Did not move: {idle} more, which --format json lists.")
        } else {
            String::new()
        },
    ]
}

fn titles<'a>(first: &'a str, second: &'a str) -> Vec<&'a str> {
    [first, second].into_iter().chain(STATS_TITLES).collect()
}

fn label(metric: &Metric) -> String {
    let values: Vec<&str> = metric.attributes.values().map(String::as_str).collect();
    let values = if values.is_empty() { String::new() } else { format!("{{{}}}", values.join(",")) };
    let is_plain = matches!(&*metric.unit, "" | "1") || metric.unit.starts_with('{');
    let unit = if is_plain { String::new() } else { format!(" ({})", metric.unit) };
    Printable(&format!("{}{values}{unit}", metric.name)).to_string()
}

fn counter_row(label: String, counter: CounterStats) -> Row {
    vec![label, number(Some(counter.total)), number(counter.per_second)]
}

fn stats_row(label: String, count: u64, stats: Stats) -> Row {
    [label, count.to_string()].into_iter().chain(stats.to_array().map(number)).collect()
}

/// Marks the row or its cells as `LEGEND` explains.
fn histogram_row(label: String, histogram: &HistogramStats) -> Row {
    let Some(bounds) = &histogram.bounds else {
        return stats_row(format!("{label} ~"), histogram.count, histogram.stats);
    };
    let estimate = |value, proven: ProvenRange| number(value) + if proven.beyond_top { "*" } else { "" };
    let stats = histogram.stats;
    vec![
        label,
        histogram.count.to_string(),
        number(stats.mean),
        estimate(stats.median, bounds.median),
        number(stats.std),
        estimate(stats.min, bounds.min),
        estimate(stats.max, bounds.max),
        estimate(stats.p90, bounds.p90),
        estimate(stats.p99, bounds.p99),
    ]
}

fn range(ProvenRange { lower, upper, .. }: ProvenRange) -> String {
    let text = |bound: Option<f64>| bound.map(|bound| bound.to_string()).unwrap_or_default();
    if upper.is_some() { format!("{}..{}", text(lower), text(upper)) } else { format!(">{}", text(lower)) }
}

fn objective_row(attainment: &Attainment) -> Row {
    let percent = |share: Option<f64>| share.map_or("-".to_owned(), |share| format!("{:.1}%", share * 100.0));
    let proven = match attainment {
        Attainment { exact: true, .. } => "exact".to_owned(),
        Attainment { at_least: None, .. } => "-".to_owned(),
        Attainment { at_least, at_most, .. } => format!("{}..{}", percent(*at_least), percent(*at_most)),
    };
    let objective = format!("{} <= {} s", attainment.latency, attainment.threshold_seconds);
    vec![objective, attainment.requests.to_string(), percent(attainment.share), proven]
}

fn batching(batching: &StaticBatching) -> String {
    let method = if batching.method == "spans" { "exact, from spans" } else { "an estimate" };
    let title = format!("static batches of {} ({method})", batching.batch_size);
    let rows = [("input_tokens", batching.input_tokens), ("output_tokens", batching.output_tokens)];
    let rows = rows.map(|(key, tokens)| {
        let ratio = (tokens.actual > 0).then(|| tokens.padded as f64 / tokens.actual as f64);
        vec![key.to_owned(), tokens.actual.to_string(), tokens.padded.to_string(), number(ratio)]
    });
    columns(&[&title, "actual", "padded", "ratio"], rows)
}

/// Three significant digits, and every digit of a whole number.
fn number(value: Option<f64>) -> String {
    match value.filter(|value| value.is_finite()) {
        None => "-".to_owned(),
        Some(value) if value != 0.0 && !(1e-4..1e12).contains(&value.abs()) => format!("{value:.2e}"),
        Some(value) if value.fract() == 0.0 => format!("{value:.0}"),
        Some(value) => format!("{value:.*}", (2.0 - value.abs().log10().floor()).max(0.0) as usize),
    }
}

/// Aligns the first column left and the others right. Empty if there are no rows.
fn columns(titles: &[&str], rows: impl IntoIterator<Item = Row>) -> String {
    let rows: Vec<Row> =
        [titles.iter().map(|title| (*title).to_owned()).collect()].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return String::new();
    }
    // One very long label must not push every other row off the screen.
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count().min(64)).max()
    };
    let widths: Vec<usize> = (0..titles.len()).filter_map(width).collect();
    let line = |row: &Row| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            if column == 0 { format!("{cell:<width$}") } else { format!("  {cell:>width$}") }
        });
        cells.collect::<String>()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
