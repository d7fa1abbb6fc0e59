//! The report for people, as text, Markdown or HTML.

use crate::cli::report::batching::StaticBatching;
use crate::cli::report::charts;
use crate::cli::report::document::{CounterStats, Coverage, Metric, MetricStats, Model, Report, Window};
use crate::cli::report::objective::LATENCIES;
use crate::cli::sheet::{Block, Row, Sheet, number, percent, quantity};
use crate::model::names;
use crate::summary::{HistogramStats, ProvenRange, Stats};

const LEGEND: &str = "A mean comes from the server's own sum. Percentiles are estimates, since a server only \
    counts requests into buckets. \"Proven\" is the range that those counts leave open: the true figure lies in it.";
const MARKS: &str =
    "Marks: * may lie beyond the server's top bucket; ~ is derived from other metrics or from spans.";
const LOAD: [(&str, &str); 4] = [
    (names::RUNNING, "requests running"),
    (names::WAITING, "requests waiting"),
    (names::KV_CACHE, "KV cache in use (0 to 1)"),
    (names::SLOTS, "slots in use (0 to 1)"),
];

pub fn of(report: &Report) -> Sheet {
    let mut blocks = Vec::from_iter(active_window(&report.window).map(Block::Text));
    blocks.extend(report.warnings.iter().cloned().map(Block::Warning));
    for model in &report.models {
        blocks.push(Block::Heading(model.name().to_owned()));
        blocks.push(Block::Cards(cards(model)));
        blocks.extend(headline(model, &report.window).into_iter().flatten());
        blocks.extend(model.missing.iter().map(|(key, reason)| Block::Text(format!("no {key}: {reason}"))));
        blocks.extend(charts::of_run(model, &report.window).map(Block::Charts));
        blocks.extend(details(&model.metrics, &report.window));
    }
    if !report.shared_metrics.is_empty() {
        blocks.push(Block::Heading("the server as a whole".to_owned()));
        blocks.extend(details(&report.shared_metrics, &report.window));
    }
    blocks.extend([LEGEND, MARKS].map(|text| Block::Text(text.to_owned())));
    Sheet { title: title(report), blocks }
}

fn title(report: &Report) -> String {
    let window = &report.window;
    let covered = match (window.coverage, window.seconds) {
        (Coverage::SinceServerStart, _) => "one scrape, counted whole since the server started".to_owned(),
        (_, Some(seconds)) => format!("{} scrapes over {seconds:.1} s", window.scrapes),
        (_, None) => format!("{} saved scrapes", window.scrapes),
    };
    format!("{}: {covered}", report.server_and_version())
}

fn active_window(window: &Window) -> Option<String> {
    let seconds = window.worked_seconds()?;
    let (start, end) = window.active_span()?;
    let pauses = if window.active_stretches.len() > 1 { ", less long pauses" } else { "" };
    Some(format!(
        "Active for {seconds:.1} s, from {start:.1} s to {end:.1} s{pauses}. Rates and gauges are over that time."
    ))
}

fn cards(model: &Model) -> Vec<(String, String)> {
    let rate = |counter: Option<CounterStats>| Some(number(Some(counter?.rate()?)));
    let median =
        |latency: &Option<HistogramStats>| Some(format!("{} s", number(latency.as_ref()?.stats.median)));
    let cards = [
        ("requests a second", rate(model.requests)),
        ("output tokens a second", rate(model.output_tokens)),
        ("median TTFT", median(&model.ttft)),
        ("median TPOT", median(&model.tpot)),
        ("median request latency", median(&model.request_latency)),
        ("met every limit", model.goodput.as_ref().map(|goodput| percent(goodput.share))),
    ];
    cards.into_iter().filter_map(|(label, figure)| Some((label.to_owned(), figure?))).collect()
}

fn rate_title(window: &Window) -> &'static str {
    if window.worked_seconds().is_some() { "an active second" } else { "a second" }
}

fn headline(model: &Model, window: &Window) -> [Option<Block>; 6] {
    let counters = [
        ("requests", model.requests),
        ("input_tokens", model.input_tokens),
        ("output_tokens", model.output_tokens),
    ];
    let counters =
        counters.into_iter().filter_map(|(key, counter)| Some(counter_row(key.into(), counter?, "")));
    let goodput = model.goodput.as_ref().and_then(|goodput| {
        let met = (goodput.share? * goodput.requests as f64).round();
        Some(vec![
            "goodput (met every limit)".to_owned(),
            number(Some(met)),
            number(goodput.per_active_second),
        ])
    });
    let latencies = model.latencies().into_iter().filter_map(|(key, stats)| Some(latency_rows(key, stats?)));
    let load = LOAD.into_iter().filter_map(|(name, label)| {
        let Stats { mean, median, max, .. } = model.stats_of(name)?;
        Some([label.to_owned()].into_iter().chain([mean, median, max].map(number)).collect())
    });
    [
        Block::table(&["throughput", "total", rate_title(window)], counters.chain(goodput)),
        Block::table(&["latency (s)", "count", "mean", "median", "p90", "p99", "max"], latencies.flatten()),
        Block::table(&["objective", "requests", "met", "proven"], objective_rows(model)),
        Block::table(&["calls", "total", "share"], call_rows(model)),
        Block::table(&["load", "mean", "median", "max"], load),
        model.static_batching.as_ref().and_then(batching),
    ]
}

/// Marks the label or the figures as `MARKS` explains: the median, p90, p99 and max.
fn estimates(label: &str, histogram: &HistogramStats, unit: &str) -> (String, [String; 4]) {
    let Stats { median, p90, p99, max, .. } = histogram.stats;
    let mut figures = [median, p90, p99, max].map(|figure| quantity(figure, unit));
    let Some(bounds) = &histogram.bounds else { return (format!("{label} ~"), figures) };
    for (figure, proven) in figures.iter_mut().zip([bounds.median, bounds.p90, bounds.p99, bounds.max]) {
        figure.extend(proven.beyond_top.then_some('*'));
    }
    (label.to_owned(), figures)
}

fn latency_rows(key: &str, histogram: &HistogramStats) -> Vec<Row> {
    let (label, figures) = estimates(key, histogram, "s");
    let row = [label, histogram.count.to_string(), number(histogram.stats.mean)].into_iter().chain(figures);
    let proven = histogram.bounds.as_ref().map(|bounds| {
        let [median, p90, p99] = [bounds.median, bounds.p90, bounds.p99].map(range);
        vec!["  proven".to_owned(), String::new(), String::new(), median, p90, p99, String::new()]
    });
    [row.collect()].into_iter().chain(proven).collect()
}

fn range(ProvenRange { lower, upper, .. }: ProvenRange) -> String {
    // A bound that was scaled from milliseconds may carry a rounding error in its last digits.
    let text = |bound: Option<f64>| bound.map(|bound| (bound as f32).to_string()).unwrap_or_default();
    if upper.is_some() { format!("{}..{}", text(lower), text(upper)) } else { format!(">{}", text(lower)) }
}

fn objective_rows(model: &Model) -> Vec<Row> {
    let row = |label: String, requests: u64, [share, at_least, at_most]: [Option<f64>; 3]| {
        let proven = match at_least {
            None => "-".to_owned(),
            _ if at_least == at_most => "exact".to_owned(),
            _ => format!("{}..{}", percent(at_least), percent(at_most)),
        };
        vec![label, requests.to_string(), percent(share), proven]
    };
    let each = model.slo.iter().map(|slo| {
        let label = format!("{} <= {} s", slo.latency, slo.threshold_seconds);
        row(label, slo.requests, [slo.share, slo.at_least, slo.at_most])
    });
    let all = model
        .goodput
        .iter()
        .map(|all| row("every limit".to_owned(), all.requests, [all.share, all.at_least, all.at_most]));
    each.chain(all).collect()
}

fn call_rows(model: &Model) -> Vec<Row> {
    let handled = model.handled.map(|handled| handled.total);
    let failed = model.failed.iter().map(|(kind, failed)| {
        let label = match kind.as_str() {
            "aborted" => "aborted by the client",
            "invalid" => "invalid (the client's error)",
            "rejected" => "rejected (overload)",
            "server" => "server error",
            other => other,
        };
        vec![label.to_owned(), number(Some(failed.total)), percent(handled.map(|all| failed.total / all))]
    });
    handled
        .map(|_| vec!["handled".to_owned(), number(handled), String::new()])
        .into_iter()
        .chain(failed)
        .collect()
}

fn batching(batching: &StaticBatching) -> Option<Block> {
    let method = if batching.method == "spans" { "exact, from spans" } else { "an estimate" };
    let title = format!("static batches of {} ({method})", batching.batch_size);
    let rows = [("input_tokens", batching.input_tokens), ("output_tokens", batching.output_tokens)];
    let rows = rows.map(|(key, tokens)| {
        let ratio = (tokens.actual > 0).then(|| tokens.padded as f64 / tokens.actual as f64);
        vec![key.to_owned(), tokens.actual.to_string(), tokens.padded.to_string(), number(ratio)]
    });
    Block::table(&[&title, "actual", "padded", "ratio"], rows)
}

fn details(metrics: &[Metric], window: &Window) -> Option<Block> {
    let mut histograms = Vec::new();
    let mut gauges = Vec::new();
    let mut counters = Vec::new();
    let mut idle = 0;
    let is_in_headline = |name: &str| {
        // The active window says what the busy time would.
        name == names::BUSY_TIME
            || LATENCIES.iter().any(|latency| latency.metric == name)
            || LOAD.iter().any(|(load, _)| *load == name)
    };
    for metric in
        metrics.iter().filter(|metric| !(is_in_headline(&metric.name) && metric.attributes.is_empty()))
    {
        let unit = &metric.unit;
        match (&metric.stats, metric.stats.stats()) {
            (MetricStats::Histogram(histogram), Some(Stats { mean, .. })) => {
                let (label, [median, _, p99, max]) = estimates(&label(metric), histogram, unit);
                histograms.push(vec![
                    label,
                    histogram.count.to_string(),
                    quantity(mean, unit),
                    median,
                    p99,
                    max,
                ]);
            }
            (MetricStats::Gauge(_), Some(Stats { mean, min, max, .. })) => {
                let figures = [mean, min, max].map(|figure| quantity(figure, unit));
                gauges.push([label(metric)].into_iter().chain(figures).collect());
            }
            (MetricStats::Counter(counter), _) if counter.total > 0.0 => {
                counters.push(counter_row(label(metric), *counter, unit))
            }
            _ => idle += 1,
        }
    }
    let blocks = [
        Block::table(&["histogram", "count", "mean", "median", "p99", "max"], histograms),
        Block::table(&["gauge", "mean", "min", "max"], gauges),
        Block::table(&["counter", "total", rate_title(window)], counters),
        (idle > 0).then(|| Block::Text(format!("Did not move: {idle} more, which --format json lists."))),
    ];
    let blocks: Vec<Block> = blocks.into_iter().flatten().collect();
    (!blocks.is_empty()).then(|| Block::Details("Other metrics".to_owned(), blocks))
}

fn label(metric: &Metric) -> String {
    let values: Vec<&str> = metric.attributes.values().map(String::as_str).collect();
    let values = if values.is_empty() { String::new() } else { format!("{{{}}}", values.join(",")) };
    let is_plain = matches!(&*metric.unit, "" | "1" | "By") || metric.unit.starts_with('{');
    let unit = if is_plain { String::new() } else { format!(" ({})", metric.unit) };
    format!("{}{values}{unit}", metric.name)
}

fn counter_row(label: String, counter: CounterStats, unit: &str) -> Row {
    vec![label, quantity(Some(counter.total), unit), quantity(counter.rate(), unit)]
}
