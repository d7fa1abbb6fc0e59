//! What arrived, beside the truth.

use super::receiver::Receiver;
use crate::model::{RequestRecord, Value, names};
use crate::sim::Totals;

const QUANTILES: [(&str, f64); 3] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99)];
const LATENCIES: [(&str, &str); 3] =
    [("TTFT", names::TTFT), ("TPOT", names::TPOT), ("duration", names::DURATION)];
/// The true percentiles are those of the first so many requests.
const MAX_REQUESTS: usize = 2_000_000;

/// What the simulated server's clients saw.
#[derive(Default)]
pub struct Truth {
    pub totals: Totals,
    /// In the order of `LATENCIES`, each ascending.
    latencies: [Vec<f64>; 3],
}

impl Truth {
    pub fn add(&mut self, requests: &[RequestRecord]) {
        let readers: [fn(&RequestRecord) -> Option<f64>; 3] =
            [|request| request.ttft, |request| request.tpot, |request| Some(request.duration)];
        for (values, read) in self.latencies.iter_mut().zip(readers) {
            values.extend(requests.iter().filter_map(read).take(MAX_REQUESTS - values.len()));
            values.sort_by(f64::total_cmp);
        }
    }
}

/// One receiver's percentiles, and their errors so far.
struct Column<'a> {
    receiver: &'a Receiver,
    percent_errors: Vec<f64>,
}

impl<'a> Column<'a> {
    fn new(receiver: &'a Receiver) -> Self {
        Self { receiver, percent_errors: Vec::new() }
    }

    /// Formats a percentile with its error, which also goes into the mean.
    fn cell(&mut self, metric: &str, q: f64, truth: Option<f64>) -> String {
        let estimate = quantile(self.receiver, metric, q);
        let error = estimate.zip(truth).map(|(estimate, truth)| 100.0 * (estimate / truth - 1.0));
        self.percent_errors.extend(error.map(f64::abs));
        let error = error.map_or(String::new(), |error| format!("{error:+.1}%"));
        format!("{:>12}{error:>9}", time(estimate))
    }

    fn mean_error(&self) -> String {
        match self.percent_errors.len() {
            0 => "-".into(),
            count => format!("{:.1}%", self.percent_errors.iter().sum::<f64>() / count as f64),
        }
    }
}

/// `refined` got infertap's buckets and `plain` the server's own.
pub fn render(truth: &Truth, refined: &Receiver, plain: &Receiver) -> Vec<String> {
    let mut lines = vec![format!("{:<16}{:>12}{:>12}", "", "truth", "arrived")];
    for (title, metric, token_type, true_total) in [
        ("requests", names::FINISHED, None, truth.totals.requests),
        ("input tokens", names::TOKENS, Some("input"), truth.totals.input_tokens),
        ("output tokens", names::TOKENS, Some("output"), truth.totals.output_tokens),
    ] {
        let points = refined
            .points(metric)
            .into_iter()
            .filter(|(attributes, _)| attributes.get(names::TOKEN_TYPE) == token_type);
        let arrived = points.filter_map(|(_, value)| value.number()).reduce(|a, b| a + b);
        lines.push(format!(
            "{title:<16}{true_total:>12}{:>12}",
            arrived.map_or("-".into(), |total| total.to_string())
        ));
    }
    lines.push(String::new());
    lines.push(format!("{:<16}{:>12}{:>12}{:>9}{:>23}", "", "truth", "infertap", "", "plain interpolation"));
    let mut refined_column = Column::new(refined);
    let mut plain_column = Column::new(plain);
    let mut absent = Vec::new();
    for ((title, metric), values) in LATENCIES.into_iter().zip(&truth.latencies) {
        for (label, q) in QUANTILES {
            // By rank, as a histogram's percentile is defined.
            let real = values.get(((q * values.len() as f64).ceil() as usize).saturating_sub(1)).copied();
            let ours = refined_column.cell(metric, q, real);
            let theirs = plain_column.cell(metric, q, real);
            lines.push(format!("{:<16}{:>12}{ours}  {theirs}", format!("{title} {label}"), time(real)));
        }
        if refined.series() > 0 && refined.points(metric).is_empty() {
            absent.push(title);
        }
    }
    lines.push(format!(
        "{:<28}{:>21}{:>23}",
        "mean error",
        refined_column.mean_error(),
        plain_column.mean_error()
    ));
    if !absent.is_empty() {
        lines.push(format!("This server's page gives no {}; see docs/latency.md.", absent.join(" or ")));
    }
    lines
}

fn quantile(receiver: &Receiver, metric: &str, q: f64) -> Option<f64> {
    match receiver.points(metric).pop()?.1 {
        Value::Histogram(histogram) => histogram.quantile(q),
        Value::Exponential(histogram) => histogram.quantile(q),
        _ => None,
    }
}

fn time(seconds: Option<f64>) -> String {
    match seconds {
        Some(seconds) if seconds < 10.0 => format!("{:.1} ms", seconds * 1000.0),
        Some(seconds) => format!("{seconds:.1} s"),
        None => "-".into(),
    }
}
